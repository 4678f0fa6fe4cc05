// The kicks of driven neurons on a CPU, drawn 32 steps at a time in vector registers.
#pragma once

#include <vector>

#include "../../stepping/draws.h"
#include "../kernel/threads.h"
#include "neuron.h"

namespace engine {

class KickDraws {
 public:
  explicit KickDraws(int start) : drawn_steps_(start & ~3) {}

  // `number` is the trial's, and `tag` is the caller's.
  void add(Driven one, unsigned number, unsigned tag) { all_.push_back({one, number, tag, 0}); }

  // Calls f(tag, a bit for each turn with a kick). The windows must come in their order.
  template <class F> void each(const Job& job, Window now, F f) {
    // A step's kick comes in the next turn, and none in the first turn of a launch.
    const int from = max(now.first - 1, int(job.start)), skipped = from - (now.first - 1);
    for (; drawn_steps_ <= now.first + now.turns - 1; drawn_steps_ += 32) {
      for (Kicked& x : all_) {
        unsigned words[32];
        unsigned char kicked[32];
        draw_words(kick_counter(drawn_steps_ / 4, x.one.neuron(), x.number), job.seed, words);
        const unsigned odds = x.one.odds(), is_sure = x.one.odds() >> 32;
        for (int step = 0; step < 32; ++step) kicked[step] = (words[step] < odds) | is_sure;
        x.steps = x.steps >> 32 | Word(as_bits(kicked)) << 32;
      }
    }
    const int passed = from - (drawn_steps_ - 64);
    for (const Kicked& x : all_) f(x.tag, x.steps >> passed << skipped & (1u << now.turns) - 1);
  }

 private:
  struct Kicked {
    Driven one;
    unsigned number, tag;
    Word steps;  // a bit for each of the 64 before `drawn_steps_`
  };

  std::vector<Kicked> all_;
  int drawn_steps_;
};

}  // namespace engine
