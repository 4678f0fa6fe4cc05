// What NVRTC knows without a header, as far as the kernels use it.
#pragma once
#include <math.h>
#include <string.h>
#include <time.h>

#include "block.h"

#define __CUDACC__ 1
#ifndef __global__  // build.py keeps these two to find the kernels
#define __global__
#define __launch_bounds__(...)
#endif
#define __device__
#define __host__
#define __forceinline__ inline
#define __shared__ thread_local
#define __ffs __builtin_ffs
#define __clz(x) ((x) ? __builtin_clz(x) : 32)
#define __popc __builtin_popcount
#define __expf expf
#define __fdividef(a, b) ((a) / (b))

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline unsigned __float_as_uint(float x) { return *reinterpret_cast<unsigned*>(&x); }
inline float __uint_as_float(unsigned x) { return *reinterpret_cast<float*>(&x); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned bytes = 0;
  for (int at = 0; at < 4; ++at)
    bytes |= ((uint64_t(high) << 32 | low) >> 8 * (choices >> 4 * at & 7) & 255) << 8 * at;
  return bytes;
}

#define EMULATED_VECTORS(name, T)                               \
  struct alignas(8) name##2 { T x, y; };                        \
  struct alignas(16) name##4 { T x, y, z, w; };                 \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATED_VECTORS(int, int)
EMULATED_VECTORS(uint, unsigned)
EMULATED_VECTORS(float, float)

// As fmin and fmax, these prefer a number to a NaN.
template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }

namespace emulator {

static inline long long nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ll + now.tv_nsec;
}

template <class T> T* aligned(T* address) {
  if (uintptr_t(address) % alignof(T)) trap("misaligned address");
  return address;
}

__attribute__((noinline)) static uint64_t trade(unsigned mask, uint64_t bits, unsigned source) {
  Thread& thread = block->threads[threadIdx.x];
  thread.mask = mask, thread.offered = bits;
  thread.source = source < kLanes ? source : threadIdx.x % kLanes;
  stop(kShuffle);
  return thread.received;
}

// A lane whose source lies outside the warp keeps its own value.
template <class T> T shuffle(unsigned mask, T value, unsigned source) {
  static_assert(sizeof(T) <= 8);
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = trade(mask, bits, source);
  memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace emulator

static inline float __uint2float_rz(unsigned x) {
  const int dropped = x >> 24 ? 8 - __builtin_clz(x) : 0;
  return x >> dropped << dropped;
}

template <class T> T __ldg(const T* from) { return *emulator::aligned(from); }
template <class T> T __ldcs(const T* from) { return *emulator::aligned(from); }
template <class T> void __stcs(T* to, T x) { *emulator::aligned(to) = x; }

template <class T> T atomicAdd(T* to, T x) { return __atomic_fetch_add(to, x, __ATOMIC_RELAXED); }
template <class T> T atomicOr(T* to, T x) { return __atomic_fetch_or(to, x, __ATOMIC_RELAXED); }
template <class T> T atomicXor(T* to, T x) { return __atomic_fetch_xor(to, x, __ATOMIC_RELAXED); }
inline unsigned atomicInc(unsigned* to, unsigned most) {
  unsigned old = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(to, &old, old < most ? old + 1 : 0, true, 0, 0)) {}
  return old;
}
template <class T> T atomicMin(T* to, T x) {
  T old = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (x < old && !__atomic_compare_exchange_n(to, &old, x, true, __ATOMIC_RELAXED, 0)) {}
  return old;
}
template <class T> T atomicMax(T* to, T x) {
  T old = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (x > old && !__atomic_compare_exchange_n(to, &old, x, true, __ATOMIC_RELAXED, 0)) {}
  return old;
}
template <class T> T atomicExch(T* to, T x) { return __atomic_exchange_n(to, x, __ATOMIC_RELAXED); }
static inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

template <class T> __attribute__((noinline)) static T emulated_add(T* to, T x) {
  T old, sum;
  __atomic_load(to, &old, __ATOMIC_RELAXED);
  do sum = old + x;
  while (!__atomic_compare_exchange(to, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}
static inline float atomicAdd(float* to, float x) { return emulated_add(to, x); }
static inline double atomicAdd(double* to, double x) { return emulated_add(to, x); }
static inline float2 atomicAdd(float2* to, float2 v) {
  return {atomicAdd(&emulator::aligned(to)->x, v.x), atomicAdd(&to->y, v.y)};
}
static inline float4 atomicAdd(float4* to, float4 v) {
  return {atomicAdd(&emulator::aligned(to)->x, v.x), atomicAdd(&to->y, v.y),
          atomicAdd(&to->z, v.z), atomicAdd(&to->w, v.w)};
}

// Whoever loads like this may be waiting for another thread.
#define __nv_atomic_load_n(from, ...) \
  (emulator::stop(emulator::kPolling), __atomic_load_n(from, __ATOMIC_RELAXED))
#define __nv_atomic_store_n(to, x, ...) __atomic_store_n(to, x, __ATOMIC_RELAXED)

template <class T> T __shfl_sync(unsigned mask, T x, int lane) {
  return emulator::shuffle(mask, x, lane % emulator::kLanes);
}
template <class T> T __shfl_up_sync(unsigned mask, T x, unsigned distance) {
  return emulator::shuffle(mask, x, threadIdx.x % emulator::kLanes - distance);
}
template <class T> T __shfl_xor_sync(unsigned mask, T x, int bits) {
  return emulator::shuffle(mask, x, threadIdx.x % emulator::kLanes ^ bits);
}

static inline void __syncwarp(unsigned mask = ~0u) { emulator::trade(mask, 0, 0); }

// What each lane of a whole warp offers. It holds until the caller's next exchange.
template <class T> const T* emulated_offers(const T& own) {
  static thread_local T offers[emulator::kMostThreads];
  __syncwarp();
  offers[threadIdx.x] = own;
  __syncwarp();
  return offers + threadIdx.x / emulator::kLanes * emulator::kLanes;
}
static inline unsigned __reduce_add_sync(unsigned, unsigned x) {
  const unsigned* offers = emulated_offers(x);
  unsigned sum = 0;
  for (unsigned lane = 0; lane < emulator::kLanes; ++lane) sum += offers[lane];
  return sum;
}
static inline unsigned __reduce_min_sync(unsigned, unsigned x) {
  const unsigned* offers = emulated_offers(x);
  for (unsigned lane = 0; lane < emulator::kLanes; ++lane) x = min(x, offers[lane]);
  return x;
}
static inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return __reduce_add_sync(mask, unsigned(vote) << threadIdx.x % emulator::kLanes);
}

static inline void __syncthreads() { emulator::stop(emulator::kBlockBarrier); }

static inline bool __syncthreads_or(bool vote) {
  emulator::block->votes |= vote;
  __syncthreads();
  return emulator::block->last_votes;
}
