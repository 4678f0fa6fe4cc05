// How a block tells all others its spikes of one window. Each word holds a spike and the window's
// number, so a reader waits for that number, and nobody needs a fence or a barrier. Words go in
// whole pages, at least one. A mailbox must start as zeros; windows count from 1 to 32,767.
#pragma once

using Spike = unsigned short;  // its neuron in the block << 5 | its step in the window
constexpr Spike kNoSpike = 0xFFFF;

struct Letter {
  unsigned word;  // window << 17 | another page follows << 16 | spike

  __device__ Spike spike() const { return Spike(word); }
  __device__ bool more_follow() const { return word >> 16 & 1; }
};

struct Mailbox {
  unsigned* words;
  int page;  // a power of two

  // Called by all threads of the block.
  __device__ void post(unsigned window, const Spike* spikes, int count) const {
#pragma unroll 1
    for (int at = threadIdx.x; (at & -page) < max(count, 1); at += blockDim.x) {
      const bool more = (at & -page) + page < count;
      const unsigned word = window << 17 | more << 16 | (at < count ? spikes[at] : kNoSpike);
      __nv_atomic_store_n(words + at, word, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
    }
  }

  __device__ Letter await(unsigned window, int at) const {
    unsigned word;
    do word = __nv_atomic_load_n(words + at, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
    while (word >> 17 != window);
    return {word};
  }
};
