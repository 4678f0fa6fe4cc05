// Takes a steered circuit through one window, as steering.h says. A thread steps one neuron, and
// its block then follows the synapses of those that fired. There is no grid barrier, and nothing
// to load or rebuild but a neuron's own state, so a short run is one small launch.
// Needs BLOCK threads in a block, and a thread for each neuron.
#ifdef GENERATED

#include "../kernel/blocks.cuh"
#include "steering.h"

extern "C" __global__ void __launch_bounds__(BLOCK) advance(const UNCOPIED engine::Steering s) {
  using namespace engine;
  __shared__ uint2 events[BLOCK];  // a neuron, and a bit for each turn in which it fired
  __shared__ unsigned count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const Constants k = constants_of(s.job, 0);
  const unsigned neuron = blockIdx.x * BLOCK + threadIdx.x;
  const Window now(s.job, s.first, s.job.window);
  if (neuron < s.job.neurons)
    if (const unsigned turns = step_neuron(s, {s.job, k, 0}, now, neuron))
      events[atomicAdd(&count, 1u)] = {neuron, turns};
  __syncthreads();
  // Each event gets the same power of two of threads, but at least a warp.
  const int shift = max(__clz(count - 1) - __clz(BLOCK - 1), 5);
  for (unsigned task = threadIdx.x; task >> shift < count; task += BLOCK) {
    const uint2 event = events[task >> shift];
    for (unsigned turns = event.y; turns; turns &= turns - 1)
      send(s, event.x, s.first + __ffs(turns) - 1, task & (1 << shift) - 1, 1 << shift,
           [](int* sum, int weight) { atomicAdd(sum, weight); });
  }
}

#endif
