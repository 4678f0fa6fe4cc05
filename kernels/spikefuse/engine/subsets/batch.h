// What the host hands to the kernels that simulate sets of a circuit's neurons from rest, and what
// they share on both devices. Python reads the layout of Batch, so each field is a word.
//
// `wire` finds the synapses within each set. The trials then run on those alone. `bound` adds up
// the most that their spikes can have done to each neuron outside the set, and `tally` counts the
// spikes of the trials in which that was too little to make one fire.
//
// Needs one input, weights, no noise but kicks, neurons that are all alike, and at most 2^14
// members in a set. Without bits for delays, no pair of neurons may have two synapses.
#pragma once

#include "../circuits/neuron.h"

namespace engine {

static_assert(kInputs == 1 && !kDraws);

struct Set {
  long long first, size;      // of the members
  long long first_run, runs;  // a run is one trial of one set
  long long first_result;     // they lie as [run, member]
  long long pieces;
};

struct Piece {  // some runs of a set
  long long set, first_run, runs;
};

struct alignas(8) Result {  // of a member in a run
  unsigned spikes;
  float peak;
};

struct Tally {  // of a member
  Word spikes, squares, edges;
};

struct alignas(8) Edge {
  unsigned synapse;  // as in wiring.py, but its target is a place in the set
  int weight;
};

struct Batch {
  Job job;
  const Set* sets;
  const Piece* pieces;
  const long long* runs;     // set << 32 | the trial's number
  const long long* members;  // ascending: set << 32 | neuron
  const long long* roles;    // of each member: the odds of a kick << 3 | its flags
  const long long* places;   // of its first edge
  const float* responses;    // the input and the level at a window's end, of a spike by turn
  Edge* edges;
  Result* results;
  Tally* tallies;     // zero
  // Keys of neurons outside their sets, in any order: before this address those that came near
  // the threshold, and from it on those that may have fired.
  long long* found;
  Word* found_counts;  // zero; of each kind, and past `found_room`
  Word* unsure;       // zero; of each run, how many neurons outside its set may have fired
  char* doubts;       // zero; as [set, range], whether its pieces need bounds of their own
  char* arenas;       // see trials.cu
  double fast, slow, carried;  // see Response
  double gain;                 // from a weight times a peak to a share of kThreshold
  Int found_room, arena_bytes;
  Int set_count, piece_count, member_count, ranges;
};

// What one synapse of a member's spikes does to a neuron that never fires, up to a factor. It is
// followed from one window's end to the next.
struct Response {
  float input = 0, level = 0, peak = 0;

  // Through a window, as if that had no spike.
  void decay(float fast, float slow, float carried) {
    peak = max(peak, level);
    level = level * slow + input * carried, input *= fast;
  }

  void add(const Batch& batch, int turn) {
    input += batch.responses[2 * turn], level += batch.responses[2 * turn + 1];
  }

  float highest() const { return max(peak, level); }
};

#ifdef __CUDACC__
struct Team {  // the threads that share a task
  int rank, size;

  void meet() const { __syncthreads(); }
  template <class T> T add(T* to, T x) const { return atomicAdd(to, x); }
};

inline Word add_for_all(Word* to, Word x) { return atomicAdd(to, x); }
#else
struct Team {
  static constexpr int rank = 0, size = 1;

  void meet() const {}
  template <class T> T add(T* to, T x) const { return (*to += x) - x; }
};

inline Word add_for_all(Word* to, Word x) { return __atomic_fetch_add(to, x, __ATOMIC_RELAXED); }
#endif

struct Row {  // a neuron's synapses in the whole circuit
  const Job& job;
  const unsigned *begin, *end;

  Row(const Job& job, int neuron)
      : job(job),
        begin(job.synapses + job.starts[neuron]),
        end(job.synapses + job.starts[neuron + 1]) {}

  const unsigned* from(long long target) const {
    return first_from(begin, end, target << job.delay_bits);
  }

  // Past the end, it lies beyond every neuron.
  unsigned target(const unsigned* at) const { return at < end ? *at >> job.delay_bits : ~0u; }
  int weight(const unsigned* at) const { return job.weights[at - job.synapses]; }
};

// It walks the shorter of the two lists, and searches the other.
inline void wire(const Batch& batch, int member, Team team) {
  if (batch.roles[member] & kSilenced) return;
  const long long key = batch.members[member];
  const Set set = batch.sets[key >> 32];
  const long long *const first = batch.members + set.first, *const last = first + set.size;
  const Row row(batch.job, int(key));
  const int bits = batch.job.delay_bits;
  const auto keep = [&](const unsigned* at, unsigned place) {
    const long long to = batch.places[member] + team.add(&batch.tallies[member].edges, Word(1));
    batch.edges[to] = {place << bits | *at & (1 << bits) - 1, row.weight(at)};
  };
  if (row.end - row.begin <= set.size) {
    for (const unsigned* at = row.begin + team.rank; at < row.end; at += team.size) {
      const long long wanted = key >> 32 << 32 | row.target(at);
      const long long* const found = first_from(first, last, wanted);
      if (found < last && *found == wanted) keep(at, found - first);
    }
  } else {
    for (int place = team.rank; place < set.size; place += team.size) {
      const unsigned neuron = first[place];
      for (const unsigned* at = row.from(neuron); row.target(at) == neuron; ++at) keep(at, place);
    }
  }
}

struct Cells {  // of a piece. A cell is member * runs + run
  const Batch& batch;
  const Set set;
  const unsigned first_run, runs, size;

  Cells(const Batch& batch, Piece piece)
      : batch(batch),
        set(batch.sets[piece.set]),
        first_run(piece.first_run),
        runs(piece.runs),
        size(set.size * piece.runs) {}

  long long member(unsigned cell) const { return set.first + cell / runs; }
  int neuron(unsigned cell) const { return batch.members[member(cell)]; }
  unsigned run(unsigned cell) const { return first_run + cell % runs; }
  unsigned number(unsigned cell) const { return batch.runs[run(cell)]; }

  Driven driven(unsigned cell) const {
    return {(long long)neuron(cell) << 33 | batch.roles[member(cell)] >> 3};
  }

  Neuron at_rest(unsigned cell) const {
    Neuron n = as_before(batch.job, 0, 0);
    n.status |= batch.roles[member(cell)] & kFlags;
    return n;
  }

  Result& result(unsigned cell) const {
    return batch.results[set.first_result + (run(cell) - set.first_run) * set.size + cell / runs];
  }
};

// Sums are whole numbers, with each term rounded up. All members together stay below 2^32.
constexpr unsigned kThreshold = 1 << 17, kRange = 8192;
constexpr unsigned kNear = 0.85 * kThreshold;  // such a neuron joins early, to save a repeat

// Calls f(neuron, sum) for those of a range outside the set whose sum reaches `least`. Each of the
// range's kRange neurons has a word in `sums`.
template <class F>
void bound(const Batch& batch, Piece piece, int range, unsigned* sums, unsigned least, Team team,
           F f) {
  const Set set = batch.sets[piece.set];
  const Result* const results =
      batch.results + set.first_result + (piece.first_run - set.first_run) * set.size;
  const unsigned low = range * kRange, count = min(kRange, unsigned(batch.job.neurons) - low);
  for (unsigned at = team.rank; at < count; at += team.size) sums[at] = 0;
  team.meet();
  const long long end = set.first + set.size;
  for (long long member = set.first + team.rank; member < end; member += team.size) {
    float peak = 0;
    for (int run = 0; run < piece.runs; ++run)
      peak = max(peak, results[run * set.size + member - set.first].peak);
    const float each = peak * float(batch.gain);
    if (each == 0 || batch.roles[member] & kSilenced) continue;
    const Row row(batch.job, int(batch.members[member]));
    const unsigned* at = row.from(low);
    for (unsigned target = row.target(at), next; target - low < count; target = next) {
      float rise = 0;
      do rise += max(row.weight(at) * each, 0.0f);
      while ((next = row.target(++at)) == target);
      if (rise > 0) team.add(sums + (target - low), unsigned(min(rise, float(kThreshold))) + 1);
    }
  }
  team.meet();
  for (long long member = set.first + team.rank; member < end; member += team.size)
    if (const unsigned at = unsigned(batch.members[member]) - low; at < count) sums[at] = 0;
  team.meet();
  unsigned largest = 0;
  for (unsigned at = team.rank; at < count; at += team.size) largest = max(largest, sums[at]);
  for (unsigned at = team.rank; largest >= least && at < count; at += team.size)
    if (sums[at] >= least) f(low + at, sums[at]);
}

inline void report(const Batch& batch, Piece piece, unsigned neuron, bool may_fire) {
  for (int run = 0; may_fire && run < piece.runs; ++run)
    add_for_all(batch.unsure + piece.first_run + run, 1);
  if (const long long to = add_for_all(batch.found_counts + may_fire, 1); to < batch.found_room)
    batch.found[may_fire ? to : -1 - to] = piece.set << 32 | neuron;
}

// With each member's highest peak in any run, which usually clears all runs at once.
inline void bound_set(const Batch& batch, long long index, int range, unsigned* sums, Team team) {
  const Set set = batch.sets[index];
  const Piece all{index, set.first_run, set.runs};
  bound(batch, all, range, sums, kNear, team, [&](unsigned neuron, unsigned sum) {
    if (sum >= kThreshold && set.pieces > 1) batch.doubts[index * batch.ranges + range] = 1;
    report(batch, all, neuron, sum >= kThreshold && set.pieces == 1);
  });
}

inline void bound_piece(const Batch& batch, int index, int range, unsigned* sums, Team team) {
  const Piece piece = batch.pieces[index];
  if (batch.doubts[piece.set * batch.ranges + range])
    bound(batch, piece, range, sums, kThreshold, team,
          [&](unsigned neuron, unsigned) { report(batch, piece, neuron, true); });
}

inline void tally(const Batch& batch, int member) {
  const Set set = batch.sets[batch.members[member] >> 32];
  Word spikes = 0, squares = 0;
  for (int run = 0; run < set.runs; ++run) {
    const Word own = batch.results[set.first_result + run * set.size + member - set.first].spikes;
    if (!batch.unsure[set.first_run + run]) spikes += own, squares += own * own;
  }
  batch.tallies[member].spikes = spikes, batch.tallies[member].squares = squares;
}

}  // namespace engine
