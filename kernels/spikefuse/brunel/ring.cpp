// Advances the Brunel-Hakim network with the arguments and the results of scatter.cu.
// A thread owns consecutive neurons and their arrivals. It takes them through a window, meets the
// others once, and then adds its part of everyone's spikes, so no count needs an atomic.
// Needs -ffp-contract=off, and each source's synapses in ascending order.
#include <omp.h>

#include <algorithm>
#include <vector>

#include "../stepping/draws.h"
#include "../stepping/log.h"
#include "neuron.h"

namespace {

constexpr int kTile = 256;               // neurons whose draws stay in the first cache
constexpr int kNeuronsPerThread = 2048;  // fewer would not pay for the barriers
constexpr int kAhead = 64;               // synapses from a count's prefetch to its increment

struct Spike {
  unsigned neuron;
  int step;
};

struct alignas(64) Fired {
  std::vector<Spike> in_window[2];  // windows take turns, so one is filled while the other is read
};

struct Job {
  Coefficients k;
  const Segment* table;
  const long long* starts;
  const unsigned* synapses;
  Real* v;
  int* wake;
  Ring ring;
  int pause;
  unsigned long long seed;
};

void step_tile(const Job job, unsigned first, int size, int step, std::vector<Spike>& fired) {
  unsigned words[kTile];
  for (int at = 0; at < size; at += 4 * kGroupsAtOnce)
    draw_words(normal_counter((first + at) / 4, step), job.seed, words + at);
  float z[kTile];
  for (int at = 0; at < size; ++at) z[at] = normal(job.table, words[at]);

  Real* const v = job.v + first;
  int *const wake = job.wake + first, *const due = job.ring.row(step % job.ring.slots) + first;
  int any = 0;
#pragma omp simd reduction(| : any)
  for (int at = 0; at < size; ++at) {
    v[at] = integrated(job.k, v[at], wake[at], due[at], z[at], step, job.pause);
    due[at] = 0;
    any |= fires(job.k, v[at], wake[at], step);
  }
  for (int at = 0; any && at < size; ++at) {
    if (!fires(job.k, v[at], wake[at], step)) continue;
    v[at] = job.k.reset, wake[at] = step + job.pause;
    fired.push_back({first + at, step});
  }
}

void receive(const Job job, Spike spike, unsigned first, unsigned last) {
  const auto before = [](unsigned synapse, unsigned target) { return synapse >> 8 < target; };
  const unsigned *from = job.synapses + job.starts[spike.neuron],
                 *to = job.synapses + job.starts[spike.neuron + 1];
  if (first > 0) from = std::lower_bound(from, to, first, before);
  const int slot = (spike.step + 1) % job.ring.slots;
  for (; from < to && before(*from, last); ++from) {
    // A large network's ring outgrows L2. Another thread's counts are left in that thread's cache.
    if (to - from > kAhead && before(from[kAhead], last))
      __builtin_prefetch(job.ring.place(slot, from[kAhead]), 1);
    ++*job.ring.place(slot, *from);
  }
}

}  // namespace

extern "C" void advance(const Coefficients* coefficients, const Segment* segments,
                        const long long* starts, const unsigned* synapses, Real* vs, int* wakes,
                        int* counts, long long neurons, long long window, long long slots,
                        long long pause, unsigned long long seed, long long start, long long stop,
                        long long* spikes, unsigned long long* logged, unsigned long long capacity,
                        long long threads) {
  const Ring ring{counts, neurons, int(slots)};
  const Job job{*coefficients, segments, starts, synapses, vs, wakes, ring, int(pause), seed};
  const Log log{spikes, logged, capacity};
  threads = std::clamp(neurons / kNeuronsPerThread, 1ll, threads ? threads : omp_get_max_threads());
  std::vector<Fired> fired(threads);

#pragma omp parallel num_threads(threads)
  {
    const int rank = omp_get_thread_num(), shares = omp_get_num_threads();
    const auto border = [&](int x) {
      return x == shares ? neurons : neurons * x / shares / 16 * 16;
    };
    const unsigned first = border(rank), last = border(rank + 1);
    for (long long begin = start, turn = 0; begin < stop; begin += window, turn ^= 1) {
      std::vector<Spike>& own = fired[rank].in_window[turn];
      own.clear();
      for (unsigned tile = first; tile < last; tile += kTile)
        for (int step = begin; step < std::min(begin + window, stop); ++step)
          step_tile(job, tile, std::min<unsigned>(kTile, last - tile), step, own);
      for (const Spike spike : own) log.record(spike.neuron, spike.step);
#pragma omp barrier
      for (const Fired& some : fired)
        for (const Spike spike : some.in_window[turn]) receive(job, spike, first, last);
    }
  }
}
