// One step of pair-based STDP on weights[post, pre], with its traces.
//   x' = decay * x + pre;  y' = decay * y + post
//   w[i, j] = clamp(w[i, j] + potentiation * post[i] * x'[j] - depression * pre[j] * y'[i])
// Only rows and columns with a spike are touched, each weight by one thread. New traces go to other
// memory than the old ones, so no block has to wait for another and one launch does all.
// A block takes kRows rows within kSpan columns, and lists that span's spikes for itself.
#include "../tensors/quads.cuh"

#ifndef SPIKE
#define SPIKE Byte
#endif

constexpr int kThreads = 256, kRows = kThreads / 32, kSpan = 4096;  // as in plasticity.py
constexpr int kQuads = kSpan / (4 * kThreads), kInFlight = 4;

struct Side {
  const SPIKE* spikes;
  const float* trace;
  float* next_trace;
  Long size;

  __device__ void advance(float decay) const {
#pragma unroll 1
    for (Long at = thread_in_grid(); at < size; at += Long(gridDim.x) * kThreads)
      next_trace[at] = fmaf(decay, trace[at], float(spikes[at]));
  }
};

struct Rule {
  double decay, potentiation, depression, lowest, highest;
};

extern "C" __global__ void __launch_bounds__(kThreads, 4)
    stdp_step(float* weights, Side pre, Side post, Rule rule, Long spans) {
  __shared__ unsigned short listed[kSpan];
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
  UNROLLED for (int k = 0; k < kQuads; ++k)
    UNROLLED for (int i = 0; i < 4; ++i)
      if (float(fired[k].at[i]) != 0)
        listed[atomicAdd(&listed_count, 1)] = 4 * (k * kThreads + threadIdx.x) + i;
  __syncthreads();

  // A silent row changes only in the listed columns, and one warp is enough for that.
  if (has_row && own_spike == 0) {
    float* row = weights + (first_row + warp) * pre.size + start;
#pragma unroll 1
    for (int base = lane; base < listed_count; base += 32 * kInFlight) {
      int column[kInFlight];
      float old[kInFlight], amount[kInFlight];
      UNROLLED for (int k = 0; k < kInFlight; ++k) {
        column[k] = base + 32 * k < listed_count ? listed[base + 32 * k] : -1;
        if (column[k] >= 0) old[k] = row[column[k]], amount[k] = spikes[column[k]];
      }
      UNROLLED for (int k = 0; k < kInFlight; ++k)
        if (column[k] >= 0) row[column[k]] = clamped(fmaf(down * amount[k], own_trace, old[k]));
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
      fired[k] = load_quad(spikes + at, width - at);  // again, which frees registers meanwhile
    }
    UNROLLED for (int k = 0; k < kQuads; ++k) {
      const int at = 4 * (k * kThreads + threadIdx.x);
      UNROLLED for (int i = 0; i < 4; ++i) {
        const float amount = fired[k].at[i];
        float w = fmaf(up * row_spike[which], fmaf(decay, traces[k].at[i], amount), values[k].at[i]);
        if (amount != 0) w = fmaf(down * amount, row_trace[which], w);
        values[k].at[i] = clamped(w);
      }
      store_quad(row + at, width - at, values[k]);
    }
  }

  pre.advance(decay);
  post.advance(decay);
}
