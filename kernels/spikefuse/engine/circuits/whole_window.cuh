// What both of a GPU's kernels do with a neuron for a whole window of WINDOW turns.
#pragma once

#include "../kernel/blocks.cuh"
#include "neuron.h"

namespace engine {

constexpr int kBlock = BLOCK, kWindow = WINDOW, kWarp = 32;
constexpr int kUnrolled = kIsShort ? kWindow : 1;

// A window is a short chain of dependent instructions. The compiler would rather work a value out
// again at each use than keep it in a register, and so lengthen that chain.
inline int held(int value) {
#ifdef __CUDACC_RTC__
  asm volatile("" : "+r"(value));
#endif
  return value;
}

// Likewise for an address in shared memory, which would first read a slow special register.
template <class T> T* held(T* shared) {
#ifdef __CUDACC_RTC__
  const unsigned address = __shfl_sync(~0u, unsigned(__cvta_generic_to_shared(shared)), 0);
  return static_cast<T*>(__cvta_shared_to_generic(address));
#else
  return shared;
#endif
}

constexpr int kQuads = (kWindow * kInputs + 3) / 4;

struct Taken {  // one neuron's sums of one window, which are read and cleared four at a time
  int sums[4 * kQuads] = {};
  unsigned marked;  // the quads that may hold something

  // All loads come first, so that their latencies overlap.
  Taken(int4* quads, unsigned marked, bool clears = true) : marked(marked) {
    if (!marked) return;
#pragma unroll
    for (int at = 0; at < kQuads; ++at) {
      const int4 quad = marked >> at & 1 ? quads[at] : int4{};
      int* const to = sums + 4 * at;
      to[0] = quad.x, to[1] = quad.y, to[2] = quad.z, to[3] = quad.w;
    }
#pragma unroll
    for (int at = 0; at < kQuads; ++at)
      if (clears && marked >> at & 1) quads[at] = int4{};
  }

  Arrived operator()(int turn) const {
    Arrived arrived;
    for (int input = 0; input < kInputs; ++input) arrived.of[input] = sums[turn * kInputs + input];
    return arrived;
  }
};

inline bool is_whole(Window now) { return now.begun == kWindow && !now.is_first; }

// `arrived` and `drawn` take a turn. Returns a bit for each turn with a spike.
template <class Arrivals, class Draws>
unsigned walk(Neuron& n, const Trial& trial, int neuron, Window now, unsigned kicks,
              Arrivals arrived, Draws drawn) {
  Walk walk{n, trial, neuron, now.first};
  if (is_whole(now)) {
#pragma unroll kUnrolled
    for (int turn = 0; turn < kWindow; ++turn) {
      walk.finish_step(turn, arrived(turn), kicks >> turn & 1);
      walk.begin_step(turn, drawn(turn));
    }
  } else {
    // Unrolled as well, since a variable index would take the sums out of their registers.
#pragma unroll kUnrolled
    for (int turn = 0; turn < kWindow; ++turn) {
      if (now.finishes(turn)) walk.finish_step(turn, arrived(turn), kicks >> turn & 1);
      if (turn < now.begun) walk.begin_step(turn, drawn(turn));
    }
  }
  walk.end(now.begun);
  return walk.spikes;
}

// Through a whole window without noise. If it returns false, `n` is wrong.
template <class Arrivals>
bool stays_calm(Neuron& n, const Trial& trial, int neuron, int first, Arrivals arrived) {
  bool wrong = is_eventful(n.status);
#pragma unroll kUnrolled
  for (int turn = 0; turn < kWindow; ++turn) {
    finish_calmly(n, trial, neuron, first + turn - 1, arrived(turn));
    wrong |= begin_calmly(n, trial, neuron, first + turn, {});
  }
  return !wrong;
}

// For the neurons from 4 * quad on.
inline uint4 draw_four(const Trial& trial, const Segment* table, int quad, int step, int draw) {
  const Words x = philox(trial.stream(0, step).counter(4 * quad, draw), trial.job.seed);
  return {kept_draw(table, x.a), kept_draw(table, x.b), kept_draw(table, x.c),
          kept_draw(table, x.d)};
}

inline bool record(const Job& job, int trial, int neuron, int first, unsigned turns) {
  return write_log(job, atomicAdd(job.logged, Word(__popc(turns))), trial, neuron, first, turns);
}

// The compiler makes an atomicAdd of 1 into a vote and a shuffle, which take longer.
constexpr unsigned kPlaces = 1u << 30;

// A list's length in shared memory. It only counts up, which saves the barriers of a reset.
struct Counter {
  unsigned* const count;
  unsigned taken = 0;

  unsigned next() const { return (atomicInc(count, kPlaces - 1) - taken) % kPlaces; }

  // By all threads, between the barrier after the last `next` and one before the next.
  unsigned take() {
    const unsigned length = (*count - taken) % kPlaces;
    taken += length;
    return length;
  }
};

}  // namespace engine
