// From sm_90 on, a product starts while the kernel before it is still running, and uses that time
// to bring its weights into L2. That is safe even if the other kernel writes them.
#pragma once
#include "product.cuh"

constexpr unsigned kFetchers = 128;  // the first blocks, which find room beside that kernel's
constexpr Long kMostFetched = 16 << 20;

#if __CUDA_ARCH__ >= 900
__device__ __forceinline__ void fetch_share(const void* array, Long bytes, unsigned blocks) {
  const unsigned size = min(bytes, kMostFetched) & -16;
  const unsigned share = (size / blocks + 128) & -128, first = blockIdx.x * share;
  if (first >= size) return;
  const auto from = __cvta_generic_to_global(array) + first;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(min(share, size - first)));
}

// Comes before any access to memory.
__device__ __forceinline__ void await_earlier_kernels(Product& p) {
  asm volatile("griddepcontrol.launch_dependents;");
  if (blockIdx.x < kFetchers && threadIdx.x == 0) {
    const unsigned blocks = min(gridDim.x, kFetchers), columns = p.columns, size = p.group_size;
    fetch_share(p.words, p.rows * (columns / 4), blocks);
    fetch_share(p.scales, p.rows * ((columns + size - 1) / size) * 4, blocks);
  }
  // Each address depends on `columns`, so the compiler cannot move a read-only load before this.
  asm volatile("griddepcontrol.wait;" : "+l"(p.columns)::"memory");
}
#else
__device__ __forceinline__ void await_earlier_kernels(Product&) {}
#endif
