// Philox4x32-10 (Salmon et al. 2011): four random words from a counter and a key, as philox.py.
#pragma once
#include <cstdint>

struct Words {
  uint32_t a, b, c, d;
};

inline Words philox(Words x, uint64_t key) {
  uint32_t low = uint32_t(key), high = uint32_t(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t(x.a) * 0xD2511F53u, second = uint64_t(x.c) * 0xCD9E8D57u;
    x = {uint32_t(second >> 32) ^ x.b ^ low, uint32_t(second), uint32_t(first >> 32) ^ x.d ^ high,
         uint32_t(first)};
    low += 0x9E3779B9u;
    high += 0xBB67AE85u;
  }
  return x;
}
