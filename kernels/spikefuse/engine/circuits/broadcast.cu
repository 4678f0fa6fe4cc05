// Advances trials of a circuit as job.h and neuron.h say. A group of `workers` blocks holds one
// trial at a time in shared memory, with a ring of integer sums by turn and line. After each window
// a block posts its spikes, reads those of its group, and follows only the synapses that end in its
// own cells. That saves the grid barrier, and all traffic in global memory but the spike queues
// and those synapses. Noise and kicks are drawn while the spikes are on their way.
//
// With SPECULATES, that time also takes all cells through the window as if they stayed calm and got
// no input. Those for which that fails are listed, and stepped again from where they began.
//
// Needs a cooperative launch of BLOCK threads, synapses and cuts from `partition`, workers x page
// <= the readers, slots > longest, fewer than 2^16 windows for a group, and shared memory as
// broadcast.py counts it. SPECULATES needs slots = WINDOW and a model without noise.
#ifdef GENERATED

#include "shared_cells.cuh"
#include "spike_queue.cuh"

namespace engine {

// The first threads wait on the spike queues. The last ones draw and keep the log, and any between
// them speculate.
constexpr int kReaders = READERS, kHelpers = kSpeculates ? kBlock / 8 : kBlock;
constexpr int kFirstHelper = kBlock - kHelpers;
constexpr int kEntries = kWindow > 1 ? 3 : 1;  // that a reader takes before they are followed
constexpr int kLoads = kSpeculates ? 1 : 4;    // synapses that a thread has in flight

struct Event {  // the synapses of one neuron's spikes that end in this block
  unsigned first, end, turns;
};

struct alignas(16) Shared {
  unsigned fired, queued, listed, driven, overflowed, unused[3];
  Event queue[kEntries * kReaders];
};

class Block {
 public:
  explicit Block(const Job& job) : job_(job) {
    if (thread_ == 0) shared_.fired = shared_.queued = shared_.listed = shared_.driven = 0;
    if (thread_ == 0) shared_.overflowed = 0;
    if (kNormals && job.normals_fit)
      for (int at = thread_; at < kSegments; at += kBlock)
        cells_.normals[at] = reinterpret_cast<const Segment*>(job.normals)[at];
  }

  void run(int index) {
    const Constants k = constants_of(job_, index);
    const Trial trial{job_, k, unsigned(condition_of(job_, index).number)};
    const unsigned driven = load(index);
    unsigned fired = 0, events = 0;
    int first = job_.start;
    for (int slot = 0; first <= job_.stop; first += kWindow) {
      const Window now(job_, first, kWindow);
      const bool speculates = kSpeculates && events < job_.busy_events && is_whole(now);
      SpikeQueue(job_, blockIdx.x, ++posted_).post(fired, [&](int at) { return cells_.spike(at); });
      if (thread_ >= kFirstHelper) {
        if (kKicks) draw_kicks(trial, now, driven, speculates);
        if (fired) log_and_prefetch(index, fired, first - kWindow);
        if (kDraws) draw_noise(trial, now);
      } else if (speculates && thread_ >= kReaders) {
        speculate(trial, first);
      }
      events = receive(slot, speculates);
      step_cells(trial, now, slot, speculates);
      __syncthreads();
      fired = fired_.take();
      if (!kSpeculates) slot = wrapped(slot + kWindow, job_.slots);
    }
    if (thread_ >= kFirstHelper) log_and_prefetch(index, fired, first - kWindow);
#pragma unroll 1
    for (int cell = thread_; cell < owned_; cell += kBlock)
      after(job_).put(index * job_.pitch + neuron_of(cell), cells_.now[cell]);
  }

 private:
  int neuron_of(int cell) const { return engine::neuron_of(job_, own_block_, cell); }

  // Returns how many of the cells are driven.
  unsigned load(int index) {
    __syncthreads();
    cells_.clear();
#pragma unroll 1
    for (int cell = thread_; cell < owned_; cell += kBlock)
      cells_.now[cell] = as_before(job_, index, neuron_of(cell));
    __syncthreads();
    const Condition condition = condition_of(job_, index);
#pragma unroll 1
    for (int at = condition.driven + thread_; kKicks && at < condition.end; at += kBlock) {
      const Listed listed(job_, condition, at);
      if (block_of(job_, listed.neuron) != own_block_) continue;
      atomicOr(&cells_.now[cell_of(job_, listed.neuron)].status, listed.flag);
      if (listed.flag == kDriven) cells_.driven[driven_.next()] = at;
    }
#pragma unroll 1
    for (int at = thread_; at < job_.pending; at += kBlock) {
      const InFlight spike(job_, at);
      if (spike.trial != index || spike.is_silenced(job_)) continue;
      const int slot = spike.step + job_.shortest + 1 - job_.start;
      if (kSpeculates && slot < 1) continue;  // it arrived in the last launch
      const Event event = event_of(spike.neuron, 0);
      for (unsigned next = event.first; next < event.end; ++next) {
        const Local synapse{job_.synapses[next]};
        const int place = slot * cells_.slot_pitch + synapse.offset();
        if (kSpeculates || place >= cells_.slot_pitch)
          atomicAdd(cells_.ring + place, synapse.weight());
      }
    }
    __syncthreads();
    return driven_.take();
  }

  Event event_of(unsigned neuron, unsigned turns) const {
    const unsigned* const cut = job_.cuts + (neuron * (job_.workers + 1) + own_block_);
    return {__ldg(cut), __ldg(cut + 1), turns};
  }

  // Eight threads share a neuron.
  void draw_kicks(const Trial& trial, Window now, unsigned driven, bool lists) {
#pragma unroll 1
    for (unsigned at = kBlock - 1 - thread_; at < 8 * driven; at += kHelpers) {
      const Driven one{__ldg(job_.conditions + cells_.driven[at / 8])};
#pragma unroll 1
      for (int call = at % 8; call < now.kick_calls(); call += 8)
        if (const unsigned kicks = now.kicks(job_, trial.number, one, call))
          mark(cell_of(job_, one.neuron()), kicks, lists);
    }
  }

  void mark(int cell, unsigned kicks, bool lists) {
    if (!atomicOr(cells_.marks + cell, kListed | kicks) && lists)
      cells_.list[listed_.next()] = cell;
  }

  // Both wait for global memory, so they begin on different warps.
  void log_and_prefetch(int index, unsigned fired, int first) {
    const unsigned rank = kBlock - 1 - thread_ - 2 * kWarp;
#pragma unroll 1
    for (unsigned at = rank % kHelpers; at < fired; at += kHelpers) {
      const Spike spike = cells_.spike(at);
      if (!record(job_, index, neuron_of(spike.cell()), first, spike.turns))
        atomicOr(&shared_.overflowed, 1u);
    }
    // The other blocks will ask for a spike's synapses as soon as they have read it.
#pragma unroll 1
    for (unsigned at = (rank - kWarp) % kHelpers; at < fired; at += kHelpers) {
      const unsigned neuron = neuron_of(cells_.spike(at).cell()), width = job_.workers + 1;
      prefetch(job_.cuts + neuron * width, job_.cuts + (neuron + 1) * width);
      prefetch(job_.synapses + __ldg(job_.starts + neuron),
               job_.synapses + __ldg(job_.starts + neuron + 1));
    }
  }

  void draw_noise(const Trial& trial, Window now) {
    const int quads = (owned_ + 3) / 4;
    const Segment* const table = job_.normals_fit ? cells_.normals : trial.stream(0, 0).table;
#pragma unroll 1
    for (int at = kBlock - 1 - thread_; at < kDraws * kWindow * quads; at += kBlock) {
      const int row = kDraws * kWindow > 1 ? at / quads : 0, quad = at - row * quads;
      const int four = quad * job_.workers + own_block_, step = now.first + row % kWindow;
      uint4 drawn = draw_four(trial, table, four, step, row / kWindow);
      if constexpr (kCounts) {
        const auto count = [&](int cell, unsigned word) -> unsigned {
          if (4 * quad + cell >= owned_) return 0;
          return count_of(cells_.now[4 * quad + cell], trial, 4 * four + cell, step, word);
        };
        drawn = {count(0, drawn.x), count(1, drawn.y), count(2, drawn.z), count(3, drawn.w)};
      }
      *reinterpret_cast<uint4*>(cells_.drawn + row * job_.room + 4 * quad) = drawn;
    }
  }

  void speculate(const Trial& trial, int first) {
#pragma unroll 1
    for (int cell = thread_ - kReaders; cell < owned_; cell += kFirstHelper - kReaders) {
      Neuron n = cells_.now[cell];
      const bool calm = stays_calm(n, trial, neuron_of(cell), first, [](int) { return Arrived(); });
      cells_.next[cell] = n;
      if (!calm) mark(cell, 0, true);
    }
  }

  // The last window's spikes. Ends with a barrier, and returns how many neurons had some.
  unsigned receive(int slot, bool lists) {
    const SpikeQueue queue(job_, blockIdx.x - own_block_ + sender_, posted_);
    const int origin =
        kSpeculates ? 0 : held((slot + job_.shortest + 1 - kWindow) * cells_.slot_pitch);
    unsigned all = 0;
    bool reads = sender_ < job_.workers, any_reads = true;
    for (int at = thread_ & job_.page - 1; any_reads;) {
#pragma unroll 1
      for (int entries = 0; reads && entries < kEntries; ++entries, at += job_.page) {
        const Spike spike = queue.await(at, reads);
        if (spike.is_mute()) continue;
        const Event event = event_of(engine::neuron_of(job_, sender_, spike.cell()), spike.turns);
        shared_.queue[queued_.next()] = event;
      }
      any_reads = __syncthreads_or(reads);
      const unsigned events = queued_.take();
      if (!events && !any_reads) break;
      all += events;
      // Each event gets the same power of two of threads, up to a warp, so all travel side by side.
      const int spare = __clz(events - 1) - __clz(kBlock - 1);
      const int shift = held(clip(spare, 0, kSpeculates ? 4 : 5)), lanes = held(1 << shift);
#pragma unroll 1
      for (unsigned task = thread_; task >> shift < events; task += kBlock)
        follow(shared_.queue[task >> shift], task & lanes - 1, lanes, origin, lists);
      __syncthreads();
    }
    return all;
  }

  void follow(Event event, unsigned lane, unsigned lanes, int origin, bool lists) {
#pragma unroll 1
    for (unsigned next = event.first + lane; next < event.end; next += kLoads * lanes) {
      Local found[kLoads];
#pragma unroll
      for (int load = 0; load < kLoads; ++load)
        if (next + load * lanes < event.end)
          found[load] = {__ldg(job_.synapses + (next + load * lanes))};
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        if (next + load * lanes >= event.end) continue;
        const Local synapse = found[load];
        const int cell = synapse.offset() / kCellPitch;
        const bool lists_it = kSpeculates && lists && !atomicOr(cells_.marks + cell, kListed);
        unsigned turns = kWindow > 1 ? event.turns : 1;
#pragma unroll 1
        do {
          const int turn = 31 - __clz(turns);
          const int place = origin + turn * cells_.slot_pitch + synapse.offset();
          int* const sum = cells_.ring + (kSpeculates ? place : wrapped(place, cells_.ring_size));
          atomicAdd(sum, synapse.weight());
          turns ^= 1u << turn;
        } while (turns);
        if (lists_it) cells_.list[listed_.next()] = cell;
      }
    }
  }

  // The listed ones, or else all.
  void step_cells(const Trial& trial, Window now, int slot, bool speculated) {
    const unsigned count = speculated ? listed_.take() : owned_;
    // The host repeats a launch whose log has overflowed, so it may as well end soon.
    const bool is_overflowed = held(shared_.overflowed);
    Neuron* const from = cells_.now;
    if (speculated) cells_.now = cells_.next, cells_.next = from;
#pragma unroll 1
    for (unsigned at = thread_; at < count; at += kBlock) {
      const int cell = speculated ? cells_.list[at] : at;
      Neuron n = from[cell];
      const unsigned kicks = kKicks ? cells_.marks[cell] : 0;
      if (kKicks || kSpeculates) cells_.marks[cell] = 0;
      const unsigned turns = step_cell(n, trial, cell, now, slot, kicks);
      if (turns && !is_overflowed)
        cells_.keep(fired_.next(), Spike::of(cell, turns, n.status & kSilenced));
      cells_.now[cell] = n;
    }
  }

  unsigned step_cell(Neuron& n, const Trial& trial, int cell, Window now, int slot,
                     unsigned kicks) {
    const auto drawn = [&](int turn) {
      return Drawn{cells_.drawn + turn * job_.room + cell, kWindow * job_.room, kCounts};
    };
    int* const own = cells_.ring + cell * kCellPitch;
    if constexpr (kSpeculates) {
      const Taken due(reinterpret_cast<int4*>(own), ~0u);
      return walk(n, trial, neuron_of(cell), now, kicks, due, drawn);
    }
    const auto due = [&](int turn) -> Arrived& {
      const int row = turn ? wrapped(slot + turn, job_.slots) : slot;
      return *reinterpret_cast<Arrived*>(own + row * cells_.slot_pitch);
    };
    const unsigned turns = walk(n, trial, neuron_of(cell), now, kicks, due, drawn);
#pragma unroll kUnrolled
    for (int turn = 0; turn < kWindow; ++turn) due(turn) = {};
    return turns;
  }

  const Job& job_;
  char* const memory_ = held(reinterpret_cast<char*>(dynamic_shared));
  Shared& shared_ = *reinterpret_cast<Shared*>(memory_);
  SharedCells cells_{memory_ + sizeof(Shared), job_.room, job_.slots};
  const int thread_ = threadIdx.x, own_block_ = blockIdx.x % job_.workers;
  const int sender_ = thread_ / job_.page, owned_ = cells_of(job_, own_block_);
  Counter fired_{&shared_.fired}, queued_{&shared_.queued}, listed_{&shared_.listed},
      driven_{&shared_.driven};
  unsigned posted_ = 0;
};

}  // namespace engine

extern "C" __global__ void __launch_bounds__(BLOCK, 1) advance(const UNCOPIED engine::Job job) {
  engine::Block block(job);
#pragma unroll 1
  for (int trial = blockIdx.x / job.workers; trial < job.trials; trial += job.groups)
    block.run(trial);
}

// Sorts the synapses of the neurons from `first` on by the block of their target, into `sorted` and
// `cuts`. The job has only their synapses and weights. Needs a block for each neuron, with one
// thread more than a group has blocks.
extern "C" __global__ void partition(long long first, unsigned* cuts, unsigned* sorted,
                                     const UNCOPIED engine::Job job) {
  using namespace engine;
  __shared__ unsigned places[1024];
  const int neuron = first + blockIdx.x;
  const unsigned skipped = job.starts[first], begin = job.starts[neuron];
  const auto each = [&](auto f) {
    for (unsigned at = begin + threadIdx.x; at < job.starts[neuron + 1]; at += blockDim.x)
      f(Synapse(job, job.synapses[at - skipped]), job.weights ? job.weights[at - skipped] : 1);
  };
  places[threadIdx.x] = 0;
  __syncthreads();
  each([&](Synapse x, int) { atomicAdd(places + block_of(job, x.line / kInputs), 1u); });
  __syncthreads();
  unsigned cut = begin;
  for (unsigned block = 0; block < threadIdx.x; ++block) cut += places[block];
  __syncthreads();
  places[threadIdx.x] = cuts[neuron * blockDim.x + threadIdx.x] = cut;
  __syncthreads();
  each([&](Synapse x, int weight) {
    const int target = x.line / kInputs, row = (x.delay - job.shortest) * job.room;
    const int offset = row * kInputs + cell_of(job, target) * kCellPitch + x.line % kInputs;
    sorted[atomicAdd(places + block_of(job, target), 1u)] = unsigned(weight) << 16 | offset;
  });
}

#endif
