// What workers do alike on a GPU and on a CPU. Needs the `Worker` of kernel.cu or kernel.cpp.
#pragma once

namespace engine {

// A channel as one worker of one trial sees it, at the present step.
struct Window {
  Entry *boxes, *held;
  int* counts;
  Wheel step;
  unsigned number;  // from a lap of the slots before the first, whose boxes are zeros

  Window(const Worker& w, const Channel& c, Entry* held, int* counts, long long steps)
      : boxes(c.boxes + w.trial * c.slots * c.slot_size),
        held(held),
        counts(counts),
        step(steps, c.window),
        number(steps / c.window + c.slots) {}

  void turn() { number += step.at_last(), step.turn(); }
  int& count(int ahead = 0) const { return counts[(number + ahead) % 4]; }
  Entry* list(const Channel& c) const { return held + number % 2 * c.capacity; }

  Entry* slot(const Channel& c, int age) const {
    return boxes + (unsigned long long)(number - age & c.slots - 1) * unsigned(c.slot_size);
  }
};

// What an entry says of its spikes: the cut of its first neuron, and the steps since they fired.
struct Spikes {
  int cut, age;
};

inline Spikes spikes_of(const Channel& c, const Route& r, Feed feed, int word, int windows) {
  const int step = c.window == 1 ? 0 : unsigned(word) / unsigned(c.words);
  return {feed.first_cut + 32 * (word - step * c.words) * r.stride,
          (windows + 1) * c.window - 1 - step};
}

constexpr int kBatched = 0x7FFFFFFE;  // the age, and the delay, of an event of an earlier run

// A source's edges onto one worker are in the order of their delays.
inline unsigned first_with(const int* delays, unsigned low, unsigned high, int delay) {
  while (low < high) {
    const unsigned middle = low + (high - low) / 2;
    if (delays[middle] < delay) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The row that is read now, less the age of a spike, to which an edge's place is added.
inline unsigned origin_of(const Ring& ring, const Wheel& slot, int age) {
  const int row = slot.at - (age - ring.lag);
  return (row < 0 ? row + ring.slots : row) * ring.width;
}

inline unsigned wrapped(unsigned cell, unsigned cells) {
  return cell < cells ? cell : cell - cells;
}

// Which targets take their arrivals. Unlike lambdas, these let all pathways share one function.
struct Always {
  bool operator()(int) const { return true; }
};

template <class Values> struct Where {
  Values values;

  explicit Where(Values values) : values(values) {}
  bool operator()(int own) const { return values[own] != 0; }
};

// An index that the model may change. One out of range is reported, and touches nothing foreign.
inline int within(long long index, int size, int* fault) {
  if (0 <= index && index < size) return int(index);
  *fault = 1;
  return 0;
}

// The next of a worker's given spikes.
struct Cursor {
  int at;

  Cursor(const Worker& w, const Train& train, long long step) : at(train.firsts[w.index]) {
    const long long now = train.period ? step % train.period : step;
    for (int high = train.firsts[w.index + 1]; at < high;) {
      const int middle = at + (high - at) / 2;
      if (train.steps[middle] < now) at = middle + 1;
      else high = middle;
    }
  }

  void emit(Worker& w, const Train& train, long long step, unsigned* flags, int words) {
    const long long now = train.period ? step % train.period : step;
    if (train.period && now == 0) at = train.firsts[w.index];
    w.spread(0, words, [&](int word) { flags[word] = 0; });
    if (at == train.firsts[w.index + 1] || train.steps[at] != now) return;
    w.sync();
    w.spread(at, train.ends[at], [&](int spike) {
      w.set_bits(flags + train.owns[spike] / 32, 1u << train.owns[spike] % 32);
    });
    at = train.ends[at];
  }
};

// Adds the time since the last call to `total`, for a profile.
inline void lap(Worker& w, long long& last, long long* total) {
  w.meet();
  const long long now = nanoseconds();
  if (w.leads()) *total += now - last;
  last = now;
}

}  // namespace engine
