// Advances the STDP network from step `start` to before `stop`. On each step, rounding each
// operation, with every trace decayed to that step:
//   v <- c0 + (cg g + cv v);  g <- gd g + (sum of the weights that arrive);  spike if v > threshold
//   for each arrival:  pre += pre_step;  w <- clip(w + post)
//   after a spike:     w <- clip(w + pre) for each synapse;  post += post_step;  v <- reset
// Each synapse draws its input's spikes for itself, so neurons share nothing but the log.
// Step 0 sets up the synapses' state. Needs a block for each neuron, and --fmad=false.
#include "log.cuh"
#include "arguments.h"

namespace {

struct Block {
  static __device__ int rank() { return threadIdx.x; }
  static __device__ int size() { return blockDim.x; }
  static __device__ void sync() { __syncthreads(); }
  static __device__ void add(unsigned long long* sum, unsigned long long x) { atomicAdd(sum, x); }
};

}  // namespace

extern "C" __global__ void __launch_bounds__(1024, 1)
    advance(Constants constants, State state, Run run) {
  __shared__ Scratch scratch;
  const Log log{run.spikes, run.logged, run.capacity};
  const auto record = [&](int step) { log.record(blockIdx.x, 1, step); };
  advance_neuron<Block>(job_of(constants, state, run), blockIdx.x, scratch, record);
}
