// Philox for counters whose first words count up, on a CPU. Compilers vectorise it with more
// shuffles than arithmetic, so with AVX2 each word lies in the low half of a 64-bit lane.
#pragma once
#ifdef __AVX2__
#include <immintrin.h>
#endif
#include <string.h>

#include "philox.h"

constexpr int kGroupsAtOnce = 8;

// Writes 4 * kGroupsAtOnce words.
inline void draw_words(Words first, unsigned long long seed, unsigned* words) {
#ifdef __AVX2__
  const auto all = [](unsigned word) { return _mm256_set1_epi32(word); };
  for (int part = 0; part < kGroupsAtOnce; part += 4) {
    const unsigned at = first.a + part;
    // The unpacking below takes lanes 0 and 2 first.
    __m256i a = _mm256_setr_epi64x(at, at + 2, at + 1, at + 3);
    __m256i b = all(first.b), c = all(first.c), d = all(first.d);
    TEN_TIMES
    for (unsigned round = 0; round < 10; ++round) {
      const __m256i x = _mm256_mul_epu32(a, all(kFactorA));
      const __m256i y = _mm256_mul_epu32(c, all(kFactorC));
      a = _mm256_srli_epi64(y, 32) ^ b ^ all(unsigned(seed) + round * kLowBump), b = y;
      c = _mm256_srli_epi64(x, 32) ^ d ^ all(unsigned(seed >> 32) + round * kHighBump), d = x;
    }
    const __m256i ab = _mm256_blend_epi32(a, _mm256_slli_epi64(b, 32), 0xAA);
    const __m256i cd = _mm256_blend_epi32(c, _mm256_slli_epi64(d, 32), 0xAA);
    __m256i* const to = reinterpret_cast<__m256i*>(words + 4 * part);
    _mm256_storeu_si256(to, _mm256_unpacklo_epi64(ab, cd));
    _mm256_storeu_si256(to + 1, _mm256_unpackhi_epi64(ab, cd));
  }
#else
  for (int four = 0; four < kGroupsAtOnce; ++four) {
    const Words x = philox({first.a + four, first.b, first.c, first.d}, seed);
    memcpy(words + 4 * four, &x, sizeof x);
  }
#endif
}
