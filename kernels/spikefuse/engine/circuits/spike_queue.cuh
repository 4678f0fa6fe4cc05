// The queue in which a block gives all others its spikes of one window. Each word holds a spike and
// the window's number, so a reader waits for that number, and nobody needs a fence or a barrier.
// Words are written in whole pages, at least one. A block has two queues, since it cannot get
// further than a window ahead of any other. They must start as zeros, and windows count from 1.
#pragma once

#include "shared_cells.cuh"

namespace engine {

// A word is window << 48 | another page follows << 47 | label << 32 | turns.
struct SpikeQueue {
  Word* const words;
  const unsigned window;
  const int page;  // a power of two, up to 16

  SpikeQueue(const Job& job, unsigned block, unsigned window)
      : words(job.logged + kScratch + (2 * block + window % 2) * job.queue_words),
        window(window),
        page(job.page) {}

  // Called by all threads of the block.
  template <class Spikes> void post(int count, Spikes spike_at) const {
#pragma unroll 1
    for (int at = threadIdx.x; (at & -page) < max(count, 1); at += kBlock) {
      const unsigned more = (at & -page) + page < count;
      const Spike spike = at < count ? spike_at(at) : Spike::of(0, 0, true);
      poke(words + unsigned(at), Word(window << 16 | more << 15 | spike.label) << 32 | spike.turns);
    }
  }

  Spike await(unsigned at, bool& more_follow) const {
    Word word;
    do word = peek(words + at);
    while (unsigned(word >> 48) != window);
    more_follow = word >> 47 & 1;
    return {unsigned(word >> 32) & 0x7FFF, unsigned(word)};
  }
};

}  // namespace engine
