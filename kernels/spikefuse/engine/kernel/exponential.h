// exp and expm1 for a CPU, without calls or branches, so that a loop over neurons is vectorised.
//   x = k ln 2 + r;  exp(x) = 2^k (1 + expm1(r)), with expm1(r) from its series
// Both are within two units in the last place.
#pragma once
#include <math.h>
#include <string.h>

namespace engine {

template <class T> struct Format;

template <> struct Format<double> {
  using Bits = long long;
  static constexpr int kFraction = 52, kBias = 1023, kTerms = 13;
  static constexpr double kLeast = -746, kMost = 710;
};

template <> struct Format<float> {
  using Bits = int;
  static constexpr int kFraction = 23, kBias = 127, kTerms = 7;
  static constexpr float kLeast = -105, kMost = 89;
};

constexpr double factorial(int n) { return n ? n * factorial(n - 1) : 1; }

template <class T> struct Reduced {
  using F = Format<T>;
  using Bits = typename F::Bits;
  Bits k;
  T rest;  // expm1(r)

  template <int kTerm> static T series(T r) {
    constexpr T factor = T(1 / factorial(kTerm));
    if constexpr (kTerm == F::kTerms) return factor;
    else return fma(series<kTerm + 1>(r), r, factor);
  }

  Reduced(T x, T least) {
    // Adding `shift` leaves the nearest integer in the last bits.
    constexpr T shift = T(3 * (Bits(1) << (F::kFraction - 1)));
    constexpr T high = T(0.6931471805599453),
                low = T(0.6931471805599453 - high + 2.3190468138463e-17);
    x = x < least ? least : x;
    x = x > F::kMost ? F::kMost : x;
    const T shifted = fma(x, T(1.4426950408889634), shift), whole = shifted - shift;
    const T r = fma(whole, -low, fma(whole, -high, x));
    k = bits_of(shifted) - bits_of(shift);
    rest = fma(r * r, series<2>(r), r);
  }

  static Bits bits_of(T x) {
    Bits bits;
    memcpy(&bits, &x, sizeof x);
    return bits;
  }

  static T two_to(Bits k) {
    const Bits bits = (k + F::kBias) << F::kFraction;
    T x;
    memcpy(&x, &bits, sizeof x);
    return x;
  }

  T exp() const { return (1 + rest) * two_to(k >> 1) * two_to(k - (k >> 1)); }

  T expm1() const {
    const T half = two_to(k - 1);
    return 2 * fma(half, rest, half - T(0.5));
  }
};

inline float exp(float x) { return Reduced<float>(x, Format<float>::kLeast).exp(); }
inline float expm1(float x) { return Reduced<float>(x, -20).expm1(); }
template <class T> double exp(T x) { return Reduced<double>(x, Format<double>::kLeast).exp(); }
template <class T> double expm1(T x) { return Reduced<double>(x, -40).expm1(); }

}  // namespace engine
