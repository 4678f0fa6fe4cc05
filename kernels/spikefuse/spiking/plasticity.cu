// One step of pair-based STDP on weights[post, pre], with its traces.
//   x' = decay * x + pre;  y' = decay * y + post
//   w[i, j] = clamp(w[i, j] + potentiation * post[i] * x'[j] - depression * pre[j] * y'[i])
// Only rows and columns with a spike change, each weight by one thread. New traces go to other
// memory than the old ones, so no block has to wait for another and one launch does all.
// A block takes kRows rows within kSpan columns, and lists that span's spikes for itself.
#include "../tensors/quads.cuh"

#ifndef SPIKE
#define SPIKE Byte
#endif

#include "plasticity.h"

constexpr int kThreads = 256, kRows = kThreads / 32, kSpan = 4096;  // as in plasticity.py
constexpr int kQuads = kSpan / (4 * kThreads), kInFlight = 6;

__device__ void advance_traces(const Side& side, float decay) {
#pragma unroll 1
  for (Long at = thread_in_grid(); at < side.size; at += Long(gridDim.x) * kThreads)
    side.next_trace[at] = fmaf(decay, side.trace[at], float(side.spikes[at]));
}

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    stdp_step(float* weights, Side pre, Side post, Rule rule, Long spans) {
  __shared__ unsigned short listed[kSpan / 4];
  __shared__ int listed_count;
  __shared__ float row_spike[kRows], row_trace[kRows];
  const float decay = rule.decay, up = rule.potentiation, down = -rule.depression;
  const float lowest = rule.lowest, highest = rule.highest;
  const auto clamped = [=](float w) { return w < lowest ? lowest : w > highest ? highest : w; };
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const Long first_row = Long(blockIdx.x / unsigned(spans)) * kRows;
  const Long start = Long(blockIdx.x % unsigned(spans)) * kSpan;
  const int width = min(pre.size - start, Long(kSpan));
  const SPIKE* spikes = pre.spikes + start;

  Quad<SPIKE> fired[kQuads];
  UNROLLED for (int k = 0; k < kQuads; ++k) {
    const int at = 4 * (k * kThreads + threadIdx.x);
    fired[k] = load_quad(spikes + at, width - at);
  }
  const bool has_row = first_row + warp < post.size;
  const float own_spike = has_row ? float(post.spikes[first_row + warp]) : 0;
  const float own_trace = has_row ? fmaf(decay, post.trace[first_row + warp], own_spike) : 0;
  if (threadIdx.x == 0) listed_count = 0;
  __syncthreads();
  if (lane == 0) row_spike[warp] = own_spike, row_trace[warp] = own_trace;
  // Both quads of a 32-byte sector are listed, since the L2 is slow to write part of one.
  UNROLLED for (int k = 0; k < kQuads; ++k) {
    bool any = false;
    UNROLLED for (int i = 0; i < 4; ++i) any |= float(fired[k].at[i]) != 0;
    const bool near = __ballot_sync(kAllLanes, any) >> (lane & ~1) & 3;
    const unsigned wanted = __ballot_sync(kAllLanes, near);
    int base = 0;
    if (lane == 0) base = atomicAdd(&listed_count, __popc(wanted));
    base = __shfl_sync(kAllLanes, base, 0);
    if (near) listed[base + __popc(wanted & ((1u << lane) - 1))] = 4 * (k * kThreads + threadIdx.x);
  }
  __syncthreads();

  // A silent row changes only in the listed quads, and one warp is enough for that.
  if (has_row && own_spike == 0) {
    float* row = weights + (first_row + warp) * pre.size + start;
#pragma unroll 1
    for (int base = lane; base < listed_count; base += 32 * kInFlight) {
      int column[kInFlight];
      Quad<float> old[kInFlight];
      Quad<SPIKE> amounts[kInFlight];
      UNROLLED for (int k = 0; k < kInFlight; ++k) {
        column[k] = base + 32 * k < listed_count ? listed[base + 32 * k] : width;
        old[k] = load_quad(row + column[k], width - column[k]);
        amounts[k] = load_quad(spikes + column[k], width - column[k]);
      }
      UNROLLED for (int k = 0; k < kInFlight; ++k) {
        UNROLLED for (int i = 0; i < 4; ++i) {
          const float amount = amounts[k].at[i];
          if (amount != 0) old[k].at[i] = clamped(fmaf(down * amount, own_trace, old[k].at[i]));
        }
        store_quad(row + column[k], width - column[k], old[k]);
      }
    }
  }

#pragma unroll 1
  for (int which = 0; which < kRows; ++which) {
    if (row_spike[which] == 0) continue;
    float* row = weights + (first_row + which) * pre.size + start;
    Quad<float> values[kQuads], traces[kQuads];
    UNROLLED for (int k = 0; k < kQuads; ++k) {
      const int at = 4 * (k * kThreads + threadIdx.x);
      values[k] = load_quad(row + at, width - at);
      traces[k] = load_quad(pre.trace + start + at, width - at);
      fired[k] = load_quad(spikes + at, width - at);  // reloaded, to save registers
    }
    UNROLLED for (int k = 0; k < kQuads; ++k) {
      const int at = 4 * (k * kThreads + threadIdx.x);
      UNROLLED for (int i = 0; i < 4; ++i) {
        const float amount = fired[k].at[i];
        const float trace = fmaf(decay, traces[k].at[i], amount);
        float w = fmaf(up * row_spike[which], trace, values[k].at[i]);
        if (amount != 0) w = fmaf(down * amount, row_trace[which], w);
        values[k].at[i] = clamped(w);
      }
      store_quad(row + at, width - at, values[k]);
    }
  }

  advance_traces(pre, decay);
  advance_traces(post, decay);
}
