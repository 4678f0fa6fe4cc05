// One query's candidates among keys that are offered in the order of their indices.
#pragma once
#include <cmath>

#include "../tensors/vectors.h"

// Orders pairs of a score and an index as the result does, like the ranks of ranks.py.
struct Rank {
  i64 bits;

  static std::int32_t ordered(std::int32_t bits) { return bits ^ (bits >> 31 & 0x7FFFFFFF); }
  static Rank of(float score, std::uint32_t index) {
    score += 0.f;  // turns -0 into 0
    return {ordered(unaligned<std::int32_t>(&score)) * (i64(1) << 32) | ~index};
  }
  float score() const {
    const std::int32_t raw = ordered(bits >> 32);
    return unaligned<float>(&raw);
  }
  i64 index() const { return std::uint32_t(~bits); }
  bool operator<(Rank other) const { return bits > other.bits; }  // the best comes first
};

// Candidates pile up, and a full list is cut back to its k best. Unlike with a heap, a candidate
// then costs the same for any k.
struct Shortlist {
  Rank* ranks;
  i64 count = 0;
  float bar = -INFINITY;  // what a later key must exceed; NaN never does

  static i64 capacity(i64 k) { return 2 * k + 2 * kLanes; }

  INLINE void offer(Floats scores, i64 first_index, i64 k) {
    if (const unsigned lanes = lanes_above(scores, splat(bar))) take(scores, lanes, first_index, k);
  }

  __attribute__((noinline)) void take(Floats scores, unsigned lanes, i64 first_index, i64 k) {
    for (; lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      ranks[count++] = Rank::of(scores[lane], first_index + lane);
    }
    if (count + kLanes > capacity(k)) cut(k);
  }

  void cut(i64 k) {
    if (count <= k) return;
    std::nth_element(ranks, ranks + k - 1, ranks + count);
    count = k, bar = ranks[k - 1].score();
  }
};
