// One neuron on its way through a window, on either device.
//
// A step has two halves: `update` and `threshold`, and after the synapses `receive` and `reset`.
// A turn is the second half of one step and the first half of the next. A spike of step s arrives
// in turn s + delay + 1, so a window may have one more turn than the shortest delay has steps.
// A launch has the turns from `start` to `stop`. Its first finishes no step, its last begins none.
#pragma once

#include "../kernel/noise.h"
#include "job.h"

namespace engine {

struct Constants;

struct Trial {
  const Job& job;
  const Constants& k;
  unsigned number;

  Stream stream(int which, int step) const {
    return {reinterpret_cast<const Segment*>(job.normals), job.seed, number, which, step};
  }
};

struct Place {  // what a model's code sees besides the neuron's variables
  const Trial& trial;
  int neuron, step;
  bool refractory;
};

struct Drawn {  // the first words of stream 0, as NoiseOf takes them
  const unsigned* words = nullptr;
  int pitch = 0;
  bool is_count = false;
};

}  // namespace engine

// From code.py: Constants, Neuron, each_variable, the model's functions, and what is known of them.
#include GENERATED

namespace engine {

// Neuron::status is the turns until it is awake << 4, with these. Only a CPU sets kKicked.
// GCC would not vectorise a test of the lowest bit.
constexpr int kSilenced = 1, kFired = 2, kDriven = 4, kKicked = 8, kFlags = kSilenced | kDriven;

constexpr int kMostTurns = 31;  // of a window

inline bool is_eventful(int status) { return status & ~kFlags; }

struct Arrived {
  int of[kInputs] = {};
};

struct Walk {
  Neuron& n;
  const Trial& trial;
  int neuron, first;  // the step that the window's first turn begins
  int rest = n.status >> 4, pause = n.status & kDriven ? 0 : int(trial.job.pause);
  bool fired = n.status & kFired, refractory = rest > 0;  // in the step that has begun
  unsigned spikes = 0;                                    // a bit for each turn

  // A reset often overwrites all that was received, and only so can the compiler see that.
  void finish_step(int turn, Arrived arrived, bool kicked) {
    const Place at{trial, neuron, first + turn - 1, refractory};
    const Place at_spike{trial, neuron, first + turn - 1, pause > 0};
    const Neuron before = n;
    _receive(n, at, arrived.of, kicked);
    if (fired) n = before, _receive(n, at_spike, arrived.of, kicked), _reset(n, at_spike);
    fired = false;
  }

  void begin_step(int turn, Drawn drawn) {
    const Place at{trial, neuron, first + turn, refractory = turn + 1 < rest};
    _update(n, at, drawn);
    fired = _threshold(n, at, drawn) & !refractory;
    if (fired) spikes |= 1u << turn, rest = turn + 1 + pause;
  }

  void end(int begun) {
    n.status = max(rest - begun, 0) << 4 | n.status & kFlags | (fired ? kFired : 0);
  }
};

// Most neurons neither fire, rest nor get a kick in a window, and these two halves assume so.
inline void finish_calmly(Neuron& n, const Trial& trial, int neuron, int step, Arrived arrived) {
  _receive(n, {trial, neuron, step, false}, arrived.of, false);
}

// Returns whether that was wrong.
inline bool begin_calmly(Neuron& n, const Trial& trial, int neuron, int step, Drawn drawn) {
  const Place at{trial, neuron, step, false};
  _update(n, at, drawn);
  return _threshold(n, at, drawn);
}

struct Window {
  int first, turns, begun;
  bool is_first;  // of the launch

  Window(const Job& job, int first, int length)
      : first(first),
        turns(min(length, job.stop + 1 - first)),
        begun(min(length, job.stop - first)),
        is_first(first == job.start) {}

  bool finishes(int turn) const { return turn < turns && (turn || !is_first); }

  // The kicks of a window come from up to nine Philox calls. This is one, with a bit for each turn.
  int kick_calls() const { return ((first + 3) % 4 + turns + 3) / 4; }

  unsigned kicks(const Job& job, unsigned number, Driven driven, int call) const {
    const unsigned four =
        four_kicks((first + 3) / 4 - 1 + call, driven.neuron(), number, job.seed, driven.odds());
    const unsigned in_turns = Word(four) << 4 * call >> (first + 3) % 4;
    return in_turns & (1u << turns) - 1;
  }
};

inline unsigned kept_draw(const Segment* table, unsigned word) {
  return kNormals ? same_bits<unsigned>(normal(table, word)) : word;
}

// With kCounts, what the model's Poisson draw gives from its first word.
inline int count_of(const Neuron& n, const Trial& trial, int neuron, int step, unsigned word) {
  return NoiseOf<1>{trial.stream(0, step), neuron, &word}.poisson(_mean(n, trial.k));
}

inline const Constants& constants_of(const Job& job, int trial) {
  return *reinterpret_cast<const Constants*>(job.constants + trial * job.constants_pitch);
}

inline const Condition& condition_of(const Job& job, int trial) {
  return reinterpret_cast<const Condition*>(job.conditions)[trial];
}

struct Listed {  // an entry of a condition's lists
  int flag, neuron;

  Listed(const Job& job, const Condition& condition, long long at)
      : flag(at < condition.silenced ? kDriven : kSilenced),
        neuron(flag == kDriven ? Driven{job.conditions[at]}.neuron() : job.conditions[at]) {}
};

// In an ascending list.
template <class T> const T* first_from(const T* from, const T* to, long long value) {
  while (from < to) {
    const T* const middle = from + (to - from) / 2;
    if (*middle < value) from = middle + 1;
    else to = middle;
  }
  return from;
}

struct InFlight {
  int trial, neuron, step;

  InFlight(const Job& job, int at) : neuron(int(job.in_flight[at])) {
    const int high = job.in_flight[at] >> 32;
    trial = high / (job.longest + 1), step = job.start - job.longest + high % (job.longest + 1);
  }

  bool is_silenced(const Job& job) const {
    const Condition& condition = condition_of(job, trial);
    const long long* const end = job.conditions + condition.end;
    const long long* const found = first_from(job.conditions + condition.silenced, end, neuron);
    return found < end && *found == neuron;
  }
};

// Writes an entry for each bit of `turns` from `at` on, or returns false if there is no room.
inline bool write_log(const Job& job, Word at, int trial, int neuron, int first, unsigned turns) {
  const int origin = first + trial * (job.stop - job.start);
  for (; turns && at < job.capacity; turns &= turns - 1)
#ifdef __CUDACC__
    job.log[at++] = (long long)(origin + __ffs(turns) - 1) << 32 | neuron;
#else
    job.log[at++] = (long long)(origin + __builtin_ctz(turns)) << 32 | neuron;
#endif
  return !turns;
}

// Rows of state.
template <class Byte> struct Rows {
  Byte* bytes;
  long long cells, first = 0;

  Rows from(int cell) const { return {bytes, cells, first + cell}; }

  template <class T> T* row(T Neuron::*, int offset) const {
    return (T*)(bytes + offset * cells) + first;
  }

  Neuron get(long long cell) const {
    Neuron n;
    each_variable([&](auto member, int offset) { n.*member = row(member, offset)[cell]; });
    return n;
  }

  void put(long long cell, const Neuron& n, bool with_status = true) const {
    each_variable([&](auto member, int offset) {
      if (with_status || offset != kStatusOffset) row(member, offset)[cell] = n.*member;
    });
  }
};

// Without its flags, which follow from the condition.
inline Neuron as_before(const Job& job, int trial, int neuron) {
  Neuron n = Rows<const char>{job.before, job.before_cells}.get(trial * job.before_pitch + neuron);
  n.status &= ~kFlags;
  return n;
}

inline Rows<char> after(const Job& job) { return {job.after, job.cells}; }

// Of a place before twice the size.
inline int wrapped(unsigned place, unsigned size) { return min(place, place - size); }

struct Synapse {
  int line, delay;

  Synapse(const Job& job, unsigned word)
      : line(word >> job.delay_bits), delay((word & (1 << job.delay_bits) - 1) + job.delay_base) {}
};

}  // namespace engine
