// A tile of neurons with the arrivals and kicks of one window, small enough for the L1 cache.
#pragma once
#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#ifndef REAL
#define REAL float
#endif
using Real = REAL;

constexpr int kTile = 256;
constexpr int kMaxWindow = 32;

struct Coefficients {  // as in model.py
  Real gd, c0, cg, cv, threshold, reset, kick, synapse, rest;
};

struct Arrival {
  int32_t slot;  // step within the window * kTile + neuron within the tile
  int32_t count;
};

// Without input, g sinks into the subnormals and stays there, and many x86 cores multiply those a
// hundred times slower. They are far too small to move v.
struct FlushSubnormals {
#ifdef __SSE2__
  const unsigned before = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(before | 0x8040); }
  ~FlushSubnormals() { _mm_setcsr(before); }
#endif
};

class Tile {
 public:
  void load(const Real* v, const Real* g, const int32_t* wake, int size,
            const std::vector<Arrival>& queue) {
    std::copy_n(v, size, v_);
    std::copy_n(g, size, g_);
    std::copy_n(wake, size, wake_);
    std::fill(wake_ + size, wake_ + kTile, std::numeric_limits<int32_t>::max());
    for (const Arrival& arrival : queue) counts_[arrival.slot] += arrival.count;
  }

  // Bit j of `steps`: the neuron is kicked on step j of the window.
  void drive(int neuron, uint32_t steps) {
    driven_[neuron] = true;
    for (; steps; steps &= steps - 1) {
      const int offset = __builtin_ctz(steps);
      kicked_[offset][kick_counts_[offset]++] = uint8_t(neuron);
    }
  }

  template <typename OnSpike>
  void advance(const Coefficients& coefficients, int32_t first_step, int steps, int32_t refractory,
               OnSpike on_spike) {
    const Coefficients k = coefficients;
    for (int offset = 0; offset < steps; ++offset) {
      const int32_t step = first_step + offset;
      if (integrate(k, step, counts_ + offset * kTile)) {
        for (int i = 0; i < kTile; ++i) {
          if (!(v_[i] > k.threshold && wake_[i] <= step)) continue;
          on_spike(step, i);
          v_[i] = k.reset;
          g_[i] = 0;
          wake_[i] = step + (driven_[i] ? 1 : std::max(refractory, 1));
        }
      }
      for (int& left = kick_counts_[offset]; left; --left)
        if (const int i = kicked_[offset][left - 1]; wake_[i] <= step) v_[i] += k.kick;
    }
  }

  void store(Real* v, Real* g, int32_t* wake, int size, const std::vector<Arrival>& queue) {
    std::copy_n(v_, size, v);
    std::copy_n(g_, size, g);
    std::copy_n(wake_, size, wake);
    std::fill_n(driven_, kTile, false);
    for (const Arrival& arrival : queue) counts_[arrival.slot] = 0;
  }

 private:
#if defined(__AVX512F__)
  static constexpr int kLanes = 64 / sizeof(Real);
#elif defined(__AVX2__)
  static constexpr int kLanes = 32 / sizeof(Real);
#else
  static constexpr int kLanes = 16 / sizeof(Real);
#endif
  using Wide = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;  // a mask's lane
  typedef Real Reals __attribute__((vector_size(kLanes * sizeof(Real)), may_alias));
  typedef Wide Wides __attribute__((vector_size(kLanes * sizeof(Real)), may_alias));
  typedef int32_t Counts __attribute__((vector_size(kLanes * 4), may_alias));

  // Returns whether any v is above the threshold.
  bool integrate(const Coefficients& k, Wide step, const int32_t* counts) {
    Reals highest = Reals{} + k.threshold;
    for (int i = 0; i < kTile; i += kLanes) {
      Reals &v = *reinterpret_cast<Reals*>(v_ + i), &g = *reinterpret_cast<Reals*>(g_ + i);
      const auto awake = *reinterpret_cast<const Wides*>(wake_ + i) <= step;
      const Reals arrived = __builtin_convertvector(*reinterpret_cast<const Counts*>(counts + i), Reals);
      const Reals next_v = awake ? k.c0 + (k.cg * g + k.cv * v) : v;
      g = awake ? k.gd * g + arrived * k.synapse : g;
      v = next_v;
      highest = next_v > highest ? next_v : highest;
    }
    const Wides above = highest > k.threshold;
    Wide any = 0;
    for (int lane = 0; lane < kLanes; ++lane) any |= above[lane];
    return any;
  }

  alignas(64) Real v_[kTile] = {};
  alignas(64) Real g_[kTile] = {};
  alignas(64) Wide wake_[kTile] = {};
  alignas(64) int32_t counts_[kMaxWindow * kTile] = {};
  bool driven_[kTile] = {};
  uint8_t kicked_[kMaxWindow][kTile];
  int kick_counts_[kMaxWindow] = {};
  static_assert(kTile <= 256, "a kicked neuron is stored in a byte");
};
