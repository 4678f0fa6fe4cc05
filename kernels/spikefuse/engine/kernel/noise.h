// Random numbers that follow from the seed, trial, operation, element and step, and from nothing
// else: not from the device, the number of workers, or the order in which they run.
#pragma once

#include "../../stepping/normal.h"
#include "functions.h"

namespace engine {

// One operation's numbers in one step. Four elements share a Philox call for each draw.
struct Stream {
  const Segment* table;
  unsigned long long key;
  unsigned step, number, high;

  // A last word of 0 is left to the kicks of philox.h.
  Stream(const Segment* table, unsigned long long seed, long long trial, int number, long long step)
      : table(table), key(seed), step(step), number(number), high(trial + 1 | step >> 32 << 21) {}

  Words counter(unsigned element, unsigned draw) const {
    return {element / 4, step, draw << 16 | number, high};
  }
};

constexpr int kFew = 12;

// A Poisson count by inversion, without a branch and in float32, so that a CPU vectorises it. The
// odds are those of the upper tail, which keep their digits at a small mean. It gives up with kFew.
inline int few_events(float mean, unsigned word) {
  const float some = -expm1(-mean);
  float rest = (float(int(word >> 1)) + 0.5f) / 2147483648.f - some, power = 1 - some, share = 1;
  int count = 0;
#ifdef __CUDACC__
#pragma unroll
#else
#pragma GCC unroll 16
#endif
  for (int events = 1; events <= kFew; ++events) {
    count += same_bits<unsigned>(rest) >> 31;
    power *= mean, share /= events, rest = fmaf(power, share, rest);
  }
  // With a larger mean, `power` starts with too few digits.
  return (mean >= 0) & (mean < 4) ? count : kFew;
}

// An element's first kDrawn words may have been drawn before, `pitch` apart. With kNormals, the
// code draws nothing but normals, and those words are already the bits of them. With `is_count`,
// it makes one Poisson draw, and the word is its result.
template <int kDrawn, bool kNormals = false> struct NoiseOf {
  Stream stream;
  int element;
  const unsigned* drawn = nullptr;
  int pitch = 0;
  bool is_count = false;
  int used = 0;

  NoiseOf of(int other) const { return {stream, other, drawn + (other - element), pitch}; }

  // In code without loops, `used` is known to the compiler.
  unsigned word() {
    const int draw = used++;
    if (draw < kDrawn) return drawn[draw * pitch];
    const Words x = philox(stream.counter(element, draw), stream.key);
    return element & 2 ? (element & 1 ? x.d : x.c) : (element & 1 ? x.b : x.a);
  }

  // The middle of one of 2^32 equal parts of 0 to 1.
  double uniform() { return (int(word() ^ 0x80000000) + 2147483648.5) / 4294967296.0; }

  float normal() {
    return kNormals && used < kDrawn ? same_bits<float>(word()) : ::normal(stream.table, word());
  }

  // By inversion below a mean of 30, and else by transformed rejection (Hörmann 1993).
  int poisson(double mean) {
    if (is_count) return drawn[0];
    if (!(mean > 0)) return 0;
    if (mean < 30) {
      const unsigned bits = word();
      int count = few_events(mean, bits);
      if (count < kFew) return count;
      count = 0;
      for (double rest = 1 - (bits + 0.5) / 4294967296.0, odds = exp(-mean);
           rest > odds && odds > 1e-20;)
        rest -= odds, odds *= mean / ++count;
      return count;
    }
    if (mean > 2e9) return 0x7FFFFFFF;
    const double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059;
    const double height = 1.1239 + 1.1328 / (b - 3.4), sure = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
      const double u = uniform() - 0.5, v = uniform(), margin = 0.5 - fabs(u);
      const double count = floor((2 * a / margin + b) * u + mean + 0.43);
      if (margin >= 0.07 && v <= sure) return int(count);
      if (count < 0 || (margin < 0.013 && v > margin)) continue;
      const double bound = count * log(mean) - mean - lgamma(count + 1);
      if (log(v * height / (a / (margin * margin) + b)) <= bound) return int(count);
    }
  }

  // By inversion, in `parts` whose odds of no success stay far from underflow. They have `part`
  // tries and the odds `none`, but for the last. `ratio` is p / (1 - p).
  int binomial(int parts, int part, double none, int last, double last_none, double ratio) {
    int total = 0;
    for (int left = parts; left; --left) {
      const int tries = left > 1 ? part : last;
      int count = 0;
      for (double rest = uniform(), odds = left > 1 ? none : last_none;
           rest > odds && odds > 1e-20;)
        rest -= odds, odds *= ratio * (tries - count) / (count + 1), ++count;
      total += min(count, tries);
    }
    return total;
  }
};

using Noise = NoiseOf<0>;

}  // namespace engine
