// Words of weights, and the activations that meet them, as operands of the tensor cores.
#pragma once
#include "../tensors/mma.cuh"
#include "product.cuh"

constexpr unsigned kSpan = 128;  // columns that share a scale, as in plans.py

// A float32 is the exact sum of three bfloat16.
template <class T> struct Operand { using Type = T; static constexpr int kTerms = 1; };
template <> struct Operand<float> { using Type = __nv_bfloat16; static constexpr int kTerms = 3; };
constexpr int kTerms = Operand<SCALAR>::kTerms;

// Each code becomes (negative, non-zero). As the top bits of either 16-bit type, that is 0 or +-2.
__device__ __forceinline__ unsigned recoded(unsigned word) {
  return word ^ (word >> 1 & 0x55555555);
}

// Twice the weights of columns j and j + 8.
__device__ __forceinline__ unsigned weight_pair(unsigned word, int j) {
  return word << (14 - 2 * j) & 0xC000C000;
}

// The 16 activations that meet one word.
struct Activations {
  Quad<unsigned> raw[sizeof(SCALAR)];

  __device__ __forceinline__ void load(const SCALAR* from, bool exists) {
    UNROLLED for (int i = 0; i < sizeof(SCALAR); ++i)
      raw[i] = load_quad(reinterpret_cast<const unsigned*>(from) + 4 * i, exists);
  }
};

// The same, paired as the weights are.
struct alignas(16) Pairs {
  unsigned at[kTerms][8];

  __device__ __forceinline__ void load(const SCALAR* from, bool exists) {
    Activations x;
    x.load(from, exists);
    pair(x);
  }

  __device__ __forceinline__ void pair(const Activations& x) {
    const auto& raw = x.raw;
    UNROLLED for (int j = 0; j < 8; ++j) {
      if constexpr (kTerms == 1) {
        at[0][j] = __byte_perm(raw[0].at[j / 2], raw[1].at[j / 2], j % 2 ? 0x7632 : 0x5410);
      } else {
        unsigned low = raw[j / 4].at[j % 4], high = raw[sizeof(SCALAR) / 2 + j / 4].at[j % 4];
        UNROLLED for (int term = 0; term < kTerms; ++term) {
          at[term][j] = __byte_perm(low, high, 0x7632);
          low = remainder_of(low), high = remainder_of(high);
        }
      }
    }
  }

  static __device__ __forceinline__ unsigned remainder_of(unsigned bits) {
    const float whole = __uint_as_float(bits), top = __uint_as_float(bits & 0xFFFF0000);
    return whole == top ? 0 : __float_as_uint(whole - top);  // infinity leaves nothing
  }
};

// Adds twice the products of one word from each of two rows, which lie eight apart.
__device__ __forceinline__ void multiply(float (&sums)[4], unsigned upper, unsigned lower,
                                         const Pairs& x) {
  upper = recoded(upper), lower = recoded(lower);
  UNROLLED for (int j = 0; j < 8; j += 2) {
    const unsigned a[4] = {weight_pair(upper, j), weight_pair(lower, j),
                           weight_pair(upper, j + 1), weight_pair(lower, j + 1)};
    UNROLLED for (int term = kTerms - 1; term >= 0; --term)
      mma_16<Operand<SCALAR>::Type>(sums, a, x.at[term][j], x.at[term][j + 1]);
  }
}
