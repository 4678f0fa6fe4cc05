// The ways in which by_rows.h can take one step along the columns. Each lane has a row's codes.
//   prepare  turns one vector's activations in those columns into an operand, once for many rows
//   lanes    spreads an operand over the lanes
//   weights  decodes the lowest codes, once for up to kMostVectors vectors
//   add      adds their product to the sums, of which each vector has kAcross registers
#pragma once
#include "product.h"

// One column, on any processor.
struct Singles {
  static constexpr int kColumns = 1, kAcross = kRegisters / 8, kMostVectors = 4;
  using Operand = float;

  static INLINE Operand prepare(const float* x) { return *x; }
  static INLINE Floats lanes(Operand x) { return splat(x); }
  static INLINE Floats weights(Words codes) {
#if defined(__AVX512F__)
    return _mm512_permutevar_ps(_mm512_setr4_ps(0, 1, -1, 0), __m512i(codes));
#elif defined(__AVX2__)
    return _mm256_permutevar_ps(Floats{0, 1, -1, 0, 0, 1, -1, 0}, __m256i(codes));
#else
    return __builtin_convertvector(Ints((codes & 1) - (codes >> 1 & 1)), Floats);
#endif
  }
  static INLINE Floats add(Floats signs, Floats x, Floats sums) {
    return multiply_add(signs, x, sums);
  }
};

#ifdef __AVX512F__
// The signs of two columns, by the four bits of their codes.
constexpr Floats kFirstSigns = {0, 1, -1, 0, 0, 1, -1, 0, 0, 1, -1, 0, 0, 1, -1, 0};
constexpr Floats kSecondSigns = {0, 0, 0, 0, 1, 1, 1, 1, -1, -1, -1, -1, 0, 0, 0, 0};

// The 16 sums that two columns can give fill one register, and the codes choose among them.
// A shuffle and an addition thus serve two weights, and none is decoded. Several vectors gain
// more by sharing the decoding.
struct Pairs {
  static constexpr int kColumns = 2, kAcross = 4, kMostVectors = 1;
  using Operand = Floats;

  static INLINE Operand prepare(const float* x) { return x[0] * kFirstSigns + x[1] * kSecondSigns; }
  static INLINE Floats lanes(Operand choices) { return choices; }
  static INLINE Floats weights(Words codes) { return Floats(codes); }
  static INLINE Floats add(Floats codes, Floats choices, Floats sums) {
    return sums + _mm512_permutexvar_ps(__m512i(codes), choices);
  }
};
#endif

#ifdef __AVX512BF16__
// Two columns of bfloat16 in one instruction, which sums in float32 and takes subnormals as 0.
struct BFloat16Pairs {
  static constexpr int kColumns = 2, kAcross = 4, kMostVectors = 6;
  using Operand = std::uint32_t;

  static INLINE Operand prepare(const float* x) {
    return unaligned<Operand>(x) >> 16 | unaligned<Operand>(x + 1);
  }
  static INLINE Floats lanes(Operand x) { return Floats(Words{} + x); }
  static INLINE Floats weights(Words codes) {
    const Words signs = Words(kFirstSigns) >> 16 | Words(kSecondSigns);
    return _mm512_permutexvar_ps(__m512i(codes), Floats(signs));
  }
  static INLINE Floats add(Floats signs, Floats x, Floats sums) {
    return _mm512_dpbf16_ps(sums, __m512bh(signs), __m512bh(x));
  }
};
#endif
