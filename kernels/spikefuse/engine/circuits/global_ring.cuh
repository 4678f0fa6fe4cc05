// What scatter.cu keeps in global memory: its cells, and the sums and kicks that are on their way.
// Each cell clears what it takes.
#pragma once

#include "whole_window.cuh"

namespace engine {

constexpr int kGroup = kDraws ? 4 : 1;  // the cells of a thread, which share a Philox call

// Without noise, most cells of a long window get nothing, and are quick to step. A mark for each
// four sums then spares them the ring, which is [window, cell, turn, input] and not [slot, line].
constexpr bool kMarked = kWindow > 1 && !kDraws;

template <class T> struct alignas(kGroup > 1 ? 16 : alignof(T)) Pack {
  T of[kGroup];
};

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
      auto& to = packed(rows.row(member, offset) + cell);
      auto values = decltype(blank(to))();
      for (int at = 0; at < kGroup; ++at) values.of[at] = of[at].*member;
      to = values;
    });
  }

  Pack<Walk> walks(const Trial& trial, int neuron, int first) {
    const auto walk = [&](int at) { return Walk{of[at % kGroup], trial, neuron + at, first}; };
    return walks_of<Pack<Walk>>(walk);
  }

  template <class All, class F> static All walks_of(F walk) {
    if constexpr (kGroup > 1) return All{{walk(0), walk(1), walk(2), walk(3)}};
    else return All{{walk(0)}};
  }

  template <class T> static Pack<T>& packed(T* values) { return *(Pack<T>*)values; }
  template <class T> static T blank(T);
};

struct Ring {
  const Job& job;

  long long cells() const { return job.cells + 3 & ~3; }
  unsigned* all_kicks() const { return reinterpret_cast<unsigned*>(job.logged + kScratch); }
  unsigned* marks() const { return all_kicks() + 2 * kKicks * cells(); }

  int* sums() const {
    return reinterpret_cast<int*>(marks()) + kMarked * (job.slots / kWindow) * cells();
  }

  unsigned& kicks(int odd, int cell) const { return all_kicks()[odd * cells() + cell]; }

  void add(unsigned slot, int trial, unsigned line, int weight) const {
    if (!kMarked) return void(atomicAdd(row(slot) + (trial * job.pitch * kInputs + line), weight));
    const long long place = slot / kWindow * cells() + (trial * job.pitch + line / kInputs);
    const int within = slot % kWindow * kInputs + line % kInputs;
    atomicAdd(sums() + place * (4 * kQuads) + within, weight);
    atomicOr(marks() + place, 1u << within / 4);
  }

  int* row(int slot) const { return sums() + slot * cells() * kInputs; }

  Pack<Arrived> take_row(int slot, int cell) const {
    Pack<Arrived>& due = *reinterpret_cast<Pack<Arrived>*>(row(slot) + cell * kInputs);
    const Pack<Arrived> arrived = due;
    due = {};
    return arrived;
  }

  Taken take(unsigned slot, int cell) const {
    const long long place = slot / kWindow * cells() + cell;
    const unsigned marked = marks()[place];
    if (marked) marks()[place] = 0;
    return {reinterpret_cast<int4*>(sums()) + place * kQuads, marked};
  }
};

}  // namespace engine
