// The neurons that one block of broadcast.cu owns, which are its cells, and their shared memory.
#pragma once

#include "whole_window.cuh"

namespace engine {

constexpr bool kSpeculates = SPECULATES;

// The blocks take neurons in turn, so that a run of busy ones is shared by all. Four neurons that
// share a Philox call stay together.
constexpr unsigned kTogether = kDraws ? 4 : 1;

inline int block_of(const Job& job, unsigned neuron) { return neuron / kTogether % job.workers; }

inline int cell_of(const Job& job, unsigned neuron) {
  return neuron / kTogether / job.workers * kTogether + neuron % kTogether;
}

inline int neuron_of(const Job& job, unsigned block, unsigned cell) {
  return (cell / kTogether * job.workers + block) * kTogether + cell % kTogether;
}

inline int cells_of(const Job& job, int block) {
  const int round = kTogether * job.workers, left = job.neurons % round - block * kTogether;
  return job.neurons / round * kTogether + clip(left, 0, int(kTogether));
}

struct Local {  // a synapse within the block of its target
  unsigned word;

  int offset() const { return word & 0xFFFF; }  // in the ring, from the slot of the shortest delay
  int weight() const { return int(word) >> 16; }
};

struct Spike {  // one cell's spikes of one window
  static constexpr unsigned kMute = 1 << 14;

  unsigned label, turns;

  static Spike of(unsigned cell, unsigned turns, bool mute) { return {cell | mute * kMute, turns}; }

  int cell() const { return label & kMute - 1; }
  bool is_mute() const { return label & kMute; }
};

constexpr unsigned kListed = 1u << 31;

// The ring is [slot, cell, input], so that a warp reads adjacent sums. Where a few cells here and
// there are stepped again, it is [cell, slot, input].
constexpr unsigned kCellPitch = kSpeculates ? 4 * kQuads : kInputs;

struct SharedCells {
  // The bytes of a cell before each array, so that an address takes one multiplication.
  static constexpr int kNext = sizeof(Neuron), kDrawn = kNext + kSpeculates * sizeof(Neuron);
  static constexpr int kMarks = kDrawn + 4 * kDraws * kWindow;
  static constexpr int kDrivenAt = kMarks + 4 * (kKicks || kSpeculates);
  static constexpr int kTurns = kDrivenAt + 4 * kKicks, kLabels = kTurns + 4 * (kWindow > 1);
  static constexpr int kList = kLabels + 2, kRing = kList + 2 * kSpeculates;

  char* memory;
  int room, slots;  // the first is a multiple of 8
  int slot_pitch = kSpeculates ? kInputs : held(room * kInputs);
  int ring_size = kSpeculates ? room * kCellPitch : held(slots * slot_pitch);

  Neuron *now = at<Neuron>(0), *next = at<Neuron>(kNext);
  unsigned* const drawn = at<unsigned>(kDrawn);      // [draw, turn, cell]
  unsigned* const marks = at<unsigned>(kMarks);      // kListed, and the kicks
  unsigned* const driven = at<unsigned>(kDrivenAt);  // places in the job's conditions
  unsigned* const turns = at<unsigned>(kTurns);      // and labels, of the window's spikes
  unsigned short* const labels = at<unsigned short>(kLabels);
  unsigned short* const list = at<unsigned short>(kList);
  int* const ring = at<int>(kRing);
  Segment* const normals = reinterpret_cast<Segment*>(ring + ring_size);

  template <class T> T* at(int bytes) const { return reinterpret_cast<T*>(memory + room * bytes); }

  void clear() const {
    for (int at = threadIdx.x; at < ring_size; at += kBlock) ring[at] = 0;
    for (int at = threadIdx.x; (kKicks || kSpeculates) && at < room; at += kBlock) marks[at] = 0;
  }

  Spike spike(int at) const { return {labels[at], kWindow > 1 ? turns[at] : 1}; }

  void keep(int at, Spike spike) const {
    labels[at] = spike.label;
    if (kWindow > 1) turns[at] = spike.turns;
  }
};

}  // namespace engine
