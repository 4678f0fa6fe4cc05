// A circuit's synapses in stages: by their source, and then by the window in which they arrive.
// Stage k of a spike can wait until k windows after the spike's own. If it does, the sums that it
// adds to are always the next ones to be taken, and stay in L2 however long the ring is.
#pragma once

#include "whole_window.cuh"

namespace engine {

constexpr int kMostStages = 4096;

// Where each of its stages begins within its row, and where the last one ends.
inline const unsigned* stages_of(const Job& job, int neuron) {
  return job.cuts + (long long)neuron * (job.stages + 1);
}

}  // namespace engine

// Sorts the synapses of the neurons from `first` on into `synapses`, `weights` and `cuts`. The job
// has only their synapses and weights. Needs a block for each neuron.
extern "C" __global__ void partition(long long first, unsigned* cuts, unsigned* synapses,
                                     int* weights, const UNCOPIED engine::Job job) {
  using namespace engine;
  __shared__ unsigned places[kMostStages + 1];
  const long long neuron = first + blockIdx.x, begin = job.starts[neuron];
  const long long given = begin - job.starts[first];
  // Calls f(its place in the job's arrays, the next place of its stage).
  const auto each = [&](auto f) {
    __syncthreads();
    for (long long at = threadIdx.x; at < job.starts[neuron + 1] - begin; at += blockDim.x) {
      const int stage = (Synapse(job, job.synapses[given + at]).delay + 1) / kWindow - 1;
      f(given + at, atomicAdd(places + stage, 1u));
    }
    __syncthreads();
  };
  for (int stage = threadIdx.x; stage <= job.stages; stage += blockDim.x) places[stage] = 0;
  each([](auto...) {});
  for (unsigned stage = 0, sum = 0; threadIdx.x == 0 && stage <= job.stages; ++stage) {
    const unsigned count = places[stage];
    cuts[neuron * (job.stages + 1) + stage] = places[stage] = sum, sum += count;
  }
  each([&](long long from, unsigned place) {
    synapses[begin + place] = job.synapses[from];
    if (job.weights) weights[begin + place] = job.weights[from];
  });
}
