// The scalar types of operands.py, and accesses to four neighbouring values at once.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifndef WHOLE_QUADS
#define WHOLE_QUADS 1  // rows are a multiple of four long, so quads are aligned and never cut
#endif

using Long = long long;
using Byte = unsigned char;

constexpr unsigned kAllLanes = ~0u;

#define UNROLLED _Pragma("unroll")

template <class T> struct alignas(4 * sizeof(T)) Quad {
  T at[4];
};

template <class T> __device__ __forceinline__ Quad<T> four_times(T x) { return {{x, x, x, x}}; }

// Only `count` values exist from here on; the others read as zero.
template <class T> __device__ __forceinline__ Quad<T> load_quad(const T* from, Long count) {
  Quad<T> quad = four_times(T(0.f));
  if (WHOLE_QUADS) {
    if (count > 0) quad = *reinterpret_cast<const Quad<T>*>(from);
  } else {
    UNROLLED for (int i = 0; i < 4; ++i) if (i < count) quad.at[i] = from[i];
  }
  return quad;
}

template <class T>
__device__ __forceinline__ void store_quad(T* to, Long count, const Quad<T>& quad) {
  if (WHOLE_QUADS) {
    if (count > 0) *reinterpret_cast<Quad<T>*>(to) = quad;
  } else {
    UNROLLED for (int i = 0; i < 4; ++i) if (i < count) to[i] = quad.at[i];
  }
}

__device__ __forceinline__ Long thread_in_grid() {
  return Long(blockIdx.x) * blockDim.x + threadIdx.x;
}
