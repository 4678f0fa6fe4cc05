// The instructions of sm_90a that warpgroups.cu needs: barriers in shared memory, the copy engine
// (TMA), and the asynchronous product of a warpgroup (wgmma) of width WIDTH.
#ifndef SPIKEFUSE_HOPPER
#define SPIKEFUSE_HOPPER
#include "../tensors/mma.cuh"

namespace hopper {

// A CUtensorMap, from tensor_maps.py.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

// The shuffle keeps the compiler from working the address out again in each pass of a loop.
template <class T> __device__ __forceinline__ T& aligned_in(void* shared) {
  const unsigned address = (shared_address(shared) + alignof(T) - 1) & -alignof(T);
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(~0u, address, 0)));
}

// Lets the copy engine see what this thread wrote to shared memory.
__device__ __forceinline__ void publish_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A phase ends when all arrivals, and all bytes that they announced, have come.
struct Barrier {
  unsigned long long state;

  __device__ __forceinline__ void start(unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals)
                 : "memory");
    publish_shared();
  }

  __device__ __forceinline__ void arrive_if(bool condition) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0;\n"
                 "@p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(shared_address(this)),
                 "r"(int(condition))
                 : "memory");
  }

  __device__ __forceinline__ void arrive_and_expect(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                     shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // For the end of the phase with this parity. A new barrier has just ended an odd phase.
  __device__ __forceinline__ void wait(unsigned parity) {
    asm volatile("{ .reg .pred p;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                 "@!p bra again; }" ::"r"(shared_address(this)), "r"(parity)
                 : "memory");
  }
};

// Starts to copy the map's box at this place. What lies outside the matrix reads as zero.
__device__ __forceinline__ void copy_box(void* to, const TensorMap& map, unsigned row,
                                         unsigned column, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(shared_address(&done))
      : "memory");
}

__device__ __forceinline__ void sync_warpgroup(unsigned warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(warpgroup + 1) : "memory");
}

// Starts to copy a box into the matrix, and drops what lies outside.
__device__ __forceinline__ void store_box(const void* from, const TensorMap& map, unsigned row,
                                          unsigned column) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
               "cp.async.bulk.commit_group;" ::"l"(&map),
               "r"(column), "r"(row), "r"(shared_address(from))
               : "memory");
}

// Until the boxes that this thread stored have been read.
__device__ __forceinline__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Into L2. The address and the size are multiples of 16.
__device__ __forceinline__ void prefetch(const void* from, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(from)),
               "r"(bytes));
}

// As __byte_perm, which would first mask the nibbles. The low four must be less than 8.
__device__ __forceinline__ unsigned permuted(unsigned low, unsigned high, unsigned nibbles) {
  unsigned bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(nibbles));
  return bytes;
}

template <class T> __device__ __forceinline__ unsigned rounded_pair(float low, float high) {
  unsigned pair;
  if constexpr (kIsHalf<T>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <int kCount> __device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount> __device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// The value must have been computed at this point.
__device__ __forceinline__ void keep(unsigned& value) { asm volatile("" : "+r"(value)); }

// Comes between writing the registers of `a` and the products that read them.
template <int kSteps> __device__ __forceinline__ void publish(unsigned (&a)[kSteps][4]) {
  _Pragma("unroll") for (int i = 0; i < 4 * kSteps; ++i) keep(a[i / 4][i % 4]);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// The instruction names each sum. These are the numbers of their operands, after the first.
#define SUMS_8(F)
#define SUMS_16(F) SUMS_8(F) F(10, 11, 12, 13)
#define SUMS_24(F) SUMS_16(F) F(14, 15, 16, 17)
#define SUMS_32(F) SUMS_24(F) F(18, 19, 20, 21)
#define SUMS_40(F) SUMS_32(F) F(22, 23, 24, 25)
#define SUMS_48(F) SUMS_40(F) F(26, 27, 28, 29)
#define SUMS_56(F) SUMS_48(F) F(30, 31, 32, 33)
#define SUMS_64(F) SUMS_56(F) F(34, 35, 36, 37)
#define SUMS_72(F) SUMS_64(F) F(38, 39, 40, 41)
#define SUMS_80(F) SUMS_72(F) F(42, 43, 44, 45)
#define SUMS_88(F) SUMS_80(F) F(46, 47, 48, 49)
#define SUMS_96(F) SUMS_88(F) F(50, 51, 52, 53)
#define SUMS_104(F) SUMS_96(F) F(54, 55, 56, 57)
#define SUMS_112(F) SUMS_104(F) F(58, 59, 60, 61)
#define SUMS_120(F) SUMS_112(F) F(62, 63, 64, 65)
#define SUMS_128(F) SUMS_120(F) F(66, 67, 68, 69)
#define SUMS_136(F) SUMS_128(F) F(70, 71, 72, 73)
#define SUMS_144(F) SUMS_136(F) F(74, 75, 76, 77)
#define SUMS_152(F) SUMS_144(F) F(78, 79, 80, 81)
#define SUMS_160(F) SUMS_152(F) F(82, 83, 84, 85)
#define SUMS_168(F) SUMS_160(F) F(86, 87, 88, 89)
#define SUMS_176(F) SUMS_168(F) F(90, 91, 92, 93)
#define SUMS_OF(width, F) SUMS_##width(F)
#define NAMES(a, b, c, d) ", %" #a ", %" #b ", %" #c ", %" #d
#define OPERANDS(a, b, c, d) \
  , "+f"(sums[a - 6]), "+f"(sums[b - 6]), "+f"(sums[c - 6]), "+f"(sums[d - 6])
#define TEXT_OF(width) #width
// The inputs count as outputs too, so that their numbers do not depend on the width.
#define WGMMA(width, types)                                                                  \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0;\n"                                     \
               "wgmma.mma_async.sync.aligned.m64n" TEXT_OF(width) "k16.f32." types           \
               " {%6, %7, %8, %9" SUMS_OF(width, NAMES) "}, {%0, %1, %2, %3}, %4, p, 1, 1, 0; }" \
               : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]), "+l"(descriptor), "+r"(adds) \
                 OPERANDS(6, 7, 8, 9) SUMS_OF(width, OPERANDS))

// Starts sums[64, WIDTH] = a[64, 16] b[16, WIDTH], plus the old sums if it `adds`.
// Each warp holds 16 rows as in tensors/mma.cuh, with four sums for each eight columns. A column of
// b lies in each 128-byte line of a swizzled box, and `b` is the first one's address over 16.
template <class T>
__device__ __forceinline__ void start_product(float (&sums)[WIDTH / 2], unsigned (&a)[4],
                                              unsigned b, int adds) {
  constexpr unsigned long long kSwizzled = 1ull << 62, kEightLines = 1024ull / 16 << 32;
  unsigned long long descriptor = kSwizzled | kEightLines | b;
  if constexpr (kIsHalf<T>) WGMMA(WIDTH, "f16.f16");
  else WGMMA(WIDTH, "bf16.bf16");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void await_products(float (&sums)[WIDTH / 2]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  _Pragma("unroll") for (int i = 0; i < WIDTH / 2; ++i) asm volatile("" : "+f"(sums[i]));
}

}  // namespace hopper
#endif
