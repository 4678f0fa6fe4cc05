// What passes between the blocks of a launch, all of which must be resident at once.
#pragma once

#ifdef __CUDACC_RTC__
#define UNCOPIED __grid_constant__
#else
#define UNCOPIED
#endif

extern __shared__ int4 dynamic_shared[];

namespace engine {

// NVRTC has the atomic built-ins from 12.8 on. A volatile access is a relaxed one of wider scope.
template <class T> T peek(const T* from) {
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 8
  return *(const volatile T*)from;
#else
  return __nv_atomic_load_n(const_cast<T*>(from), __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
#endif
}

template <class T> void poke(T* to, T value) {
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 8
  *(volatile T*)to = value;
#else
  __nv_atomic_store_n(to, value, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
#endif
}

// Into L2. Only whole, aligned runs of 16 bytes can be asked for.
inline void prefetch(const void* from, const void* to) {
#if __CUDA_ARCH__ >= 900
  const unsigned long long first = (unsigned long long)from & ~15ull;
  if (const unsigned bytes = unsigned((unsigned long long)to - first) & ~15u)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

// Into L1.
inline void prefetch(const void* value) {
#ifdef __CUDACC_RTC__
  asm volatile("prefetch.global.L1 [%0];" ::"l"(value));
#endif
}

// Of `count` blocks. Their arrivals add up to 2^63, so the last one flips the top bit.
struct Barrier {
  unsigned long long* arrivals;
  int index, count;

  // The block's last thread waits, so the others can do something meanwhile.
  template <class Meanwhile> void meet(Meanwhile meanwhile) const {
    __syncthreads();
    if (count > 1 && threadIdx.x == BLOCK - 1) arrive_in_order();
    meanwhile();
    if (count > 1) __syncthreads();
  }

  unsigned long long share() const { return index ? 1 : (1ull << 63) - (count - 1); }

  // For one thread of each block. It orders no other access.
  void arrive() const {
    const unsigned long long before = atomicAdd(arrivals, share());
    while (!((peek(arrivals) ^ before) >> 63)) {
    }
  }

  // A release and an acquire take a microsecond less than two of `__threadfence`.
  void arrive_in_order() const {
#ifdef __CUDACC_RTC__
    unsigned long long before, now;
    asm volatile("atom.add.release.gpu.u64 %0, [%1], %2;"
                 : "=l"(before)
                 : "l"(arrivals), "l"(share())
                 : "memory");
    do asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(now) : "l"(arrivals) : "memory");
    while (!((now ^ before) >> 63));
#else
    __threadfence(), arrive(), __threadfence();
#endif
  }
};

}  // namespace engine
