// The sums of the neurons that one thread owns, and the spikes that are yet to be added to them.
// A spike waits until its shortest delay ends in the window at hand.
#pragma once

#include <algorithm>
#include <vector>

#include "lanes.h"

namespace engine {

constexpr bool kOneDelay = ONE_DELAY, kWeighted = WEIGHTED;
constexpr bool kMayBeSparse = kOneDelay && kMayGuess && !kDraws;
constexpr int kRegion = 16384 / kLines * kLanes;  // neurons whose sums stay in a cache together
constexpr int kSparse = 8;  // a sparse window has that many neurons for each synapse that is due
constexpr size_t kCached = 65536;  // sums of a ring that needs no prefetching
constexpr int kAhead = 64;         // synapses from a sum's prefetch to its addition

struct Fired {
  int neuron, step;
};

// With one delay, the sums are [group, turn, line], and are used up within the window. A few groups
// then do for all neurons. Otherwise they are a ring of [slot, line].
class Sums {
 public:
  std::vector<Fired> waiting;

  Sums(const Job& job, int first, int last) : job_(job), first_(first), last_(last) {}

  void clear() {
    pitch_ = (last_ - first_ + kLanes - 1) / kLanes * kLines + 16;  // rows share no cache sets
    slot_ = 0;
    memory_.clear();
    if (!kOneDelay) make_ring();
    waiting.clear();
  }

  // Returns whether the window is sparse.
  bool begin(Window now) {
    due_.clear();
    size_t kept = 0;
    long long synapses = 0;
    for (const Fired spike : waiting) {
      const int turn = spike.step + job_.shortest + 1 - now.first;
      if (turn >= job_.window) {
        waiting[kept++] = spike;
      } else if (!kOneDelay || now.first + turn > job_.start) {
        due_.push_back({job_.starts[spike.neuron], job_.starts[spike.neuron + 1], turn});
        synapses += due_.back().end - due_.back().next;
      }
    }
    waiting.resize(kept);
    const unsigned* const words = job_.synapses;
    const Word least = word_of(first_);
    for (size_t at = 0; first_ && at < due_.size(); ++at) {
      const Due ahead = due_[min(at + 8, due_.size() - 1)];
      for (int quarter = 1; quarter < 4; ++quarter)
        __builtin_prefetch(words + ahead.next + (ahead.end - ahead.next) * quarter / 4);
      due_[at].next = std::lower_bound(words + due_[at].next, words + due_[at].end, least) - words;
    }
    const bool is_sparse = kMayBeSparse && synapses <= job_.neurons / kSparse;
    const size_t neurons = min(last_ - first_, is_sparse ? synapses : kRegion);
    if (kOneDelay) make_room((neurons / kLanes + 1) * kLines * job_.window);
    return is_sparse;
  }

  // Calls f(neuron) for each synapse that is due.
  template <class F> void each_target(F f) const {
    const unsigned *const words = job_.synapses, bits = job_.delay_bits;
    const Word beyond = word_of(last_);
    for (const Due due : due_) {
      __builtin_prefetch(words + due.next);
      if (kWeighted) __builtin_prefetch(job_.weights + due.next);
    }
    for (const Due due : due_)
      for (long long next = due.next; next < due.end && words[next] < beyond; ++next)
        f((words[next] >> bits) / kInputs);
  }

  // With one delay: follows the synapses onto the neurons before `end` that are still left.
  // `place_of` gives a neuron's place among the groups.
  template <class Places> void add_alike(int end, Places place_of) {
    const unsigned* const words = job_.synapses;
    const int* const weights = job_.weights;
    const Word beyond = word_of(end);
    const unsigned bits = job_.delay_bits, group_size = job_.window * kLines;
    for (size_t at = 0; at < due_.size(); ++at) {
      const long long ahead = due_[min(at + 8, due_.size() - 1)].next;
      __builtin_prefetch(words + ahead), __builtin_prefetch(words + ahead + 16);
      if (kWeighted) __builtin_prefetch(weights + ahead), __builtin_prefetch(weights + ahead + 16);
      const Due due = due_[at];
      int* const row = sums_ + due.turn * kLines;
      long long next = due.next;
      for (; next < due.end && words[next] < beyond; ++next) {
        const unsigned line = words[next] >> bits, place = place_of(line / kInputs);
        row[place / kLanes * group_size + place % kLanes * kInputs + line % kInputs] +=
            kWeighted ? weights[next] : 1;
      }
      due_[at].next = next;
    }
  }

  // Inlined, it would lack registers.
  __attribute__((noinline)) void add_varied(Window now) {
    const unsigned* const words = job_.synapses;
    const int* const weights = job_.weights;
    const Word beyond = word_of(last_);
    const unsigned bits = job_.delay_bits, mask = (1u << bits) - 1;
    const int spread = job_.longest - job_.shortest;
    // Any other turn belongs to an earlier or a later launch.
    const int earliest = now.is_first;
    const unsigned turns = job_.stop + 1 - now.first - earliest;
    const bool is_large = memory_.size() > kCached;
    for (const Due due : due_) {
      const int origin = due.turn + job_.delay_base - job_.shortest;
      const auto sum_of = [=, rows = rows_.data() + slot_ + origin](unsigned word) {
        return rows[word & mask] + (word >> bits);
      };
      const auto add = [=](long long at) { *sum_of(words[at]) += kWeighted ? weights[at] : 1; };
      long long next = due.next;
      if (due.turn < earliest || due.turn + spread >= earliest + int(turns)) {
        for (; next < due.end && words[next] < beyond; ++next)
          if (unsigned(origin + int(words[next] & mask) - earliest) < turns) add(next);
        continue;
      }
      // Another thread's sums are left in that thread's cache.
      for (; is_large && next + kAhead < due.end && words[next + kAhead] < beyond; ++next)
        __builtin_prefetch(sum_of(words[next + kAhead]), 1), add(next);
      for (; next < due.end && words[next] < beyond; ++next) add(next);
    }
  }

  // A function from a turn to the sums of that group.
  auto of_group(int group) const {
    int* const first = sums_ + size_t(group) * kLines * (kOneDelay ? int(job_.window) : 1);
    return [first, slot = slot_, slots = int(job_.slots), pitch = pitch_](int turn) {
      if (kOneDelay) return first + turn * kLines;
      return first + (slot + turn < slots ? slot + turn : slot + turn - slots) * pitch;
    };
  }

  void clear_group(int group) const {
    if (kOneDelay) return void(std::fill_n(of_group(group)(0), kLines * job_.window, 0));
    for (int turn = 0; turn < job_.window; ++turn) std::fill_n(of_group(group)(turn), kLines, 0);
  }

  void end() { slot_ = (slot_ + job_.window) % job_.slots; }

 private:
  struct Due {  // a source's synapses ascend, so each region takes the next few
    long long next, end;
    int turn;  // in this window, of the shortest delay
  };

  // No more than is needed, since a short launch would spend its time on the zeros.
  void make_room(size_t sums) {
    if (memory_.size() < sums + 16) memory_.resize(sums + 16);
    sums_ = memory_.data() + -reinterpret_cast<uintptr_t>(memory_.data()) % 64 / 4;
  }

  void make_ring() {
    make_room(pitch_ * job_.slots);
    rows_.resize(2 * job_.slots);
    for (size_t slot = 0; slot < rows_.size(); ++slot)
      rows_[slot] = sums_ + slot % job_.slots * pitch_ - size_t(first_) * kInputs;
  }

  Word word_of(int neuron) const { return Word(neuron) * kInputs << job_.delay_bits; }

  const Job& job_;
  const int first_, last_;
  int slot_ = 0;
  size_t pitch_ = 0;
  std::vector<int> memory_;
  int* sums_ = nullptr;  // in that, at the start of a cache line
  std::vector<int*> rows_;  // of the ring, twice over, and indexed by the network's lines
  std::vector<Due> due_;
};

}  // namespace engine
