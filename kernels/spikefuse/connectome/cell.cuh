// One cell, which is a neuron of one trial, through a window of steps.
// On each step on which it is awake, in volts and rounding each operation:
//   v <- c0 + (cg g + cv v);  g <- gd g + synapse * (sum of the signed counts that arrive)
//   if v > threshold: spike, v <- reset, g <- 0, rest until step + refractory;  else v += any kick
#pragma once
#include "../stepping/philox.h"
#include "coefficients.h"

constexpr int kWindow = 18;                // the most steps that a thread holds in registers
constexpr int kQuads = (kWindow + 3) / 4;  // counts are read and cleared four at a time
constexpr int kSilenced = 1, kDriven = 2;  // a status is the steps left to rest << 2, with these

__device__ inline int resting(int status) { return status >> 2; }

struct Driven {
  long long cell, trial, odds;
};

// One of the eight Philox calls that cover a window, wherever it starts.
struct Draw {
  int first_step, steps, number;

  __device__ bool is_needed() const { return steps > 0 && 4 * number < first_step % 4 + steps; }

  // A bit for each step of the window.
  __device__ unsigned kicks(const Driven& one, unsigned neuron, unsigned long long seed) const {
    const unsigned four = four_kicks(first_step / 4 + number, neuron, one.trial, seed, one.odds);
    return four << 4 * number >> first_step % 4 & (1u << steps) - 1;
  }
};

__device__ inline void in_volts(const int4 (&quads)[kQuads], Real synapse, Real (&input)[kWindow]) {
#pragma unroll
  for (int step = 0; step < kWindow; ++step) {
    const int4 quad = quads[step / 4];
    const int four[] = {quad.x, quad.y, quad.z, quad.w};
    input[step] = Real(four[step % 4]) * synapse;
  }
}

// Returns a bit for each step with a spike. Where `steps` is a constant, no step tests it.
__device__ inline unsigned step_through(const Coefficients& k, const Real (&input)[kWindow],
                                        int steps, unsigned kicks, int refractory, Real& v, Real& g,
                                        int& status) {
  const int pause = status & kDriven ? 1 : max(refractory, 1);
  int wake = resting(status);
  unsigned spikes = 0;
#pragma unroll
  for (int step = 0; step < kWindow; ++step) {
    if (step == steps) break;
    const Real next = k.c0 + (k.cg * g + k.cv * v);
    const bool rests = step < wake, crosses = next > k.threshold;
    v = rests | crosses ? k.reset : kicks & 1u << step ? next + k.kick : next;
    g = rests | crosses ? 0 : k.gd * g + input[step];
    if (crosses & !rests) spikes |= 1u << step, wake = step + pause;
  }
  status = max(wake - steps, 0) << 2 | status & 3;
  return spikes;
}
