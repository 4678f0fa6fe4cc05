// The synapse counts that are on their way, in a ring of windows. A cell is one neuron of one trial.
// Steps count from the start of the launch. What would arrive after its end is not sent, and each
// cell clears what it takes, so the ring is all zero between launches.
#pragma once

constexpr int kWindow = 18;  // the most steps whose arrivals a thread holds in registers

// One cell's spikes of one window.
struct Volley {
  long long first_edge;
  int edges;
  unsigned first_cell;  // of its trial
  unsigned steps;       // a bit for each
};

struct Arrivals {
  const int *targets, *weights;
  int* counts;       // [slot, cell, kWindow]
  unsigned* filled;  // [slot, cell]: a bit for each count that was added to
  long long cells;
  int window, slots, delay, length;

  __device__ long long slot_of(int step) const { return step / window % slots * cells; }

  // `lanes` threads share the edges. Bit 0 of the volley stands for `first_step`.
  __device__ void send(const Volley volley, int first_step, int lane, int lanes) const {
    if (lane >= volley.edges) return;
    for (unsigned left = volley.steps; left; left &= left - 1) {
      const int due = first_step + __ffs(left) - 1 + delay;
      if (due >= length) return;
      const long long first = slot_of(due) + volley.first_cell;
      const int step = due % window;
#pragma unroll 4
      for (int at = lane; at < volley.edges; at += lanes) {
        const long long place = first + __ldg(targets + volley.first_edge + at);
        atomicAdd(counts + place * kWindow + step, __ldg(weights + volley.first_edge + at));
        atomicOr(filled + place, 1u << step);
      }
    }
  }

  // `place` is a slot plus a cell. All loads come first, so that their latencies overlap.
  __device__ void take(long long place, int (&arrived)[kWindow]) const {
    const unsigned steps = filled[place];
    int* own = counts + place * kWindow;
#pragma unroll
    for (int step = 0; step < kWindow; ++step) arrived[step] = steps >> step & 1 ? own[step] : 0;
    if (!steps) return;
    filled[place] = 0;
#pragma unroll
    for (int step = 0; step < kWindow; ++step)
      if (steps >> step & 1) own[step] = 0;
  }
};
