// Advances trials of a circuit as job.h and neuron.h say. A group of `workers` blocks holds one
// trial at a time in shared memory, with a ring of integer sums by turn and line. After each window
// a block posts its spikes, reads those of its group, and follows only the synapses that end in its
// own cells. That saves the grid barrier, and all traffic in global memory but the spike queues
// and those synapses. Noise and kicks are drawn while the spikes are on their way.
//
// With SPECULATES, that time also takes all cells through the window as if they stayed calm and got
// no input. Those for which that fails are listed, and stepped again from where they began.
//
// With URGENT, a reader adds the synapses in its cut at once. Other threads follow the rest of
// them a window later, while the next spikes are on their way.
//
// Needs a cooperative launch of BLOCK threads, synapses and cuts from cuts.cuh, workers x page
// <= the readers, slots > longest, fewer than 2^16 windows for a group, and shared memory as
// broadcast.py counts it. SPECULATES needs slots = WINDOW and a model without noise.
#ifdef GENERATED

#include "cuts.cuh"
#include "spike_queue.cuh"

namespace engine {

// The first threads wait on the spike queues. The last ones draw and keep the log, and any between
// them speculate, or follow the synapses that could wait. The readers then draw the noise.
constexpr int kReaders = READERS;
constexpr int kHelpers = kSpeculates ? kBlock / 8 : kUrgent ? 2 * kWarp : kBlock;
constexpr int kFirstHelper = kBlock - kHelpers, kDrawers = kUrgent ? kReaders : kBlock;
constexpr int kEntries = ENTRIES;  // that a reader takes before they are followed
constexpr int kLoads = kSpeculates ? 1 : kUrgent > 3 ? 8 : 4;  // synapses in flight, of a thread
constexpr int kQueued = kEntries * kReaders;

struct Event {  // the synapses of one neuron's spikes that end in this block
  unsigned first, end, turns;
};

struct Events {  // some of the queue, and the place in the ring from which their synapses count
  int first;
  unsigned count;
  int origin;
};

struct alignas(16) Shared {
  unsigned fired, queued, listed, driven, overflowed, unused[3];
  Event queue[kUrgent ? 2 * kQueued : kQueued];  // windows take turns with its halves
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
    waiting_ = {};  // they were still in flight, so the next launch follows them
    for (int slot = 0; first <= job_.stop; first += kWindow) {
      const Window now(job_, first, kWindow);
      const bool speculates = kSpeculates && events < job_.busy_events && is_whole(now);
      SpikeQueue(job_, blockIdx.x, ++posted_).post(fired, [&](int at) { return cells_.spike(at); });
      if (thread_ >= kFirstHelper) {
        if (kKicks) draw_kicks(trial, now, driven, speculates);
        if (fired) log_and_prefetch(index, fired, first - kWindow);
      } else if (thread_ >= kReaders) {
        if (speculates) speculate(trial, first);
        if (kUrgent) follow_all<kFirstHelper - kReaders>(waiting_, thread_ - kReaders, false);
      }
      if (kDraws && thread_ < kDrawers) draw_noise(trial, now);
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
      const Cut* const cut = cuts_of(job_, spike.neuron) + own_block_;
      const auto add_again = [&](Local synapse) {
        const int place = slot * cells_.slot_pitch + synapse.offset();
        if (kSpeculates || place >= cells_.slot_pitch)
          atomicAdd(cells_.ring + place, synapse.weight());
      };
      for (int at = 1; at <= kUrgent; ++at) add_again({cut->words[at]});
      for (unsigned next = cut->first(), end = end_of(cut); next < end; ++next)
        add_again({job_.synapses[next]});
    }
    __syncthreads();
    return driven_.take();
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
      const unsigned neuron = neuron_of(cells_.spike(at).cell());
      prefetch(cuts_of(job_, neuron), cuts_of(job_, neuron + 1));
      prefetch(job_.synapses + __ldg(job_.starts + neuron),
               job_.synapses + __ldg(job_.starts + neuron + 1));
    }
  }

  void draw_noise(const Trial& trial, Window now) {
    const int quads = (owned_ + 3) / 4;
    const Segment* const table = job_.normals_fit ? cells_.normals : trial.stream(0, 0).table;
#pragma unroll 1
    for (int at = kDrawers - 1 - thread_; at < kDraws * kWindow * quads; at += kDrawers) {
      const int row = kDraws * kWindow > 1 ? at / quads : 0, quad = at - row * quads;
      const int four = quad * job_.workers + own_block_, step = now.first + row % kWindow;
      unsigned* const drawn = cells_.drawn + row * job_.room + 4 * quad;
      *reinterpret_cast<uint4*>(drawn) = draw_four(trial, table, four, step, row / kWindow);
      if (kCounts) count_four(trial, 4 * quad, step, drawn);
    }
  }

  // The rare long way stands once, since it is most of the kernel's code.
  void count_four(const Trial& trial, int first, int step, unsigned* words) {
    unsigned unsure = 0;
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      const float mean = first + at < owned_ ? _mean(cells_.now[first + at], trial.k) : 0;
      const int count = few_events(mean, words[at]);
      if (count < kFew) words[at] = count;
      else unsure |= 1 << at;
    }
#pragma unroll 1
    for (; unsure; unsure &= unsure - 1) {
      const int at = __ffs(unsure) - 1, cell = first + at;
      words[at] = count_of(cells_.now[cell], trial, neuron_of(cell), step, words[at]);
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
    Events events{kUrgent ? int(posted_ % 2) * kQueued : 0, 0, origin};
    unsigned all = 0;
    bool reads = sender_ < job_.workers;
    for (int at = thread_ & job_.page - 1;;) {
      bool presses = false;
#pragma unroll 1
      for (int entries = 0; reads && entries < kEntries; ++entries, at += job_.page) {
        const Spike spike = queue.await(at, reads);
        if (!spike.is_mute()) presses |= look_up(spike, events);
      }
      const bool hurries = __syncthreads_or(reads || presses);
      all += events.count = queued_.take();
      if (!hurries && (kUrgent || !events.count)) break;
      follow_all<kBlock>(events, thread_, lists);
      events.count = 0;
      if (!__syncthreads_or(reads)) break;
    }
    waiting_ = events;
    return all;
  }

  // Queues the synapses that are not in its cut, and returns whether some of those are urgent.
  bool look_up(Spike spike, const Events& events) {
    const int neuron = engine::neuron_of(job_, sender_, spike.cell());
    const Cut* const from = cuts_of(job_, neuron) + own_block_;
    const Cut cut = loaded(from);
    const Event event{cut.first(), end_of(from), spike.turns};
    if (kUrgent) add<kUrgent>(cut.words + 1, event.turns, events.origin);
    if (!kUrgent || event.first < event.end) shared_.queue[events.first + queued_.next()] = event;
    return kUrgent && cut.words[0] & kPressing;
  }

  // Each event gets the same power of two of threads, up to a warp, so all travel side by side.
  template <int kThreads> void follow_all(const Events& events, int rank, bool lists) {
    int spare = __clz(events.count - 1) - __clz(kThreads - 1);
    if (kThreads & kThreads - 1)
      spare = clip(spare, 0, 6), spare -= events.count << spare > kThreads;
    const int shift = held(clip(spare, 0, kSpeculates ? 4 : 5)), lanes = held(1 << shift);
#pragma unroll 1
    for (unsigned task = rank; task >> shift < events.count; task += kThreads)
      follow(shared_.queue[events.first + (task >> shift)], task & lanes - 1, lanes, events.origin,
             lists);
  }

  void follow(Event event, unsigned lane, unsigned lanes, int origin, bool lists) {
#pragma unroll 1
    for (unsigned next = event.first + lane; next < event.end; next += kLoads * lanes) {
      unsigned found[kLoads];
#pragma unroll
      for (unsigned load = 0, at = next; load < kLoads; ++load, at += lanes)
        found[load] = at < event.end ? __ldg(job_.synapses + at) : blank(thread_);
      const int cell = Local{found[0]}.offset() / kCellPitch;
      const bool lists_it = kSpeculates && lists && !atomicOr(cells_.marks + cell, kListed);
      add<kLoads>(found, event.turns, origin);
      if (lists_it) cells_.list[listed_.next()] = cell;
    }
  }

  // The additions of a turn do not wait for each other.
  template <int kCount> void add(const unsigned* words, unsigned turns, int origin) {
    if (kWindow == 1) turns = 1;
#pragma unroll 1
    do {
      const int turn = 31 - __clz(turns), row = origin + turn * cells_.slot_pitch;
#pragma unroll
      for (int at = 0; at < kCount; ++at) {
        const Local synapse{words[at]};
        const int place = row + synapse.offset();
        int* const sum = cells_.ring + (kSpeculates ? place : wrapped(place, cells_.ring_size));
        atomicAdd(sum, synapse.weight());
      }
      turns ^= 1u << turn;
    } while (turns);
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
  Events waiting_{};
};

}  // namespace engine

extern "C" __global__ void __launch_bounds__(BLOCK, 1) advance(const UNCOPIED engine::Job job) {
  engine::Block block(job);
#pragma unroll 1
  for (int trial = blockIdx.x / job.workers; trial < job.trials; trial += job.groups)
    block.run(trial);
}

#endif
