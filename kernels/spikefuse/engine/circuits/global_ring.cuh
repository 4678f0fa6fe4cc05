// What scatter.cu keeps in global memory: its cells, and the sums and kicks that are on their way.
// Each cell clears what it takes.
#pragma once

#include "whole_window.cuh"

namespace engine {

// Without noise, most cells of a long window get nothing, and are quick to step. A mark for each
// four sums then spares them the ring, which is [window, cell, turn, input] and not [slot, line].
constexpr bool kMarked = kWindow > 1 && !kDraws;
// The cells of a thread. Four share a Philox call, and their loads overlap.
constexpr int kGroup = kMarked ? 1 : 4;

template <class T> struct alignas(16) Pack {
  T of[kGroup];
};

template <class T> Pack<T>& packed(T* values) { return *reinterpret_cast<Pack<T>*>(values); }

template <class F> auto pack(F f) -> Pack<decltype(f(0))> {
  if constexpr (kGroup > 1) return {{f(0), f(1), f(2), f(3)}};
  else return {{f(0)}};
}

struct Group {
  Neuron of[kGroup];
  int statuses[kGroup];  // as they were

  Group(Rows<char> rows, int cell) {
    each_variable([&](auto member, int offset) {
      const auto values = packed(rows.row(member, offset) + cell);
      for (int at = 0; at < kGroup; ++at) of[at].*member = values.of[at];
    });
    for (int at = 0; at < kGroup; ++at) statuses[at] = of[at].status;
  }

  void save(Rows<char> rows, int cell) const {
    bool changed = false;
    for (int at = 0; at < kGroup; ++at) changed |= statuses[at] != of[at].status;
    each_variable([&](auto member, int offset) {
      if (offset == kStatusOffset && !changed) return;
      packed(rows.row(member, offset) + cell) = pack([&](int at) { return of[at].*member; });
    });
  }

  Pack<Walk> walks(const Trial& trial, int neuron, int first) {
    return pack([&](int at) { return Walk{of[at], trial, neuron + at, first}; });
  }
};

struct Event {  // one cell's spikes of one window
  long long first_synapse;
  int synapses, trial, neuron;
  unsigned turns;
  int slot;  // of that window
};

constexpr unsigned kMostHubs = 64;  // events of one window that all blocks share

struct Ring {
  const Job& job;

  Event* hubs() const { return reinterpret_cast<Event*>(job.logged + kScratch); }
  long long cells() const { return job.cells + 15 & ~15; }
  unsigned* all_kicks() const { return reinterpret_cast<unsigned*>(hubs() + kMostHubs); }
  unsigned* marks() const { return all_kicks() + 2 * kKicks * cells(); }  // a byte for each

  int* sums() const {
    return reinterpret_cast<int*>(marks()) + kMarked * (job.slots / kWindow) * cells() / 4;
  }

  unsigned& kicks(int odd, int cell) const { return all_kicks()[odd * cells() + cell]; }

  void add(unsigned slot, int trial, unsigned line, int weight) const {
    if (!kMarked) return void(atomicAdd(row(slot) + (trial * job.pitch * kInputs + line), weight));
    const long long place = place_of(slot, trial * job.pitch + line / kInputs);
    const int within = slot % kWindow * kInputs + line % kInputs;
    atomicAdd(sums() + place * (4 * kQuads) + within, weight);
    atomicOr(marks() + (place >> 2), 1u << 8 * (place & 3) + within / 4);
  }

  int* row(int slot) const { return sums() + slot * cells() * kInputs; }

  Pack<Arrived> take_row(int slot, int cell) const {
    Pack<Arrived>& due = *reinterpret_cast<Pack<Arrived>*>(row(slot) + cell * kInputs);
    const Pack<Arrived> arrived = due;
    int any = 0;
    for (int at = 0; at < kGroup * kInputs; ++at) any |= arrived.of[at / kInputs].of[at % kInputs];
    if (any || kWindow > 1) due = {};  // a window's next row is not waited for
    return arrived;
  }

  long long place_of(unsigned slot, int cell) const { return slot / kWindow * cells() + cell; }

  unsigned char& mark(int slot, int cell) const {
    return reinterpret_cast<unsigned char*>(marks())[place_of(slot, cell)];
  }

  int4* quads(int slot, int cell) const {
    return reinterpret_cast<int4*>(sums()) + place_of(slot, cell) * kQuads;
  }

  Taken take(int slot, int cell, unsigned marked) const {
    if (marked) mark(slot, cell) = 0;
    return {quads(slot, cell), marked};
  }
};

}  // namespace engine
