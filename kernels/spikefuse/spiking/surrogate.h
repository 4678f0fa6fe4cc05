// What the backward pass takes for the derivative of a spike, at x = u - threshold.
#pragma once

#ifdef __CUDACC__
#define INLINED __device__ __forceinline__
INLINED float exponential(float x) { return __expf(x); }
INLINED float quotient(float a, float b) { return __fdividef(a, b); }
#else
#include "../engine/kernel/exponential.h"
#define INLINED inline __attribute__((always_inline))
INLINED float exponential(float x) { return engine::exp(x); }
INLINED float quotient(float a, float b) { return a / b; }
#endif

enum Shape { kSigmoid, kArctan, kFastSigmoid };  // as in layer/rule.py

template <int kShape> INLINED float spike_derivative(float slope, float x) {
  const float distance = fabsf(slope * x);
  if (kShape == kSigmoid) {
    const float tail = exponential(-distance);
    return quotient(slope * tail, (1 + tail) * (1 + tail));
  }
  if (kShape == kArctan) return quotient(slope / 2, fmaf(2.4674011f * distance, distance, 1));
  return quotient(1, (1 + distance) * (1 + distance));
}
