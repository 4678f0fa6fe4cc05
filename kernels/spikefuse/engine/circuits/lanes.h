// Takes a group of neurons through a window on a CPU. Most stay calm. So all go through it in
// vector registers as if they did. The few for which that was wrong are gathered into groups of
// their own, and stepped again with the whole model.
#pragma once

#include <utility>

#include "../../stepping/draws.h"
#include "../kernel/threads.h"
#include "neuron.h"

namespace engine {

constexpr int kLanes = 64;
constexpr int kPart = kLanes / 2;  // lanes this far apart share a flag, which saves registers
constexpr unsigned kLines = kLanes * kInputs;  // of a group

struct Lanes {
  alignas(64) char state[kLanes * sizeof(Neuron)];

  Rows<char> rows() { return {state, kLanes}; }
};

// In whole vectors. A compiler's own copy has narrower ones, for which a later load must wait.
inline void copy_variables(Rows<char> to, Rows<char> from) {
  each_variable([&](auto member, int offset) {
    using Value = std::remove_pointer_t<decltype(to.row(member, offset))>;
    typedef Value Vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__), aligned(4)));
    if (offset == kStatusOffset) return;
#pragma GCC unroll 32
    for (size_t at = 0; at < kLanes * sizeof(Value) / sizeof(Vector); ++at)
      ((Vector*)to.row(member, offset))[at] = ((Vector*)from.row(member, offset))[at];
  });
}

inline Arrived arrived(const int* sums, int lane) {
  Arrived found;
  for (int input = 0; input < kInputs; ++input)
    found.of[input] = sums[lane * kInputs + input];
  return found;
}

struct GroupNoise {
  alignas(64) unsigned words[kDraws ? kMostTurns : 1][kDraws ? kDraws : 1][kLanes];

  void draw(const Trial& trial, Window now, int first) {
    for (int turn = 0; kDraws && turn < now.begun; ++turn) {
      const Stream stream = trial.stream(0, now.first + turn);
      for (int draw = 0; draw < kDraws; ++draw) {
        unsigned drawn[kLanes];
        for (int lane = 0; lane < kLanes; lane += 4 * kGroupsAtOnce)
          draw_words(stream.counter(first + lane, draw), stream.key, drawn + lane);
#pragma GCC ivdep
        for (int lane = 0; lane < kLanes; ++lane)
          words[turn][draw][lane] = kept_draw(stream.table, drawn[lane]);
      }
    }
  }

  // With kCounts, after `draw`. `state` has `size` neurons.
  __attribute__((flatten, noinline)) void count(const Trial& trial, Window now, int first,
                                                Rows<char> state, int size) {
    alignas(64) float means[kLanes] = {};
    for (int lane = 0; lane < size; ++lane) means[lane] = _mean(state.get(lane), trial.k);
    for (int turn = 0; turn < now.begun; ++turn) {
      unsigned* const row = words[turn][0];
      alignas(64) int counts[kLanes];
      int most = 0;
      for (int lane = 0; lane < kLanes; ++lane)
        most = max(most, counts[lane] = few_events(means[lane], row[lane]));
      for (int lane = 0, step = now.first + turn; most == kFew && lane < size; ++lane)
        if (counts[lane] == kFew)
          counts[lane] = count_of(state.get(lane), trial, first + lane, step, row[lane]);
      std::copy_n(counts, kLanes, row);
    }
  }

  Drawn of(int turn, int lane) const {
    return {words[kDraws ? turn : 0][0] + lane, kLanes, kCounts};
  }
};

// Calls f(turn, whether it finishes a step, whether it begins one), the latter two as constants.
template <class F> void each_turn(Window now, F f) {
  if (now.is_first) f(0, false, true);
  for (int turn = now.is_first; turn < now.begun; ++turn) f(turn, true, true);
  if (now.begun < now.turns) f(now.begun, true, false);
}

// Returns a bit for each neuron that it has left as it was, since it may not have stayed calm.
// Compilers vectorise a loop only if all that it calls is inlined.
template <bool kReached, class Neurons, class Sums>
__attribute__((flatten, noinline)) Word step_calmly(const Trial& given, Window now,
                                                    const Rows<char>& rows, int size,
                                                    Neurons neuron_of, const Sums& given_sums,
                                                    const GroupNoise& noise) {
  if (!kMayGuess || size < kLanes) return ~Word(0) >> kLanes - size;
  // Copies, since a store to the state could change the originals for all that the compiler knows.
  const Rows<char> state{rows.bytes, rows.cells, rows.first};
  const Sums sums = given_sums;
  const Constants k = given.k;
  const Trial trial{given.job, k, given.number};
  Lanes lanes, result;  // the first is never indexed by a variable, so it can stay in registers
  copy_variables(lanes.rows(), state);
  // These are wrong anyway, and compilers set zeros with an instruction that is slow to start.
  const int* const statuses = state.row(&Neuron::status, kStatusOffset);
  alignas(64) int crossed[kPart];
  for (int at = 0; at < kPart; ++at) crossed[at] = statuses[at] & statuses[kPart + at] & ~kFlags;
  const auto take_turn = [&](int turn, bool finishes, bool begins) {
    const int* const due = sums(turn);
#pragma GCC unroll 4
    for (int part = 0; part < kLanes; part += kPart) {
#pragma GCC ivdep
      for (int at = 0; at < kPart; ++at) {
        const int lane = part + at, neuron = neuron_of(lane), step = now.first + turn;
        Neuron n = lanes.rows().get(lane);
        const Arrived got = kReached ? arrived(due, lane) : Arrived();
        if (finishes) finish_calmly(n, trial, neuron, step - 1, got);
        if (begins) crossed[at] |= -int(begin_calmly(n, trial, neuron, step, noise.of(turn, lane)));
        lanes.rows().put(lane, n);
      }
    }
  };
  each_turn(now, take_turn);

  int any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= statuses[lane] & ~kFlags;
  for (int at = 0; at < kPart; ++at) any |= crossed[at];
  if (!any) return copy_variables(state, lanes.rows()), 0;
  unsigned char wrong[kLanes];
  for (int part = 0; part < kLanes; part += kPart)
    for (int at = 0; at < kPart; ++at)
      wrong[part + at] = (crossed[at] | statuses[part + at] & ~kFlags) != 0;
  const Word bits = as_bits(wrong) | Word(as_bits(wrong + 32)) << 32;
  copy_variables(result.rows(), lanes.rows());
  for (Word left = bits; left; left &= left - 1)
    result.rows().put(__builtin_ctzll(left), state.get(__builtin_ctzll(left)));
  copy_variables(state, result.rows());
  return bits;
}

struct Gathered {  // neurons from anywhere
  Lanes lanes;
  int neurons[kLanes];
};

struct Eventful : Gathered {  // with copies of all that they get in a window
  alignas(64) int sums[kMostTurns][kLines];
  GroupNoise noise;
  unsigned kicks[kLanes], spikes[kLanes];  // a bit for each turn
  int count = 0;

  __attribute__((flatten, noinline)) void step(const Trial& given, Window now) {
    const Job job = given.job;
    const Constants k = given.k;
    const Trial trial{job, k, given.number};
    const int size = count;
    // In place, a value that seldom changes would get a masked store, which some cores crawl on.
    Lanes other;
    Lanes *from = &lanes, *to = &other;
    const auto take_turn = [&](int turn, bool finishes, bool begins) {
      const int* const due = sums[turn];
      const unsigned bit = 1u << turn;
#pragma GCC ivdep
      for (int lane = 0; lane < size; ++lane) {
        Neuron n = from->rows().get(lane);
        Walk walk{n, trial, neurons[lane], now.first + turn};
        if (finishes) walk.finish_step(0, arrived(due, lane), (kicks[lane] & bit) == bit);
        if (begins) walk.begin_step(0, noise.of(turn, lane));
        walk.end(begins);
        to->rows().put(lane, n), spikes[lane] += (n.status & kFired) / kFired * bit;
      }
      std::swap(from, to);
    };
    std::fill_n(spikes, kLanes, 0);
    each_turn(now, take_turn);
    if (from != &lanes) lanes = other;
  }
};

}  // namespace engine
