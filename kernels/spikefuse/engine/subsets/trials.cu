// Takes sets of a circuit's neurons through whole trials, as batch.h says. One block holds a piece,
// which is a few trials of a small set or one of a large set. Spikes never leave the block, so a
// window costs two block barriers, and nothing in global memory is read but the spikes' edges.
//
// Needs whole warps, and an arena as launches.py counts it for the largest piece of the launch: in
// shared memory for `advance`, and `arena_bytes` of `arenas` for each block of `advance_large`.
#ifdef GENERATED

#include "../circuits/whole_window.cuh"
#include "batch.h"

namespace engine {

struct alignas(8) Cell {
  Neuron n;
  Response response;
  unsigned spikes, kicks;
  unsigned first_edge, edges;
};

struct alignas(8) Event {
  unsigned cell, turns;
};

struct Counts {
  unsigned fired, driven;
};

class Block {
 public:
  Block(const Batch& batch, Piece piece, char* arena, Counts& counts)
      : batch_(batch),
        job_(batch.job),
        piece_(batch, piece),
        size_(piece_.size),
        depth_(job_.longest / kWindow + 1),
        quads_(reinterpret_cast<int4*>(arena)),
        cells_(reinterpret_cast<Cell*>(quads_ + depth_ * size_ * kQuads)),
        events_(reinterpret_cast<Event*>(cells_ + size_)),
        driven_(reinterpret_cast<unsigned*>(events_ + size_)),
        counts_(counts) {}

  void run() {
    const Constants k = constants_of(job_, 0);
    const Trial trial{job_, k, 0};
    const unsigned driven = load();
    Counter fired{&counts_.fired};
    unsigned events = 0;
    for (int first = 0, slot = 0; first <= job_.stop; first += kWindow) {
      const Window now(job_, first, kWindow);
      deliver(events, slot);
      draw_kicks(now, driven);
      __syncthreads();
#pragma unroll 1
      for (unsigned cell = thread_; cell < size_; cell += blockDim.x)
        if (const unsigned turns = step(trial, now, cell, slot); turns && cells_[cell].edges)
          events_[fired.next()] = {cell, turns};
      __syncthreads();
      events = fired.take();
      slot = slot + 1 < depth_ ? slot + 1 : 0;
    }
    for (unsigned cell = thread_; cell < size_; cell += blockDim.x)
      piece_.result(cell) = {cells_[cell].spikes, cells_[cell].response.highest()};
  }

 private:
  // Returns how many of the cells get kicks.
  unsigned load() {
    __syncthreads();
    if (thread_ == 0) counts_ = {};
    __syncthreads();
    for (unsigned at = thread_; at < depth_ * size_ * kQuads; at += blockDim.x) quads_[at] = int4{};
    for (unsigned cell = thread_; cell < size_; cell += blockDim.x) {
      const long long own = piece_.member(cell);
      const unsigned first_edge = batch_.places[own], edges = batch_.tallies[own].edges;
      cells_[cell] = {piece_.at_rest(cell), {}, 0, 0, first_edge, edges};
      if (piece_.driven(cell).odds()) driven_[atomicAdd(&counts_.driven, 1u)] = cell;
    }
    __syncthreads();
    return counts_.driven;
  }

  // The last window's spikes. Each gets the same power of two of threads, up to a warp.
  void deliver(unsigned events, int slot) {
    const int shift = clip(__clz(events - 1) - __clz(blockDim.x - 1), 0, 5);
#pragma unroll 1
    for (unsigned task = thread_; task >> shift < events; task += blockDim.x) {
      const Event event = events_[task >> shift];
      const Edge* const edges = batch_.edges + cells_[event.cell].first_edge;
      const unsigned count = cells_[event.cell].edges, run = event.cell % piece_.runs;
#pragma unroll 1
      for (unsigned at = task & (1 << shift) - 1; at < count; at += 1 << shift) {
        const Edge edge = edges[at];
        const Synapse synapse(job_, edge.synapse);
#pragma unroll 1
        for (unsigned turns = event.turns; turns; turns &= turns - 1) {
          const unsigned ahead = __ffs(turns) + synapse.delay - kWindow;
          const unsigned row = wrapped(slot + ahead / kWindow, depth_);
          int4* const quads = quads_ + (row * size_ + synapse.line * piece_.runs + run) * kQuads;
          atomicAdd(reinterpret_cast<int*>(quads) + ahead % kWindow, edge.weight);
        }
      }
    }
  }

  // A thread makes one Philox call at a time. They begin at the end that has no spikes to follow.
  void draw_kicks(Window now, unsigned driven) {
#pragma unroll 1
    for (unsigned at = blockDim.x - 1 - thread_; at < driven * now.kick_calls(); at += blockDim.x) {
      const unsigned cell = driven_[at % driven], number = piece_.number(cell);
      if (const unsigned kicks = now.kicks(job_, number, piece_.driven(cell), at / driven))
        atomicOr(&cells_[cell].kicks, kicks);
    }
  }

  unsigned step(const Trial& trial, Window now, unsigned index, int slot) {
    Cell& cell = cells_[index];
    Neuron n = cell.n;
    const Taken due(quads_ + (slot * size_ + index) * kQuads, ~0u);
    const unsigned turns = walk(n, trial, 0, now, cell.kicks, due, [](int) { return Drawn(); });
    cell.n = n, cell.kicks = 0;
    if (const unsigned spikes = cell.spikes + __popc(turns)) {
      Response response = cell.response;
      response.decay(fast_, slow_, carried_);
      for (unsigned left = turns; left; left &= left - 1) response.add(batch_, __ffs(left) - 1);
      cell.response = response, cell.spikes = spikes;
    }
    if (turns && job_.capacity)
      record(job_, piece_.run(index), piece_.neuron(index), now.first, turns);
    return turns;
  }

  const Batch& batch_;
  const Job& job_;
  const Cells piece_;
  const unsigned size_, depth_, thread_ = threadIdx.x;
  const float fast_ = batch_.fast, slow_ = batch_.slow, carried_ = batch_.carried;
  int4* const quads_;  // the sums of `depth_` windows
  Cell* const cells_;
  Event* const events_;
  unsigned* const driven_;
  Counts& counts_;
};

}  // namespace engine

using engine::Batch;

// A block for each piece.
extern "C" __global__ void __launch_bounds__(BLOCK) advance(const UNCOPIED Batch batch) {
  __shared__ engine::Counts counts;
  char* const arena = reinterpret_cast<char*>(dynamic_shared);
  engine::Block(batch, batch.pieces[blockIdx.x], arena, counts).run();
}

extern "C" __global__ void __launch_bounds__(BLOCK) advance_large(const UNCOPIED Batch batch) {
  __shared__ engine::Counts counts;
  char* const arena = batch.arenas + blockIdx.x * (long long)batch.arena_bytes;
#pragma unroll 1
  for (int piece = blockIdx.x; piece < batch.piece_count; piece += gridDim.x)
    engine::Block(batch, batch.pieces[piece], arena, counts).run();
}

// A warp for each member.
extern "C" __global__ void wire_sets(const UNCOPIED Batch batch) {
  const int member = blockIdx.x * (blockDim.x / engine::kWarp) + threadIdx.x / engine::kWarp;
  if (member < batch.member_count)
    engine::wire(batch, member, {int(threadIdx.x % engine::kWarp), engine::kWarp});
}

// The grid is proofs by ranges of neurons.
extern "C" __global__ void __launch_bounds__(BLOCK) bound_sets(const UNCOPIED Batch batch) {
  __shared__ unsigned sums[engine::kRange];
  const engine::Team block{int(threadIdx.x), int(blockDim.x)};
  engine::bound(batch, batch.proofs[blockIdx.x], blockIdx.y * engine::kRange, sums, block);
}

// A thread for each member.
extern "C" __global__ void tally_sets(const UNCOPIED Batch batch) {
  const int member = blockIdx.x * blockDim.x + threadIdx.x;
  if (member < batch.member_count) engine::tally(batch, member);
}

#endif
