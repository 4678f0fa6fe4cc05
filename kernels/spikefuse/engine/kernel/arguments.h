// What the host hands to a generated kernel. Python reads these layouts, so each field is a word.
//
// A trial is simulated by a group of workers: blocks on a GPU, threads on a CPU. An array of `size`
// values is cut into runs of `own`, one for each worker, and a synapse belongs to the worker that
// owns its target. So only spikes pass between workers, unless code reads another neuron's state.
#pragma once

#include "int.h"

namespace engine {

using Entry = unsigned long long;  // 32 neurons' spikes in the low half, and their word above

template <class T> struct Buffer {
  T* data;
  long long stride;  // between trials; 0 if they all use the same values
  Int size, own;
  Int shared;  // where a GPU's block keeps its run, in bytes of shared memory; -1 if it does not
};

struct Share {  // how all arrays of one size are cut
  Int size, own;
  Int once;          // a block has a thread for each of its values
  Int spills;        // some state lies in global memory
  Int first_thread;  // so that small populations lie on different warps
};

// Spikes on their way to other workers. Each worker holds those of `window` steps, then posts them
// to its box of that window. A box has its count in word 0, and its entries from `header` on.
struct Channel {
  Buffer<Entry> held;  // two lists of `capacity`, for windows in turn
  Buffer<int> counts;  // of the lists, for four windows in turn
  Entry* boxes;        // [trial, slot, worker, room]
  Int words, window, capacity, slots, slot_bits, slot_size, room, header, page;
  Int posts, keeps;  // whether some route reads the boxes, and whether one is local
  Int direct;        // each warp posts its word at once, empty or not, to a place of its own
};

struct Feed {  // a box with spikes for this worker; on a GPU, one thread's entry of it
  int offset, first_cut;
};

struct Edge {
  int element, own;  // the synapse, and its target within the worker's run
};

// From a spike to the edges that end in a worker's run: cuts[first_cut + neuron * stride] and on.
struct Route {
  const Feed* feeds;
  const int* first_feeds;
  const unsigned* cuts;
  const int* ages;    // in windows, falling
  const int* delays;  // of each edge, if there are several ages
  // Events that an earlier run left come first, in batches with one cut for each worker.
  const int* first_batches;  // by step
  Int batched_steps, batch_cuts;
  Int age_count, stride;
  Int readers, lane_bits;  // a GPU's threads for a box, and log2 of the fewest for a spike
  Int once;                // a block has a thread for each of its feeds and ages
  Int local;               // every spike comes from this worker, without delay
};

// Sums of arrivals as [slot, cell] for each worker. A cell is a count, or half of a wide sum.
struct Ring {
  Buffer<int> cells;
  const unsigned* places;    // of each edge: delay * width + cell
  const long long* amounts;  // of each edge, in its target's unit; odd if the edge is counted
  const unsigned* firsts;    // each source's first edge, if those are worth a prefetch
  Int slots, width, lag;
};

constexpr int kCounted = 0, kWeighted = 1, kMerged = 2;

struct Sum {            // one pathway's cells of a ring
  const double* units;  // of each target
  double weight;        // if it is the same for all synapses
  Int kind, first_cell;
};

template <class T> struct Scratch {  // one item for each edge
  T* items;
  const int* firsts;  // by worker
  long long stride;   // between groups
};

struct Term {
  double value;
  int own;
};

struct Train {  // given spikes, by worker and step
  const long long* steps;
  const int *owns, *ends, *firsts;  // `ends` leads to a worker's next step
  long long period;
};

struct Launch {
  long long* progress;  // [trial, 1 + clocks]: the position, and each clock's steps
  unsigned long long* barriers;
  const unsigned long long* ticks;  // bit c: clock c is due
  long long first_tick, end, number, nanoseconds;
  Int trials, groups, workers, interval;
};

constexpr int kBarrierWords = 32;  // of each group

struct Wheel {  // counts steps round
  int at, size;

  Wheel(long long steps, int size) : at(int(steps % size)), size(size) {}
  bool at_last() const { return at + 1 == size; }
  void turn() { at = at_last() ? 0 : at + 1; }
};

}  // namespace engine
