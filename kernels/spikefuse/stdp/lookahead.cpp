// Advances the STDP network with the arguments and the results of lookahead.cu.
// A thread takes one neuron at a time, whose synapses stay in its cache. Needs -ffp-contract=off.
#include <omp.h>

#include <algorithm>

#include "log.h"
#include "arguments.h"

namespace {

struct SingleThread {
  static int rank() { return 0; }
  static int size() { return 1; }
  static void sync() {}
  static void add(unsigned long long* sum, unsigned long long x) { *sum += x; }
};

}  // namespace

extern "C" void advance(const Constants* constants, const State* state, const Run* run,
                        long long neurons, long long threads) {
  const Job job = job_of(*constants, *state, *run);
  const Log log{run->spikes, run->logged, run->capacity};
  threads = std::min(neurons, threads ? threads : omp_get_max_threads());
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int neuron = 0; neuron < neurons; ++neuron) {
    Scratch scratch;
    advance_neuron<SingleThread>(job, neuron, scratch, [&](int step) { log.record(neuron, step); });
  }
}
