// The encoder and the LIF rule, for the four neighbouring neurons of one thread.
#pragma once
#include "../stepping/philox.h"
#include "../tensors/quads.cuh"

#ifndef INPUT
#define INPUT float
#define SPIKE Byte
#endif

#include "run.h"

constexpr int kThreads = 256;  // as in sources.py

template <class T, class Wide> __device__ T setting(const T* each, Wide all, Long neuron) {
  return each ? each[neuron] : T(all);
}

template <class T, class Wide>
__device__ Quad<T> four_settings(const T* each, Wide all, Long first, Long count) {
  return each ? load_quad(each + first, count) : four_times(T(all));
}

// `refractory_end` is the first step that takes input again. Unlike a countdown, it changes only
// on a spike.
struct Cell {
  float decay, threshold, reset;
  unsigned period;  // refractory, in steps
  float voltage;
  unsigned refractory_end;

  struct Outcome {
    float charged;
    bool refractory, fired;
  };

  __device__ __forceinline__ Outcome advance(unsigned step, float current) {
    const float charged = fmaf(decay, voltage, current);
    const bool refractory = step < refractory_end, fired = !refractory && charged >= threshold;
    voltage = refractory || fired ? reset : charged;
    if (fired) refractory_end = step + 1 + period;
    return {charged, refractory, fired};
  }

  __device__ int refractory_before(unsigned step) const {
    return refractory_end > step ? refractory_end - step : 0;
  }
};

struct Cells {
  Cell at[4];

  __device__ __forceinline__ void configure(const Neurons& neurons, Long first, Long count) {
    const auto decay = four_settings(neurons.decays, neurons.decay, first, count);
    const auto threshold = four_settings(neurons.thresholds, neurons.threshold, first, count);
    const auto reset = four_settings(neurons.resets, neurons.reset, first, count);
    const auto period = four_settings(neurons.periods, neurons.period, first, count);
    UNROLLED for (int i = 0; i < 4; ++i)
      at[i] = {decay.at[i], threshold.at[i], reset.at[i], unsigned(max(period.at[i], 0)), 0, 0};
  }

  __device__ __forceinline__ void load(const float* voltage, const int* refractory, Long count,
                                       unsigned step) {
    const auto volts = load_quad(voltage, count);
    const auto steps = load_quad(refractory, count);
    UNROLLED for (int i = 0; i < 4; ++i)
      at[i].voltage = volts.at[i], at[i].refractory_end = step + max(steps.at[i], 0);
  }

  __device__ __forceinline__ void store(float* voltage, int* refractory, Long count,
                                        unsigned step) const {
    Quad<float> volts;
    Quad<int> steps;
    UNROLLED for (int i = 0; i < 4; ++i)
      volts.at[i] = at[i].voltage, steps.at[i] = at[i].refractory_before(step);
    store_quad(voltage, count, volts);
    store_quad(refractory, count, steps);
  }
};

// Gives `spike` where a uniform 32-bit draw lies below the probability or the probability is NaN,
// and zero elsewhere.
// Rounding the draw down never takes it past a float, so the comparison is exact.
template <class T>
__device__ __forceinline__ Quad<T> encode(const Quad<INPUT>& probability, Long quad, Long step,
                                          unsigned long long seed, T spike) {
  const Words x =
      philox({unsigned(quad), unsigned(quad >> 32), unsigned(step), unsigned(step >> 32)}, seed);
  const unsigned words[4] = {x.a, x.b, x.c, x.d};
  Quad<T> drawn;
  UNROLLED for (int i = 0; i < 4; ++i)
    drawn.at[i] = __uint2float_rz(words[i]) >= float(probability.at[i]) * 0x1p32f ? T(0.f) : spike;
  return drawn;
}

__device__ __forceinline__ SPIKE as_spike(bool fired) { return fired ? SPIKE(1.f) : SPIKE(0.f); }
