// The processor's widest vectors, for the catalogue's C++ kernels: float32 lanes, their conversions
// from and to 16-bit floats, and transposed tiles of a matrix.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX__
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))  // for a lambda
#define UNROLLED _Pragma("GCC unroll 16")

using i64 = std::int64_t;

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

constexpr i64 kLeastToShare = 1 << 19;  // multiply-adds that repay waking the threads

using Floats = float __attribute__((vector_size(4 * kLanes), may_alias));
using Ints = std::int32_t __attribute__((vector_size(4 * kLanes), may_alias));
using Words = std::uint32_t __attribute__((vector_size(4 * kLanes), may_alias));
using Shorts = std::uint16_t __attribute__((vector_size(2 * kLanes)));

constexpr i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
constexpr i64 round_up(i64 a, i64 b) { return ceil_div(a, b) * b; }

// Calls f with the lesser of `count` and kMost as a constant, so that loops over it unroll.
template <int kMost, class F> INLINE void with_constant(i64 count, F f) {
  if constexpr (kMost > 1)
    if (count < kMost) return with_constant<kMost - 1>(count, f);
  f(std::integral_constant<int, kMost>());
}

INLINE Floats splat(float x) { return x - Floats{}; }

// GCC would rather load a value again for each use, and loads are then the limit.
INLINE Floats in_register(Floats x) {
#ifdef __AVX512F__
  asm("" : "+v"(x));
#endif
  return x;
}

// Left to themselves, compilers fuse some products and not others, and equal sums would differ.
INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__) && defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

INLINE Floats square_root(Floats x) {
#if defined(__AVX512F__)  // a loop stays scalar, for the sake of errno
  return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

// A bit for each lane in which a > b.
INLINE unsigned lanes_above(Floats a, Floats b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Floats(a > b));
#else
  const Ints bits = (a > b) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

struct Half {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

enum Format { kFloat32, kHalf, kBFloat16 };  // the places in FLOATS of operands.py

// Calls f with `values` as a pointer to its type.
template <class F> INLINE void with_format(i64 format, const void* values, F f) {
  void* const at = const_cast<void*>(values);
  if (format == kFloat32) f(static_cast<float*>(at));
  else if (format == kHalf) f(static_cast<Half*>(at));
  else f(static_cast<BFloat16*>(at));
}

template <class Vector> INLINE Vector unaligned(const void* at) {
  Vector values;
  std::memcpy(&values, at, sizeof values);
  return values;
}

INLINE Words widened(const void* shorts) {
#if defined(__AVX512F__)  // GCC would convert each half by itself
  return Words(_mm512_cvtepu16_epi32(unaligned<__m256i>(shorts)));
#elif defined(__AVX2__)
  return Words(_mm256_cvtepu16_epi32(unaligned<__m128i>(shorts)));
#else
  return __builtin_convertvector(unaligned<Shorts>(shorts), Words);
#endif
}

INLINE Floats load(const float* at) { return unaligned<Floats>(at); }
INLINE Floats load(const std::uint32_t* at) { return unaligned<Floats>(at); }  // the same bits
INLINE Floats load(const BFloat16* at) { return Floats(widened(at) << 16); }

INLINE Floats load(const Half* at) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(unaligned<__m256i>(at));
#elif defined(__AVX2__) && defined(__F16C__)
  return _mm256_cvtph_ps(unaligned<__m128i>(at));
#else
  const Words bits = widened(at), magnitude = bits & 0x7FFF;
  const Words normal = (magnitude << 13) + (112 << 23);
  const Words small = Words(__builtin_convertvector(Ints(magnitude), Floats) * 0x1p-24f);
  const Words wide = magnitude < 0x400 ? small : magnitude < 0x7C00 ? normal : normal | 0x7F800000;
  return Floats(wide | (bits ^ magnitude) << 16);
#endif
}

// What `store` writes. The narrow types round to the nearest, and a tie to even.
INLINE Floats rounded(Floats x, const float*) { return x; }

INLINE Shorts rounded(Floats x, const BFloat16*) {
  const Words bits = Words(x), nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return __builtin_convertvector(x == x ? nearest : Words{} + 0x7FC0, Shorts);
}

INLINE Shorts rounded(Floats x, const Half*) {
#if defined(__AVX512F__)
  return Shorts(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__) && defined(__F16C__)
  return Shorts(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#else
  const Words magnitude = Words(x) & 0x7FFFFFFF, sign = (Words(x) ^ magnitude) >> 16;
  const Words normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const Words small = Words(Floats(magnitude) + 0.5f) & 0x7FF;  // that sum's last bit is 2^-24
  const Words capped = normal < 0x7C00 ? normal : Words{} + 0x7C00;
  const Words finite = magnitude < (113 << 23) ? small : capped;
  return __builtin_convertvector(sign | (x == x ? finite : Words{} + 0x7E00), Shorts);
#endif
}

// These two touch only the first `count` values, which may be none or more than there are lanes.
template <class T> INLINE Floats load(const T* at, i64 count) {
  if (count >= kLanes) return load(at);
  T padded[kLanes] = {};
  if (count > 0) std::memcpy(padded, at, count * sizeof(T));
  return load(padded);
}

template <class T> INLINE void store(T* at, Floats x, i64 count) {
  const auto values = rounded(x, at);
  if (count >= kLanes) {
    std::memcpy(at, &values, sizeof values);
  } else if (count > 0) {
    const auto copy = values;  // so that only this branch goes through the stack
    std::memcpy(at, &copy, count * sizeof(T));
  }
}

// Half of one step of a transposition, as places in two vectors side by side. Steps of 1 and 2
// interleave within 128 bits, and longer ones swap blocks, since each is one instruction anywhere.
constexpr int place_in_pair(int step, bool upper, int lane) {
  if (step < 4) return (lane & ~3) + 2 * upper + lane % 4 / 2 + lane % 2 * kLanes;
  return (lane & ~step) + step * upper + (lane & step ? kLanes : 0);
}

template <int kStep, bool kUpper, int... kLane>
INLINE Floats mixed(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, place_in_pair(kStep, kUpper, kLane)...);
#else
  constexpr Ints places = {place_in_pair(kStep, kUpper, kLane)...};
  return __builtin_shuffle(a, b, places);
#endif
}

template <int kStep> INLINE void mix_rows(Floats (&tile)[kLanes]) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>();
  UNROLLED for (int row = 0; row < kLanes; ++row) {
    if (row & kStep) continue;
    const Floats a = tile[row], b = tile[row + kStep];
    tile[row] = mixed<kStep, false>(a, b, lanes);
    tile[row + kStep] = mixed<kStep, true>(a, b, lanes);
  }
}

INLINE void transpose(Floats (&tile)[kLanes]) {
  mix_rows<2>(tile), mix_rows<1>(tile);
  if constexpr (kLanes > 4) mix_rows<4>(tile);
  if constexpr (kLanes > 8) mix_rows<8>(tile);
}

template <class T> struct Matrix {
  const T* values;
  i64 rows, columns;

  // tile[c][r] becomes the value at [row + r, column + c]. Beyond the last row that is 0, and
  // beyond the last column it is anything.
  INLINE void read_transposed(i64 row, i64 column, Floats (&tile)[kLanes]) const {
    const T* from = values + row * columns + column;
    i64 stride = columns;
    T padded[kLanes][kLanes];
    if ((row + kLanes - 1) * columns + column + kLanes > rows * columns)
      pad(row, column, padded), from = padded[0], stride = kLanes;
    UNROLLED for (int r = 0; r < kLanes; ++r) tile[r] = load(from + r * stride);
    transpose(tile);
  }

  __attribute__((noinline)) void copy_transposed(i64 row, i64 column, Floats* to,
                                                 i64 stride) const {
    Floats tile[kLanes];
    read_transposed(row, column, tile);
    UNROLLED for (int c = 0; c < kLanes; ++c) to[c * stride] = tile[c];
  }

  __attribute__((noinline)) void pad(i64 row, i64 column, T (&padded)[kLanes][kLanes]) const {
    std::memset(padded, 0, sizeof padded);
    const i64 count = std::min<i64>(kLanes, columns - column);
    for (int r = 0; r < kLanes && row + r < rows && count > 0; ++r)
      std::memcpy(padded[r], values + (row + r) * columns + column, count * sizeof(T));
  }
};

template <class T> Matrix(const T*, i64, i64) -> Matrix<T>;
