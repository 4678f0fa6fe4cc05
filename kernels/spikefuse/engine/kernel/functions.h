// The functions that a model's code may call besides those of <math.h>. Integers divide and leave
// remainders as in Python.
#pragma once

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
namespace std {
using ::abs, ::acos, ::asin, ::atan, ::atan2, ::ceil, ::cos, ::cosh, ::erf, ::erfc, ::exp, ::expm1;
using ::fabs, ::floor, ::fmax, ::fmin, ::fmod, ::isinf, ::isnan, ::log, ::log10, ::log1p, ::log2;
using ::max, ::min, ::pow, ::round, ::sin, ::sinh, ::sqrt, ::tan, ::tanh;
}  // namespace std
#else
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#endif
#ifndef __CUDACC__
#include <algorithm>

#include "exponential.h"
#endif

namespace engine {

template <class T> constexpr bool kWhole = T(0.5) == T(0) || T(0.5) == T(1);

template <class A, class B> auto min(A a, B b) { return b < a ? b + A(0) : a + B(0); }
template <class A, class B> auto max(A a, B b) { return b > a ? b + A(0) : a + B(0); }
template <class T> int sign(T x) { return (x > 0) - (x < 0); }

template <class T, class A, class B> T clip(T x, A low, B high) {
  return x < low ? T(low) : x > high ? T(high) : x;
}

// A population's input as a synapse sees it, which can only add to it.
struct Input {
  int32_t& sum;

  template <class T> void operator+=(T amount) const {
    static_assert(kWhole<T>, "an input takes whole numbers: list its weights in `integers`");
    sum += amount;
  }

  template <class T> void operator-=(T amount) const { *this += -amount; }
  void operator++() const { ++sum; }
  void operator++(int) const { ++sum; }
};

// Both values are worked out first, so that a loop with this choice is vectorised.
template <class A, class B> auto choose(bool first, A a, B b) { return first ? a : b; }

// (exp(x) - 1) / x
template <class T> T exprel(T x) {
  const T ratio = expm1(x) / x;
  return x == 0 ? T(1) : x == T(INFINITY) ? x : ratio;
}

template <int kExponent, class T> T power(T x) {
  if constexpr (kExponent == 0) {
    return 1;
  } else {
    const T root = power<kExponent / 2>(x);
    return kExponent % 2 ? root * root * x : root * root;
  }
}

// Dividing an integer by zero gives zero, as in NumPy.
template <class A, class B> auto remainder_of(A a, B b) {
  using T = decltype(a + b);
  T rest;
  if constexpr (kWhole<T>) rest = b == 0 || b == B(-1) ? 0 : a % b;
  else rest = fmod(T(a), T(b));
  return rest != 0 && (rest < 0) != (b < 0) ? T(rest + b) : rest;
}

template <class A, class B> auto quotient_of(A a, B b) {
  using T = decltype(a + b);
  if constexpr (kWhole<T>) return T(b == 0 ? 0 : b == B(-1) ? -a : (a - remainder_of(a, b)) / b);
  else return T(floor(T(a) / T(b)));
}

// A time as a number of steps, which is still a double since that is quicker to compare.
inline double steps_of(double time, double dt) { return trunc((time + 1e-3 * dt) / dt); }
inline double steps_of(double time, double dt, double per_dt) {
  return trunc((time + 1e-3 * dt) * per_dt);
}

// Of a table with a row for each `parts` times `tick`. A time is first rounded to a tick, so that
// one just before a row's start counts as in it. The last row holds from then on.
template <class T> T timed(const T* table, long long rows, long long columns, double tick,
                           double parts, double time, long long column) {
  if (column < 0 || column >= columns) return NAN;
  const double row = clip((time / tick + 0.5) / parts, 0, rows - 1);
  return row == row ? table[(long long)row * columns + column] : T(NAN);
}

}  // namespace engine
