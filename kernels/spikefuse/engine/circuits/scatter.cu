// Advances any number of trials of a circuit side by side, as job.h and neuron.h say. A cell is
// trial * pitch + neuron. A thread takes its cells through a window in registers, its block adds
// their spikes to a ring of integer sums in global memory, whose order is free, and the grid meets
// once. Each spike is looked up once, so the time grows no faster than the network.
// With `stages`, a block keeps its events, and follows a stage of each in every window.
// With `hub_synapses`, all blocks share the events that have so many.
// Needs a cooperative launch of BLOCK threads, `slots` a multiple of WINDOW above WINDOW + longest,
// `pitch` a multiple of kGroup, and scratch as scatter.py counts it.
#ifdef GENERATED

#include "global_ring.cuh"
#include "stages.cuh"

namespace engine {

constexpr int kWarps = kBlock / kWarp;
constexpr int kLoads = 4, kChunk = kLoads * kWarp;  // a lane has that many synapses in flight

// The blocks take work in turn, warp by warp, so that a small or clustered load reaches them all.
inline unsigned interleaved(unsigned thread) {
  return (thread / kWarp * gridDim.x + blockIdx.x) * kWarp + thread % kWarp;
}

// Whether it holds for this thread or one that runs beside it, so that they take one branch.
inline bool in_warp(bool holds) {
#ifdef __CUDACC_RTC__
  return __any_sync(__activemask(), holds);
#else
  return holds;
#endif
}

class Block {
 public:
  Block(const Job& job, Event* queue, Segment* normals, unsigned* counts)
      : job_(job),
        queue_(queue),
        normals_(normals),
        queued_{counts},
        ended_{counts + 2},
        overflowed_(counts[1]) {
    if (threadIdx.x < 3) counts[threadIdx.x] = 0;
    for (int at = threadIdx.x; kNormals && at < kSegments; at += kBlock)
      normals[at] = reinterpret_cast<const Segment*>(job.normals)[at];
  }

  void run() {
    load();
    int index = min(first_cell_ / job_.pitch, job_.trials - 1);
    Constants k = constants_of(job_, index);
    Trial trial{job_, k, unsigned(condition_of(job_, index).number)};
    int slot = 0, odd = 0;
    for (int first = job_.start; first <= job_.stop; first += kWindow, odd ^= 1) {
      const auto turn_to = [&](unsigned cell) {
        if (cell - index * job_.pitch < job_.pitch) return;
        index = cell / job_.pitch;
        k = constants_of(job_, index), trial.number = condition_of(job_, index).number;
      };
      Noise noise;
      barrier_.meet([&] {
        if (!kDraws || first_cell_ >= job_.cells) return;
        turn_to(first_cell_);
        noise = noise_of(trial, first_cell_ - index * job_.pitch, first);
      });
      if (job_.hub_synapses) send_hubs();
      const Window now(job_, first, kWindow);
      is_overflowed_ = overflowed_;
      if (job_.stages) {
        const unsigned ended = ended_.take();
        oldest_ = wrapped(oldest_ + ended, kBlock), kept_ -= ended;
      }
      if (kKicks && first + kWindow <= job_.stop) draw_kicks(first + kWindow, odd ^ 1);
      const unsigned stride = gridDim.x * kBlock * kGroup;
      Ahead ahead = look_ahead(first_cell_, slot, mark_of(first_cell_, slot), stride);
#pragma unroll 1
      for (unsigned cell = first_cell_; cell < job_.cells; cell += stride) {
        turn_to(cell);
        if constexpr (kMarked) {
          const Ahead own = ahead;
          ahead = look_ahead(cell + stride, slot, own.next_marked, stride);
          step_marked(trial, index, cell, own, now, slot, odd);
        } else {
          step_group(trial, index, cell, now, slot, odd, noise);
        }
      }
      __syncthreads();
      const unsigned events = min(queued_.take(), kBlock - kept_);
      if (const unsigned at = kBlock - 1 - threadIdx.x; at < events) log(queued(kept_ + at), first);
      if (job_.stages) kept_ += events, send_stages(slot);
      else send_together(events);
      slot = slot + kWindow < job_.slots ? slot + kWindow : 0;
    }
  }

 private:
  // Calls f(trial, condition, place in its lists) on `lanes` threads each.
  template <class F> void each_listed(unsigned lanes, F f) const {
    const unsigned items = job_.trials * job_.most_listed;
#pragma unroll 1
    for (unsigned item = interleaved(kBlock - 1 - threadIdx.x) / lanes; item < items;
         item += gridDim.x * kBlock / lanes) {
      const int index = item / job_.most_listed;
      const Condition condition = condition_of(job_, index);
      f(index, condition, condition.driven + item % job_.most_listed);
    }
  }

  void load() {
    for (unsigned cell = blockIdx.x * kBlock + threadIdx.x; cell < job_.cells;
         cell += gridDim.x * kBlock)
      after(job_).put(cell, as_before(job_, cell / job_.pitch, cell % job_.pitch));
#pragma unroll 1
    for (int at = interleaved(threadIdx.x) / kWarp; at < job_.pending; at += gridDim.x * kWarps) {
      const InFlight spike(job_, at);
      const Event event = event_of(spike.trial, spike.neuron, 0, 0, spike.is_silenced(job_));
      for (int next = threadIdx.x % kWarp; next < event.synapses; next += kWarp) {
        const Synapse synapse(job_, job_.synapses[event.first_synapse + next]);
        if (const int slot = spike.step + synapse.delay + 1 - job_.start; slot > 0)
          ring_.add(slot, spike.trial, synapse.line, weight_of(event.first_synapse + next));
      }
    }
    if (!kKicks) return;
    draw_kicks(job_.start, 0);
    barrier_.meet([] {});
    int* const statuses = after(job_).row(&Neuron::status, kStatusOffset);
    each_listed(1, [&](int index, const Condition& condition, long long at) {
      if (at >= condition.end) return;
      const Listed listed(job_, condition, at);
      atomicOr(statuses + index * job_.pitch + listed.neuron, listed.flag);
    });
  }

  void draw_kicks(int first, int odd) const {
    const Window then(job_, first, kWindow);
    each_listed(8, [&](int index, const Condition& condition, long long at) {
      if (at >= condition.silenced) return;
      const Driven one{job_.conditions[at]};
#pragma unroll 1
      for (int call = threadIdx.x % 8; call < then.kick_calls(); call += 8)
        if (const unsigned kicks = then.kicks(job_, condition.number, one, call))
          atomicOr(&ring_.kicks(odd, index * job_.pitch + one.neuron()), kicks);
    });
  }

  unsigned take_kicks(const Neuron& n, int cell, int odd) const {
    if (!kKicks || !(n.status & kDriven)) return 0;
    const unsigned kicks = ring_.kicks(odd, cell);
    ring_.kicks(odd, cell) = 0;
    return kicks;
  }

  struct Ahead {  // loaded while the thread's last cell is stepped
    Neuron n;
    unsigned marked, next_marked;
  };

  unsigned mark_of(unsigned cell, int slot) const {
    return kMarked && cell < job_.cells ? ring_.mark(slot, cell) : 0;
  }

  Ahead look_ahead(unsigned cell, int slot, unsigned marked, unsigned stride) const {
    if (!kMarked || cell >= job_.cells) return {};
    const Ahead ahead{after(job_).get(cell), marked, mark_of(cell + stride, slot)};
    if (marked) prefetch(ring_.quads(slot, cell) + __ffs(marked) - 1);
    return ahead;
  }

  void step_marked(const Trial& trial, int index, int cell, Ahead given, Window now, int slot,
                   int odd) {
    const int neuron = cell - index * job_.pitch;
    Neuron n = given.n, calm = n;
    const Taken taken = ring_.take(slot, cell, given.marked);
    const unsigned kicks = take_kicks(n, cell, odd);
    if (kMayGuess && !kicks && is_whole(now)) {
      const auto nothing = [](int) { return Arrived(); };
      if (in_warp(taken.marked) ? stays_calm(calm, trial, neuron, now.first, taken)
                                : stays_calm(calm, trial, neuron, now.first, nothing))
        return after(job_).put(cell, calm, false);
    }
    const unsigned turns = walk(n, trial, neuron, now, kicks, taken, [](int) { return Drawn(); });
    after(job_).put(cell, n);
    if (turns) fire(index, neuron, turns, n.status, now.first, slot);
  }

  struct Noise {
    uint4 of[kDraws ? kDraws : 1];
  };

  Noise noise_of(const Trial& trial, int neuron, int step) const {
    Noise noise;
#pragma unroll
    for (int draw = 0; draw < kDraws; ++draw)
      noise.of[draw] = draw_four(trial, normals_, unsigned(neuron) / 4, step, draw);
    return noise;
  }

  // `noise` is that of the thread's first cells in the first turn.
  void step_group(const Trial& trial, int index, int cell, Window now, int slot, int odd,
                  Noise& noise) {
    const int neuron = cell - index * job_.pitch;
    Group group(after(job_), cell);
    unsigned kicks[kGroup];
    auto walks = group.walks(trial, neuron, now.first);
#pragma unroll
    for (int at = 0; at < kGroup; ++at) kicks[at] = take_kicks(group.of[at], cell + at, odd);
    Pack<Arrived> next = ring_.take_row(slot, cell);
    const auto take_turns = [&](bool all) {
#pragma unroll 1
      for (int turn = 0; turn < (all ? kWindow : now.turns); ++turn) {
        const Pack<Arrived> due = next;
        if (turn + 1 < kWindow) next = ring_.take_row(slot + turn + 1, cell);
        if (turn || cell != first_cell_) noise = noise_of(trial, neuron, now.first + turn);
#pragma unroll
        for (int at = 0; at < kGroup; ++at) {
          Walk& walk = walks.of[at];
          if (all || now.finishes(turn)) walk.finish_step(turn, due.of[at], kicks[at] >> turn & 1);
          if (all || turn < now.begun) walk.begin_step(turn, {&noise.of[0].x + at, 4});
        }
      }
    };
    is_whole(now) ? take_turns(true) : take_turns(false);
    unsigned fired = 0;
#pragma unroll
    for (int at = 0; at < kGroup; ++at)
      walks.of[at].end(now.begun), fired |= (walks.of[at].spikes != 0) << at;
    group.save(after(job_), cell);
#pragma unroll 1
    for (; fired; fired &= fired - 1) {
      const int own = __ffs(fired) - 1;
      unsigned turns = 0, status = 0;
#pragma unroll
      for (int at = 0; at < kGroup; ++at)
        if (at == own) turns = walks.of[at].spikes, status = group.of[at].status;
      if (neuron + own < job_.neurons) fire(index, neuron + own, turns, status, now.first, slot);
    }
  }

  Event event_of(int index, int neuron, unsigned turns, int slot, bool is_silenced) const {
    const long long from = __ldg(job_.starts + neuron), to = __ldg(job_.starts + neuron + 1);
    return {from, is_silenced ? 0 : int(to - from), index, neuron, turns, slot};
  }

  Event& queued(unsigned place) const { return queue_[wrapped(oldest_ + place, kBlock)]; }

  int weight_of(long long at) const { return job_.weights ? __ldg(job_.weights + at) : 1; }

  void log(const Event& event, int first) {
    if (!record(job_, event.trial, event.neuron, first, event.turns)) atomicOr(&overflowed_, 1u);
  }

  void fire(int index, int neuron, unsigned turns, int status, int first, int slot) {
    // The host repeats a launch whose log has overflowed, so it may as well end soon.
    if (is_overflowed_) return;
    Event event = event_of(index, neuron, turns, slot, status & kSilenced);
    if (job_.hub_synapses && event.synapses >= job_.hub_synapses)
      if (const unsigned place = atomicAdd(hub_count_, 1u) - hubs_sent_[0]; place < kMostHubs)
        ring_.hubs()[place] = event, event.synapses = 0;
    if (const unsigned place = kept_ + queued_.next(); place < kBlock) {
      queued(place) = event;
      return;
    }
    record(job_, index, neuron, first, turns);  // so many fire that each thread has its own
#pragma unroll 1
    for (int at = 0; at < event.synapses; ++at) {
      const long long synapse = event.first_synapse + at;
      add(event, job_.synapses[synapse], weight_of(synapse));
    }
  }

  void add(const Event& event, unsigned word, int weight) const {
    const Synapse synapse(job_, word);
    unsigned turns = kWindow > 1 ? event.turns : 1;
#pragma unroll 1
    do {
      const int turn = 31 - __clz(turns), due = event.slot + turn + synapse.delay + 1;
      ring_.add(due < job_.slots ? due : due - job_.slots, event.trial, synapse.line, weight);
      turns ^= 1u << turn;
    } while (turns);
  }

  // Each event starts at the warp where the last one ended, so several travel side by side.
  void send_together(int events) const {
    int own_chunk = threadIdx.x / kWarp;
#pragma unroll 1
    for (int at = 0; at < events; ++at) {
      const Event event = queue_[at];
      const int chunks = unsigned(event.synapses + kChunk - 1) / kChunk;
#pragma unroll 1
      for (int chunk = own_chunk; chunk < chunks; chunk += kWarps)
        send_some(event, chunk * kChunk + threadIdx.x % kWarp, event.synapses, kWarp);
      own_chunk = unsigned(own_chunk + kWarps - unsigned(chunks) % kWarps) % kWarps;
    }
  }

  // One block would take long over the last window's hubs, so all share them, and meet again.
  void send_hubs() {
    const unsigned posted = peek(hub_count_), hubs = min(posted - hubs_sent_[0], kMostHubs);
    hubs_sent_[0] = hubs_sent_[1], hubs_sent_[1] = posted;
    hub_count_ = reinterpret_cast<unsigned*>(reinterpret_cast<Word>(hub_count_) ^ sizeof(unsigned));
    if (!hubs) return;
#pragma unroll 1
    for (int hub = threadIdx.x / kChunk; hub < hubs; hub += (kBlock + kChunk - 1) / kChunk) {
      const Event event = ring_.hubs()[hub];
      const int lanes = min(kChunk, kBlock) * gridDim.x;
#pragma unroll 1
      for (int at = interleaved(threadIdx.x % kChunk); at < event.synapses; at += kLoads * lanes)
        send_some(event, at, event.synapses, lanes);
    }
    barrier_.meet([] {});
  }

  // The oldest events are sent to their end if that is needed to keep half of the queue free.
  void send_stages(int slot) const {
    constexpr int kLanes = 8;
#pragma unroll 1
    for (int at = threadIdx.x / kLanes; at < kept_; at += kBlock / kLanes) {
      const Event event = queued(at);
      const int stage = unsigned(wrapped(slot + job_.slots - event.slot, job_.slots)) / kWindow;
      const int next = kept_ - at > kBlock / 2 ? int(job_.stages) : stage + 1;
      const unsigned* const cuts = stages_of(job_, event.neuron);
      const int lane = threadIdx.x % kLanes, end = min(int(__ldg(cuts + next)), event.synapses);
      if (next == job_.stages && !lane) ended_.next();
#pragma unroll 1
      for (int from = __ldg(cuts + stage) + lane; from < end; from += kLoads * kLanes)
        send_some(event, from, end, kLanes);
    }
  }

  void send_some(const Event event, int first, int end, int lanes) const {
    unsigned words[kLoads];
    int weights[kLoads];
#pragma unroll
    for (int load = 0, at = first; load < kLoads; ++load, at += lanes)
      if (at < end) {
        words[load] = __ldg(job_.synapses + event.first_synapse + at);
        weights[load] = weight_of(event.first_synapse + at);
      }
#pragma unroll
    for (int load = 0, at = first; load < kLoads; ++load, at += lanes)
      if (at < end) add(event, words[load], weights[load]);
  }

  const Job& job_;
  Event* const queue_;
  const Segment* const normals_;
  Counter queued_, ended_;
  unsigned oldest_ = 0, kept_ = 0;  // of the events from earlier windows, in a circular queue
  unsigned& overflowed_;
  // Windows take turns with two counts, so that none changes before all blocks have read it.
  unsigned* hub_count_ = reinterpret_cast<unsigned*>(job_.logged + kScratch / 4);
  unsigned hubs_sent_[2] = {};  // by this window's count, and by the other
  bool is_overflowed_ = false;
  const int first_cell_ = held(int(interleaved(threadIdx.x) * kGroup));
  const Ring ring_{job_};
  const Barrier barrier_{job_.logged + kScratch / 2, int(blockIdx.x), int(gridDim.x)};
};

}  // namespace engine

extern "C" __global__ void __launch_bounds__(BLOCK, 1) advance(const UNCOPIED engine::Job job) {
  __shared__ engine::Event queue[BLOCK];
  __shared__ Segment normals[engine::kNormals ? kSegments : 1];
  __shared__ unsigned counts[3];
  engine::Block(job, engine::held(queue), engine::held(normals), engine::held(counts)).run();
}

#endif
