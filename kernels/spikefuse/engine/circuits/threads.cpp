// Advances trials of a circuit on a CPU, as job.h and neuron.h say. A group of `workers` threads
// takes one trial at a time. A thread owns consecutive neurons and their sums, so it needs no
// atomics, and it meets the others once in each window. That saves a pass over all state, and a
// barrier, for each step of a window.
// With ONE_DELAY, it follows the synapses region by region, so that the sums stay in its cache.
// If they reach few neurons, it gathers those into groups of their own, and the rest need no sums.
// Needs each source's synapses in ascending order, and `slots` as threads.py counts them.
#ifdef GENERATED

#include <memory>

#include "kick_draws.h"
#include "thread_sums.h"

namespace engine {

class alignas(64) Share {
 public:
  Share(const Job& job, const Share* group, int thread)
      : job_(job),
        group_(group),
        barrier_{job.logged + kScratch * (1 + thread / job.workers), thread % job.workers,
                 job.workers},
        first_(border(barrier_.index)),
        last_(border(barrier_.index + 1)),
        sums_(job, first_, last_) {}

  __attribute__((flatten)) void run(int index) {
    const Constants k = constants_of(job_, index);
    const Trial trial{job_, k, unsigned(condition_of(job_, index).number)};
    load(index);
    for (int first = job_.start; first <= job_.stop; first += job_.window, odd_ ^= 1) {
      const Window now(job_, first, job_.window);
      sent_[odd_].clear();
      if (kKicks) draw_kicks(now);
      sums_.begin(now) ? step_sparse(trial, now) : step_dense(trial, now);
      if (again_.count) settle(trial, now);
      sums_.end();
      barrier_.meet();
      std::vector<Fired>& waiting = sums_.waiting;
      for (const Share* other = group_; other < group_ + job_.workers; ++other)
        waiting.insert(waiting.end(), other->sent_[odd_].begin(), other->sent_[odd_].end());
    }
  }

 private:
  int border(long long index) const {
    const int groups = (job_.neurons + kLanes - 1) / kLanes;
    return min(int(groups * index / job_.workers) * kLanes, int(job_.neurons));
  }

  Rows<char> state(int neuron) const { return after(job_).from(index_ * job_.pitch + neuron); }
  int& status(int neuron) const { return *state(neuron).row(&Neuron::status, kStatusOffset); }

  void load(int index) {
    index_ = index;
    const Rows<const char> before{job_.before, job_.before_cells, index * job_.before_pitch};
    each_variable([&](auto member, int offset) {
      const auto* const from = before.row(member, offset);
      std::copy(from + first_, from + last_, state(first_).row(member, offset));
    });
    int* const statuses = &status(first_);
    for (int at = 0, own = last_ - first_; at < own; ++at) statuses[at] &= ~kFlags;
    const Condition& condition = condition_of(job_, index);
    driven_ = KickDraws(job_.start);
    for (long long at = condition.driven; at < condition.end; ++at) {
      const Listed listed(job_, condition, at);
      if (listed.neuron < first_ || listed.neuron >= last_) continue;
      status(listed.neuron) |= listed.flag;
      if (listed.flag == kDriven)
        driven_.add({job_.conditions[at]}, condition.number, listed.neuron);
    }
    sums_.clear();
    const long long *const all = job_.in_flight, own = index * (job_.longest + 1ll) << 32;
    for (int at = first_from(all, all + job_.pending, own) - all; at < job_.pending; ++at) {
      const InFlight spike(job_, at);
      if (spike.trial != index) break;
      if (!spike.is_silenced(job_)) sums_.waiting.push_back({spike.neuron, spike.step});
    }
  }

  void draw_kicks(Window now) {
    driven_.each(job_, now, [&](int neuron, unsigned turns) {
      if ((kicks_[neuron - first_] = turns)) status(neuron) |= kKicked;
    });
  }

  // Of a group, the lanes in `bits`, whose neurons are as they were before the window.
  template <bool kReached, class Neurons, class Due>
  void step_again(const Trial& trial, Window now, Word bits, Neurons neuron_of, Due due,
                  const GroupNoise& noise) {
    for (; bits; bits &= bits - 1) {
      const int lane = __builtin_ctzll(bits), neuron = neuron_of(lane), to = again_.count++;
      const Neuron n = state(neuron).get(0);
      again_.lanes.rows().put(to, n), again_.neurons[to] = neuron;
      again_.kicks[to] = n.status & kKicked ? kicks_[neuron - first_] : 0;
      for (int turn = 0; turn < now.turns; ++turn) {
        for (int input = 0; input < kInputs; ++input)
          again_.sums[turn][to * kInputs + input] =
              kReached ? due(turn)[lane * kInputs + input] : 0;
        for (int draw = 0; draw < kDraws && turn < now.begun; ++draw)
          again_.noise.words[turn][draw][to] = noise.words[turn][draw][lane];
      }
      if (again_.count == kLanes) settle(trial, now);
    }
  }

  void settle(const Trial& trial, Window now) {
    again_.step(trial, now);
    for (int lane = 0, count = std::exchange(again_.count, 0); lane < count; ++lane) {
      const Neuron n = again_.lanes.rows().get(lane);
      state(again_.neurons[lane]).put(0, n);
      if (again_.spikes[lane]) fire(again_.neurons[lane], now.first, again_.spikes[lane], n.status);
    }
  }

  void fire(int neuron, int first, unsigned turns, int status) {
    // The host repeats a launch whose log has overflowed, so it may as well end soon.
    const Word at = __atomic_fetch_add(job_.logged, __builtin_popcount(turns), __ATOMIC_RELAXED);
    if (!write_log(job_, at, index_, neuron, first, turns) || status & kSilenced) return;
    for (; turns; turns &= turns - 1) sent_[odd_].push_back({neuron, first + __builtin_ctz(turns)});
  }

  // The neurons from `first` on. Those in `ignored` end up wrong.
  template <bool kReached, class Due>
  void step_group(const Trial& trial, Window now, int first, Word ignored, Due due) {
    GroupNoise noise;
    noise.draw(trial, now, first);
    const auto neuron_of = [first](int lane) { return first + lane; };
    const int size = min(last_ - first, kLanes);
    if constexpr (kCounts) noise.count(trial, now, first, state(first), size);
    const Word wrong = step_calmly<kReached>(trial, now, state(first), size, neuron_of, due, noise);
    step_again<kReached>(trial, now, wrong & ~ignored, neuron_of, due, noise);
  }

  void step_dense(const Trial& trial, Window now) {
    for (int begin = first_, end; begin < last_; begin = end) {
      end = kOneDelay ? min(begin + kRegion, last_) : last_;
      if (kOneDelay) sums_.add_alike(end, [begin](unsigned neuron) { return neuron - begin; });
      else sums_.add_varied(now);
      for (int first = begin, group = 0; first < end; first += kLanes, ++group) {
        step_group<true>(trial, now, first, 0, sums_.of_group(group));
        sums_.clear_group(group);
      }
    }
  }

  void step_sparse(const Trial& trial, Window now) {
    if constexpr (kMayBeSparse) {
      Word* const bits = is_reached_.data() - first_ / kLanes;
      unsigned* const before = reached_before_.data() - first_ / kLanes;
      sums_.each_target([=](unsigned neuron) { bits[neuron / kLanes] |= bit_of(neuron); });
      for (int first = first_, count = 0; first < last_; first += kLanes)
        before[first / kLanes] = count, count += __builtin_popcountll(bits[first / kLanes]);
      sums_.add_alike(last_, [=](unsigned neuron) {
        const Word earlier = bits[neuron / kLanes] & bit_of(neuron) - 1;
        return before[neuron / kLanes] + __builtin_popcountll(earlier);
      });
      // They are gathered and put back along the way, while their state is in the cache.
      const Rows<char> all = state(0);
      unsigned count = 0, stepped = 0;
      for (int first = first_; first < last_; first += kLanes) {
        const Word reached = std::exchange(bits[first / kLanes], 0);
        for (Word left = reached; left; left &= left - 1, ++count) {
          Gathered& some = reached_[count / kLanes % 2];
          const int neuron = some.neurons[count % kLanes] = first + __builtin_ctzll(left);
          some.lanes.rows().put(count % kLanes, all.get(neuron));
        }
        step_group<false>(trial, now, first, reached, [](int) { return (int*)nullptr; });
        if (count / kLanes > stepped) step_reached(trial, now, stepped++, kLanes);
      }
      if (count % kLanes) step_reached(trial, now, stepped, count % kLanes);
    }
  }

  static Word bit_of(unsigned neuron) { return Word(1) << neuron % kLanes; }

  void step_reached(const Trial& trial, Window now, int group, int size) {
    Gathered& some = reached_[group % 2];
    const Rows<char> rows = some.lanes.rows();
    const auto neuron_of = [&some](int lane) { return some.neurons[lane]; };
    const auto due = sums_.of_group(group);
    const Word wrong = step_calmly<true>(trial, now, rows, size, neuron_of, due, again_.noise);
    const Rows<char> all = state(0);
    for (int lane = 0; lane < size; ++lane) all.put(neuron_of(lane), rows.get(lane), false);
    step_again<true>(trial, now, wrong, neuron_of, due, again_.noise);
    sums_.clear_group(group);
  }

  const Job& job_;
  const Share* const group_;
  const Barrier barrier_;
  const int first_, last_;
  Sums sums_;
  int index_ = 0, odd_ = 0;
  KickDraws driven_{0};
  // It starts unset, so that a short launch touches few of its pages.
  std::unique_ptr<unsigned[]> kicks_{new unsigned[kKicks * (last_ - first_)]};  // by neuron
  Eventful again_;
  // For each group, the neurons that a sparse window reaches, and how many come before them.
  std::vector<Word> is_reached_ = std::vector<Word>((last_ - first_) / kLanes + 1);
  std::vector<unsigned> reached_before_ = std::vector<unsigned>(is_reached_.size());
  Gathered reached_[2];  // one may fill up before the other is stepped
  // Windows take turns, so that one is filled while the other threads read the other.
  alignas(64) std::vector<Fired> sent_[2];
};

}  // namespace engine

extern "C" void advance(const engine::Job* given, engine::Outcome* outcome) {
  using namespace engine;
  const Job job = *given;
  const int threads = job.groups * job.workers;
  std::vector<Share> shares;
  shares.reserve(threads);
  for (int thread = 0; thread < threads; ++thread)
    shares.emplace_back(job, shares.data() + thread / job.workers * job.workers, thread);
  int begun = job.groups;  // a thread that works alone takes the next trial when it is free
  on_threads(threads, outcome, [&](int thread) {
    for (int trial = thread / job.workers; trial < job.trials;) {
      shares[thread].run(trial);
      if (job.workers > 1) trial += job.groups;
      else trial = __atomic_fetch_add(&begun, 1, __ATOMIC_RELAXED);
    }
  });
}

#endif
