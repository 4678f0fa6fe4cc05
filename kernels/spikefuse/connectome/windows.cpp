// Advances one trial of the connectome model through windows of at most `delay` steps.
// On each step, for each neuron that is awake (step >= wake), in volts and rounding each operation:
//   v <- c0 + (cg g + cv v);  g <- gd g + synapse * (sum of the signed counts that arrive)
//   if v > threshold: spike, v <- reset, g <- 0, wake <- step + refractory;  else v += any kick
// All arrivals of a window come from earlier windows, so a tile of neurons runs a whole window in
// the L1 cache, and threads meet once a window. The sums are integers, so their order is free.
// Spikes go to `log` as step << 32 | neuron, after those still in flight, in no order within a
// window. The call stops early rather than let the log overflow; `progress` is {step, log length}.
// Needs -ffp-contract=off. Saves a pass over all state, and a barrier, for each step of a window.
#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "philox.h"
#include "tile.h"

namespace {

constexpr int64_t kMinTilesPerThread = 16;    // fewer would not pay for the barriers
constexpr int64_t kArrivalBudget = 1 << 22;  // a window shrinks rather than queue more

struct Job {
  const Coefficients* k;
  const int64_t* starts;
  const int32_t *targets, *counts, *driven;
  const int64_t* odds;
  const int32_t* silenced;
  Real *v, *g;
  int32_t* wake;
  int64_t *log, *progress;
  int64_t neurons, driven_count, silenced_count, capacity, stop, window, delay, refractory;
  uint64_t seed;
  int64_t trial;
};

// One thread's consecutive tiles.
class Share {
 public:
  Share(const Job& job, int64_t first_tile, int64_t last_tile)
      : job_(job),
        first_(std::min(first_tile * kTile, job.neurons)),
        last_(std::min(last_tile * kTile, job.neurons)),
        driven_(std::lower_bound(job.driven, job.driven + job.driven_count, first_)),
        kick_steps_(std::lower_bound(driven_, job.driven + job.driven_count, last_) - driven_),
        queues_(last_tile - first_tile) {}

  void run() {
    int64_t step = job_.progress[0], logged = job_.progress[1];
    while (step < job_.stop && logged + job_.neurons * job_.window <= job_.capacity) {
      const int steps = find_due(step, logged);
      queue_arrivals(step, steps);
      draw_kicks(step, steps);
      advance_tiles(step, steps);
      logged = publish_spikes();
      step += steps;
    }
#pragma omp barrier
#pragma omp master
    job_.progress[0] = step;
  }

 private:
  // Returns the window's length, on which all threads agree because they read the same log.
  int find_due(int64_t step, int64_t logged) {
    const int64_t sent = step - job_.delay, longest = std::min(job_.window, job_.stop - step);
    while (oldest_ < logged && job_.log[oldest_] >> 32 < sent) ++oldest_;
    int64_t arrivals[kMaxWindow] = {};
    due_.clear();
    for (int64_t at = oldest_; at < logged; ++at) {
      const int64_t offset = (job_.log[at] >> 32) - sent;
      const int32_t source = int32_t(job_.log[at]);
      if (offset < 0 || offset >= longest ||
          std::binary_search(job_.silenced, job_.silenced + job_.silenced_count, source))
        continue;
      arrivals[offset] += job_.starts[source + 1] - job_.starts[source];
      due_.push_back(job_.log[at]);
    }
    int steps = 1;
    for (int64_t total = arrivals[0]; steps < longest; ++steps)
      if ((total += arrivals[steps]) > kArrivalBudget) break;
    return steps;
  }

  void queue_arrivals(int64_t step, int steps) {
    for (size_t at = 0; at < due_.size(); ++at) {
      if (at + 4 < due_.size()) prefetch_row(int32_t(due_[at + 4]));
      const int64_t offset = (due_[at] >> 32) + job_.delay - step, source = int32_t(due_[at]);
      if (offset >= steps) continue;
      const int32_t *edge = job_.targets + job_.starts[source],
                    *end = job_.targets + job_.starts[source + 1];
      if (first_) edge = std::lower_bound(edge, end, first_);
      for (; edge < end && *edge < last_; ++edge) {
        const uint32_t local = uint32_t(*edge - first_);
        queues_[local / kTile].push_back(
            {int32_t(offset * kTile + local % kTile), job_.counts[edge - job_.targets]});
      }
    }
  }

  void prefetch_row(int32_t source) const {
    const int64_t end = std::min(job_.starts[source + 1], job_.starts[source] + 128);
    for (int64_t edge = job_.starts[source]; edge < end; edge += 16) {
      __builtin_prefetch(job_.targets + edge);
      __builtin_prefetch(job_.counts + edge);
    }
  }

  // Bit j of a driven neuron's entry: it is kicked on step + j. One counter serves four steps.
  void draw_kicks(int64_t step, int steps) {
    const int64_t *odds = job_.odds + (driven_ - job_.driven), count = kick_steps_.size();
    const int32_t* driven = driven_;
    const uint32_t trial = uint32_t(job_.trial);
    const uint64_t seed = job_.seed;
    uint64_t* bits = kick_steps_.data();
    std::fill_n(bits, count, 0);
    for (int64_t block = step / 4; 4 * block < step + steps; ++block) {
      const int shift = int(4 * (block - step / 4));
      for (int64_t i = 0; i < count; ++i) {
        const Words x = philox({uint32_t(block), uint32_t(driven[i]), trial, 0}, seed);
        const int64_t limit = odds[i];
        bits[i] |= uint64_t((x.a < limit) | (x.b < limit) << 1 | (x.c < limit) << 2 |
                            (x.d < limit) << 3) << shift;
      }
    }
    for (int64_t i = 0; i < count; ++i) bits[i] = bits[i] >> step % 4 & ((1ull << steps) - 1);
  }

  void advance_tiles(int64_t step, int steps) {
    const int32_t *driven = driven_, *driven_end = driven_ + kick_steps_.size();
    for (int64_t first = first_; first < last_; first += kTile) {
      const int size = int(std::min<int64_t>(kTile, last_ - first));
      std::vector<Arrival>& queue = queues_[(first - first_) / kTile];
      tile_.load(job_.v + first, job_.g + first, job_.wake + first, size, queue);
      for (; driven < driven_end && *driven < first + size; ++driven)
        tile_.drive(int(*driven - first), uint32_t(kick_steps_[driven - driven_]));
      tile_.advance(*job_.k, int32_t(step), steps, int32_t(job_.refractory),
                    [&](int64_t at, int local) { spikes_.push_back(at << 32 | (first + local)); });
      tile_.store(job_.v + first, job_.g + first, job_.wake + first, size, queue);
      queue.clear();
    }
  }

  // The first barrier lets every thread read the log's old length before it grows.
  int64_t publish_spikes() {
    int64_t at;
#pragma omp barrier
#pragma omp atomic capture
    {
      at = job_.progress[1];
      job_.progress[1] += spikes_.size();
    }
    std::copy(spikes_.begin(), spikes_.end(), job_.log + at);
    spikes_.clear();
#pragma omp barrier
    return job_.progress[1];
  }

  const Job& job_;
  const int64_t first_, last_;
  const int32_t* driven_;
  std::vector<uint64_t> kick_steps_;
  std::vector<std::vector<Arrival>> queues_;
  std::vector<int64_t> due_, spikes_;
  int64_t oldest_ = 0;  // the log before this has arrived
  Tile tile_;
};

}  // namespace

extern "C" void default_threads(int64_t* threads) { *threads = omp_get_max_threads(); }

extern "C" void advance(const Coefficients* k, const int64_t* starts, const int32_t* targets,
                        const int32_t* counts, const int32_t* driven, const int64_t* odds,
                        const int32_t* silenced, Real* v, Real* g, int32_t* wake, int64_t* log,
                        int64_t* progress, int64_t neurons, int64_t driven_count,
                        int64_t silenced_count, int64_t capacity, int64_t stop, int64_t window,
                        int64_t delay, int64_t refractory, uint64_t seed, int64_t trial,
                        int64_t threads) {
  const Job job{k, starts, targets, counts, driven, odds, silenced, v, g, wake, log, progress,
                neurons, driven_count, silenced_count, capacity, stop, window, delay, refractory,
                seed, trial};
  const int64_t tiles = (neurons + kTile - 1) / kTile;
#pragma omp parallel num_threads(std::clamp<int64_t>(tiles / kMinTilesPerThread, 1, threads))
  {
    const FlushSubnormals flush;
    const int64_t thread = omp_get_thread_num(), team = omp_get_num_threads();
    Share(job, tiles * thread / team, tiles * (thread + 1) / team).run();
  }
}
