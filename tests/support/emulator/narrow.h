// 16-bit floating point in software, because g++ 11 has no such type on x86-64.
#pragma once
#include <math.h>
#include <string.h>

namespace emulator {

template <int kFraction> struct Narrow {
  static constexpr int kBias = (1 << (14 - kFraction)) - 1, kSign = 0x8000;
  static constexpr int kInfinity = (2 * kBias + 1) << kFraction;
  unsigned short bits;

  Narrow() = default;
  Narrow(float x) : bits(rounded(x)) {}
  Narrow(double x) : bits(rounded(x)) {}
  Narrow(int x) : bits(rounded(x)) {}

  // To nearest, ties to even. A carry out of the fraction raises the exponent, up to infinity.
  __attribute__((noinline)) static unsigned short rounded(double x) {
    if (x != x) return kSign - 1;
    const int sign = signbit(x) ? kSign : 0, own = x ? ilogb(x) : -kBias;
    if (own > kBias) return sign | kInfinity;
    const int exponent = own > -kBias ? own : 1 - kBias;
    const int units = int(rint(ldexp(fabs(x), kFraction - exponent)));
    return sign | (((exponent + kBias - 1) << kFraction) + units);
  }

  __attribute__((noinline)) operator float() const {
    constexpr float kRebias = kBias == 127 ? 1 : 0x1p112f;
    const unsigned size = bits & ~kSign;
    const unsigned wide = unsigned(bits & kSign) << 16 | size << (23 - kFraction) |
                          (size >= kInfinity ? 0x7F800000 : 0);
    float x;
    memcpy(&x, &wide, sizeof x);
    return x * kRebias;
  }

  // Without these, arithmetic would quietly keep the precision of float.
  friend Narrow operator+(Narrow a, Narrow b) { return float(a) + float(b); }
  friend Narrow operator-(Narrow a, Narrow b) { return float(a) - float(b); }
  friend Narrow operator*(Narrow a, Narrow b) { return float(a) * float(b); }
  friend Narrow operator/(Narrow a, Narrow b) { return float(a) / float(b); }
};

}  // namespace emulator
