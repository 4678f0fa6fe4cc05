// Stands in for tensors/mma.cuh, by the fragment layouts of the PTX manual.
#pragma once
#define SPIKEFUSE_MMA
#include "builtins.h"
#include "cuda_bf16.h"
#include "cuda_fp16.h"

namespace emulator {

struct Fragments {
  unsigned a[4], b[2];
};

// `product` gives the dot product of what two registers hold.
template <class Product>
void multiply(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Product product) {
  const Fragments* lanes = emulated_offers(Fragments{{a[0], a[1], a[2], a[3]}, {b0, b1}});
  const unsigned row = threadIdx.x % kLanes / 4, pair = threadIdx.x % 4;
  for (int at = 0; at < 4; ++at) {
    double sum = sums[at];
    for (int k = 0; k < 8; ++k)
      sum += product(lanes[4 * row + k % 4].a[at / 2 + k / 4 * 2],
                     lanes[4 * (2 * pair + at % 2) + k % 4].b[k / 4]);
    sums[at] = sum;
  }
}

}  // namespace emulator

inline void mma_tf32(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::multiply(sums, a, b0, b1, [](unsigned x, unsigned y) {
    return double(__uint_as_float(x & 0xFFFFE000)) * __uint_as_float(y & 0xFFFFE000);
  });
}

template <class T> void mma_16(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::multiply(sums, a, b0, b1, [](unsigned x, unsigned y) {
    const T *first = reinterpret_cast<T*>(&x), *second = reinterpret_cast<T*>(&y);
    return double(float(first[0])) * float(second[0]) + double(float(first[1])) * float(second[1]);
  });
}
