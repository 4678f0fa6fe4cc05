// Random numbers that follow from the seed, trial, operation, element and step, and from nothing
// else: not from the device, the number of workers, or the order in which they run.
#pragma once

#include "../../stepping/normal.h"
#include "functions.h"

namespace engine {

struct Noise {
  const Segment* table;
  unsigned long long key;
  Words counter, words;
  unsigned used = 0;

  Noise(const Segment* table, unsigned long long seed, long long trial, unsigned stream,
        long long step, int element)
      : table(table),
        key(seed + (step >> 32)),
        counter{unsigned(element), unsigned(step), stream, unsigned(trial)},
        words{} {}

  Noise of(int element) const {
    Noise other = *this;
    other.counter.a = element;
    return other;
  }

  // In code without loops `used` is known to the compiler, and the choices below cost nothing.
  unsigned word() {
    if (used % 4 == 0) words = philox(counter, key), counter.c += 1 << 16;
    const unsigned at = used++ % 4;
    return at == 0 ? words.a : at == 1 ? words.b : at == 2 ? words.c : words.d;
  }

  // From 0 to before 1, with 52 bits.
  double uniform() {
    const unsigned long long high = word(), low = word();
    return same_bits<double>(0x3FF0000000000000ull | high << 20 | low >> 12) - 1;
  }

  float normal() { return ::normal(table, word()); }

  // By inversion below a mean of 30, and else by transformed rejection (Hörmann 1993).
  int poisson(double mean) {
    if (!(mean > 0)) return 0;
    if (mean < 30) {
      int count = 0;
      for (double rest = uniform(), odds = exp(-mean); rest > odds && odds > 1e-20;)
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

  // By inversion, in parts whose odds of no success stay far from underflow.
  // `log_miss` is log(1 - min(p, 1 - p)).
  int binomial(int tries, double p, double log_miss) {
    const double rare = min(p, 1 - p), ratio = rare / (1 - rare);
    const int part = rare * tries <= 30 ? tries : int(30 / rare);
    int total = 0;
    for (int left = tries; left > 0; left -= part) {
      const int n = min(left, part);
      int count = 0;
      for (double rest = uniform(), odds = exp(n * log_miss); rest > odds && count < n;) {
        rest -= odds, odds *= ratio * (n - count) / (count + 1), ++count;
        if (odds < 1e-20) break;
      }
      total += count;
    }
    return p > 0.5 ? tries - total : total;
  }
};

}  // namespace engine
