// One warp's tensor-core product: sums[16, 8] += a[16, k] b[k, 8].
// With g = lane / 4 and t = lane % 4, a lane holds
//   sums  (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
//   a     rows g, g + 8, g, g + 8; the first two meet b0 of lanes with the same t, the others b1
//   b     column g
#ifndef SPIKEFUSE_MMA
#define SPIKEFUSE_MMA
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define MMA(shape_and_types)                                                         \
  asm("mma.sync.aligned." shape_and_types                                            \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"             \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// k = 8. A register holds a float, whose last 13 bits are ignored.
__device__ __forceinline__ void mma_tf32(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                         unsigned b1) {
  MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}

template <class T> constexpr bool kIsHalf = false;
template <> constexpr bool kIsHalf<__half> = true;

// k = 16. A register holds two of T, which is __half or __nv_bfloat16.
template <class T>
__device__ __forceinline__ void mma_16(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                       unsigned b1) {
  if constexpr (kIsHalf<T>) MMA("m16n8k16.row.col.f32.f16.f16.f32");
  else MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
}

#endif
