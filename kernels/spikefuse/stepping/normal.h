// Normal draws from the table of normal.py, and equal to that file's in every bit.
#pragma once
#ifndef __CUDACC__
#include <string.h>
#endif

#include "philox.h"

constexpr int kSegments = 31 * 64 + 1;

struct alignas(8) Segment {
  float start, slope;
};

template <class To, class From> ON_EITHER To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

ON_EITHER float normal(const Segment* table, unsigned word) {
  const int bits = same_bits<int>(float(int(word & 0x7FFFFFFF) | 1));
  const Segment& segment = table[(bits >> 17) - (127 << 6)];
  const float below = segment.start + segment.slope * float(bits & 0x1FFFF);
  return same_bits<float>(same_bits<unsigned>(below) ^ (word & 0x80000000));
}
