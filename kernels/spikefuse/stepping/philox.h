// Philox4x32-10 (Salmon et al. 2011) and the Poisson kicks that are drawn from it, as philox.py.
#pragma once

#ifdef __CUDACC__
#define ON_EITHER __device__ inline
#define TEN_TIMES _Pragma("unroll")
#else
#define ON_EITHER inline
#define TEN_TIMES _Pragma("GCC unroll 10")
#endif

constexpr unsigned kFactorA = 0xD2511F53, kFactorC = 0xCD9E8D57;
constexpr unsigned kLowBump = 0x9E3779B9, kHighBump = 0xBB67AE85;

struct Words {
  unsigned a, b, c, d;
};

// From a product in 64 bits, NVRTC makes one more instruction for each of these.
ON_EITHER unsigned upper_half(unsigned a, unsigned b) {
#ifdef __CUDACC_RTC__
  return __umulhi(a, b);
#else
  return 1ull * a * b >> 32;
#endif
}

ON_EITHER Words philox(Words x, unsigned long long key) {
  unsigned low = unsigned(key), high = unsigned(key >> 32);
  TEN_TIMES
  for (int round = 0; round < 10; ++round) {
    x = {upper_half(x.c, kFactorC) ^ x.b ^ low, x.c * kFactorC,
         upper_half(x.a, kFactorA) ^ x.d ^ high, x.a * kFactorA};
    low += kLowBump;
    high += kHighBump;
  }
  return x;
}

ON_EITHER Words kick_counter(unsigned group, unsigned neuron, unsigned trial) {
  return {group, neuron, trial, 0};
}

// Bit j: the neuron is kicked on step 4 * group + j. `odds` is out of 2^32.
ON_EITHER unsigned four_kicks(unsigned group, unsigned neuron, unsigned trial,
                              unsigned long long seed, long long odds) {
  const Words x = philox(kick_counter(group, neuron, trial), seed);
  return (x.a < odds) | (x.b < odds) << 1 | (x.c < odds) << 2 | (x.d < odds) << 3;
}
