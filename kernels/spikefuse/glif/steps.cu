// The steps of a GLIF3 network and of its backward pass; cell.h and pathway.h have the equations.
// A step forward is `advance`, then `deliver`. Backward, LEAD + 1 steps at a time are `step_back`,
// the dense gradient of spike_gradient.cu, then `learn`.
// State is float, and is updated in place. Scalar is the compute dtype.
// All may be launched early. Each lets the next kernel start only once the one before has ended.
// Saves the cell's elementwise launches, the array of currents, and all of autograd's tape
// but one voltage and two bits for each cell and step.
#include "../currents/types.cuh"
#include "../tensors/early.cuh"

#ifndef NEST
#define NEST 0
#endif
constexpr int LEAD = NEST ? 1 : 2;

#include "walk.cuh"

namespace {

__device__ void take_turn() {
    await_earlier_kernels();
    let_next_kernel_start();
}

}  // namespace

// Grid: (neurons * width / THREADS, batch / width). The members of a block share each `Cell`.
extern "C" __global__ __launch_bounds__(THREADS) void glif_advance(const Advance advance) {
    take_turn();
    const unsigned span = THREADS / unsigned(advance.width);
    const i64 n = i64(blockIdx.x) * span + threadIdx.x % span;
    const i64 b = blockIdx.y * advance.width + threadIdx.x / span;
    if (n < advance.tape.neurons && b < advance.tape.batch) advance(b, n);
}

// Grid: the same. Threads lie as `pending` does, and a block still reads whole cache lines of each
// batch row.
extern "C" __global__ __launch_bounds__(THREADS) void glif_step_back(const StepBack step_back) {
    take_turn();
    const unsigned width = step_back.width;
    const i64 n = i64(blockIdx.x) * (THREADS / width) + threadIdx.x / width;
    const i64 lane = threadIdx.x % width;
    if (n < step_back.tape.neurons && blockIdx.y * width + lane < step_back.tape.batch) {
        step_back(blockIdx.y, lane, n);
    }
}

// Grid: batch * the pathways' blocks. Members take turns, so that their `rise` stays in L2.
extern "C" __global__ __launch_bounds__(THREADS) void glif_deliver(const Deliver deliver) {
    take_turn();
    const Pathways& all = deliver.pathways;
    const unsigned blocks = blocks_of_member(all), b = blockIdx.x / blocks;
    Row* const rise = deliver.rise + b * all.neurons;
    walk(
        all, blockIdx.x % blocks, deliver.step, b,
        [](const Pathway& pathway, Index slot, Synapse) {
            return float(__ldcs(pathway.weights() + slot));
        },
        [&](const Pathway&, Index, Synapse synapse, float weight) {
            const Row shares = deliver.table[synapse.type];
#pragma unroll
            for (int first = 0; first < RECEPTORS; first += RECEPTOR_PACK) {
                Pack<float, RECEPTOR_PACK> charge;
#pragma unroll
                for (int r = 0; r < RECEPTOR_PACK; ++r) {
                    charge.at[r] = weight * shares.at[first + r];
                }
                atomic_add(rise[synapse.target].at + first, charge);
            }
        });
}

// Grid: steps * batch * the pathways' blocks.
// In the order of the slots, a warp's atomics fall on adjacent addresses.
extern "C" __global__ __launch_bounds__(THREADS) void glif_learn(const Learn learn) {
    // One block always waits, so that this kernel ends after the one before it.
    if (!learn.overlaps || blockIdx.x == gridDim.x - 1) take_turn();
    const Pathways& all = learn.pathways;
    const unsigned blocks = blocks_of_member(all), row = blockIdx.x / blocks, batch = all.batch;
    const auto* arrivals = reinterpret_cast<const Receptors*>(learn.arrivals + row * all.neurons);
    const auto* basis = reinterpret_cast<const Receptors*>(learn.basis);
    walk(
        all, blockIdx.x % blocks, learn.latest_step - row / batch, row % batch,
        [&](const Pathway&, Index, Synapse synapse) {
            return project(arrivals, synapse.target, basis, synapse.type);
        },
        [](const Pathway& pathway, Index slot, Synapse, float h) {
            atomicAdd(pathway.gradient() + slot, h);
        });
}

// Grid: edges / THREADS.
extern "C" __global__ __launch_bounds__(THREADS) void glif_unsort(const Unsort unsort) {
    take_turn();
    const i64 slot = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (slot < unsort.edges) unsort.gradient[unsort.edge_ids[slot]] = unsort.by_slot[slot];
}
