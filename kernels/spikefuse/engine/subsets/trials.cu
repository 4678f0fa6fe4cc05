// Takes sets of a circuit's neurons through whole trials, as batch.h says. One block holds a piece,
// which is a few trials of a small set or one of a large set. Spikes never leave the block, so a
// window costs three block barriers, and nothing in global memory is read but the spikes' edges.
// All cells go through a window as if they stayed calm. The few for which that fails are listed,
// and stepped again side by side.
//
// Needs whole warps, and an arena as launches.py counts it for the largest piece of the launch: in
// shared memory for `advance`, and `arena_bytes` of `arenas` for each block of `advance_large`.
#ifdef GENERATED

#include "../circuits/whole_window.cuh"
#include "batch.h"

namespace engine {

constexpr int kLoads = 8;  // edges that a thread has in flight
// An event gets a power of two of threads. It is light if the fewer take all its edges at once.
constexpr int kLightShift = 3, kHeavyShift = 5;

struct alignas(8) Cell {
  Neuron n;
  unsigned kicks;
  Response response;
  unsigned spikes;
  unsigned first_edge, edges;
};

struct alignas(8) Event {
  unsigned cell, turns;
};

struct Counts {
  unsigned light, heavy, listed, driven;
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
        driven_(reinterpret_cast<unsigned short*>(events_ + size_)),
        list_(driven_ + size_),
        counts_(counts) {}

  void run() {
    const Constants k = constants_of(job_, 0);
    const Trial trial{job_, k, 0};
    const unsigned driven = load();
    unsigned light = 0, heavy = 0;
    for (int first = 0, slot = 0; first <= job_.stop; first += kWindow) {
      const Window now(job_, first, kWindow);
      // These three wait for memory, so they begin on different warps.
      const int shift = max(__clz(heavy - 1) - __clz(blockDim.x) - 2, kHeavyShift);
      deliver(events_ + size_ - heavy, heavy, shift, thread_, slot);
      deliver(events_, light, kLightShift, wrapped(thread_ + blockDim.x / 2, blockDim.x), slot);
      draw_kicks(now, driven);
      __syncthreads();
#pragma unroll 1
      for (unsigned cell = thread_; cell < size_; cell += blockDim.x)
        if (!step_calmly(trial, now, cell, slot)) list_[listed_.next()] = cell;
      __syncthreads();
#pragma unroll 1
      for (unsigned at = thread_, count = listed_.take(); at < count; at += blockDim.x)
        step(trial, now, list_[at], slot);
      __syncthreads();
      light = light_.take(), heavy = heavy_.take();
      slot = wrapped(slot + 1, depth_);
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
      cells_[cell] = {piece_.at_rest(cell), 0, {}, 0, first_edge, edges};
      if (piece_.driven(cell).odds()) driven_[atomicAdd(&counts_.driven, 1u)] = cell;
    }
    __syncthreads();
    return counts_.driven;
  }

  // The last window's spikes.
  void deliver(const Event* events, unsigned count, int shift, unsigned rank, int slot) {
    const int lanes = 1 << shift;
#pragma unroll 1
    for (unsigned task = rank; task >> shift < count; task += blockDim.x) {
      const Event event = events[task >> shift];
      const Edge* const edges = batch_.edges + cells_[event.cell].first_edge;
      const int end = cells_[event.cell].edges;
      int* const sums = reinterpret_cast<int*>(quads_ + event.cell % piece_.runs * kQuads);
#pragma unroll 1
      for (int next = task & lanes - 1; next < end; next += kLoads * lanes) {
        Edge found[kLoads];
#pragma unroll
        for (int load = 0; load < kLoads; ++load)
          if (next + load * lanes < end) found[load] = edges[next + load * lanes];
#pragma unroll 1
        for (unsigned turns = event.turns; turns; turns &= turns - 1) {
#pragma unroll
          for (int load = 0; load < kLoads; ++load) {
            if (next + load * lanes >= end) break;
            const Synapse synapse(job_, found[load].synapse);
            unsigned ahead = __ffs(turns) + synapse.delay - kWindow;
            if (depth_ > 1) {
              const unsigned row = wrapped(slot + ahead / kWindow, depth_);
              ahead = row * size_ * 4 * kQuads + ahead % kWindow;
            }
            atomicAdd(sums + (synapse.line * piece_.runs * 4 * kQuads + ahead), found[load].weight);
          }
        }
      }
    }
  }

  // A thread makes one Philox call at a time.
  void draw_kicks(Window now, unsigned driven) {
#pragma unroll 1
    for (unsigned at = blockDim.x - 1 - thread_; at < driven * now.kick_calls(); at += blockDim.x) {
      const unsigned cell = driven_[at % driven], number = piece_.number(cell);
      if (const unsigned kicks = now.kicks(job_, number, piece_.driven(cell), at / driven))
        atomicOr(&cells_[cell].kicks, kicks);
    }
  }

  // Returns whether it was calm. If not, only its response has changed.
  bool step_calmly(const Trial& trial, Window now, unsigned index, int slot) {
    Cell& cell = cells_[index];
    if (cell.spikes) cell.response.decay(fast_, slow_, carried_);
    Neuron n = cell.n;
    if (!kMayGuess || !is_whole(now) || cell.kicks || is_eventful(n.status)) return false;
    int4* const quads = quads_ + (slot * size_ + index) * kQuads;
    const Taken due(quads, ~0u, false);
    if (!stays_calm(n, trial, 0, now.first, due)) return false;
    cell.n = n;
#pragma unroll
    for (int at = 0; at < kQuads; ++at) {
      const int* const sums = due.sums + 4 * at;
      if (sums[0] | sums[1] | sums[2] | sums[3]) quads[at] = int4{};
    }
    return true;
  }

  void step(const Trial& trial, Window now, unsigned index, int slot) {
    Cell& cell = cells_[index];
    Neuron n = cell.n;
    const Taken due(quads_ + (slot * size_ + index) * kQuads, ~0u);
    const unsigned turns = walk(n, trial, 0, now, cell.kicks, due, [](int) { return Drawn(); });
    cell.n = n, cell.kicks = 0;
    if (!turns) return;
    if (cell.edges > kLoads << kLightShift) events_[size_ - 1 - heavy_.next()] = {index, turns};
    else if (cell.edges) events_[light_.next()] = {index, turns};
    cell.spikes += __popc(turns);
    for (unsigned left = turns; left; left &= left - 1) cell.response.add(batch_, __ffs(left) - 1);
    if (job_.capacity) record(job_, piece_.run(index), piece_.neuron(index), now.first, turns);
  }

  const Batch& batch_;
  const Job& job_;
  const Cells piece_;
  const unsigned size_, depth_, thread_ = threadIdx.x;
  const float fast_ = batch_.fast, slow_ = batch_.slow, carried_ = batch_.carried;
  int4* const quads_;  // the sums of `depth_` windows
  Cell* const cells_;
  Event* const events_;  // the light ones from its start, and the heavy ones from its end
  unsigned short *const driven_, *const list_;
  Counts& counts_;
  Counter light_{&counts_.light}, heavy_{&counts_.heavy}, listed_{&counts_.listed};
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

// The grid is sets by ranges of neurons, and for the next one pieces by ranges.
extern "C" __global__ void __launch_bounds__(BLOCK) bound_sets(const UNCOPIED Batch batch) {
  __shared__ unsigned sums[engine::kRange];
  engine::bound_set(batch, blockIdx.x, blockIdx.y, sums, {int(threadIdx.x), int(blockDim.x)});
}

extern "C" __global__ void __launch_bounds__(BLOCK) bound_pieces(const UNCOPIED Batch batch) {
  __shared__ unsigned sums[engine::kRange];
  engine::bound_piece(batch, blockIdx.x, blockIdx.y, sums, {int(threadIdx.x), int(blockDim.x)});
}

// A thread for each member.
extern "C" __global__ void tally_sets(const UNCOPIED Batch batch) {
  const int member = blockIdx.x * blockDim.x + threadIdx.x;
  if (member < batch.member_count) engine::tally(batch, member);
}

#endif
