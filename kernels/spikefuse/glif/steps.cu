// The steps of a GLIF3 network and of its backward pass; cell.h and pathway.h have the equations.
// A step forward is `advance`, then `deliver`. Backward, LEAD + 1 steps at a time are `step_back`,
// the dense gradient of spike_gradient.cu, then `learn`.
// State is float, and is updated in place. Scalar is the compute dtype.
// All may be launched early. Each lets the next kernel start only once the one before has ended.
// Saves the cell's elementwise launches, the array of currents, and all of autograd's tape
// but one voltage and two bits for each cell and step.
#include "../currents/walk.cuh"
#include "../tensors/early.cuh"

#ifndef NEST
#define NEST 0
#endif
constexpr int LEAD = NEST ? 1 : 2;

#include "pathway.h"

namespace {

__device__ void take_turn() {
    await_earlier_kernels();
    let_next_kernel_start();
}

__device__ unsigned blocks_of_member(const Pathways& all) {
    return all.first.blocks + all.second.blocks + all.third.blocks;
}

// Calls use(pathway, S, load(pathway, slot)) for the active edges of one block's rows.
// The inputs' blocks come first, since they tend to have more active edges.
template <typename Load, typename Use>
__device__ void walk(const Pathways& all, unsigned block, i64 step, i64 b, Load load, Use use) {
    using Edge = decltype(load(all.first, 0));
    const auto walk_span = [&](const Pathway& pathway, i64 span) {
        const i64 first = span * pathway.span;
        for_active_edges(
            0, [&](i64, i64 row) { return all.activity(pathway, step, b, first + row); },
            pathway.offsets + first, unsigned(min(pathway.span, pathway.rows - first)),
            [&](Index slot) { return load(pathway, slot); },
            [&](i64, float activity, Edge edge) { use(pathway, activity, edge); });
    };
    const unsigned third = all.third.blocks, second = third + all.second.blocks;
    if (block < third) walk_span(all.third, block);
    else if (block < second) walk_span(all.second, block - third);
    else walk_span(all.first, block - second);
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
    struct Edge {
        Index word;
        float weight;
    };
    take_turn();
    const Pathways& all = deliver.pathways;
    const unsigned blocks = blocks_of_member(all), b = blockIdx.x / blocks;
    Row* const rise = deliver.rise + b * all.neurons;
    walk(
        all, blockIdx.x % blocks, deliver.step, b,
        [](const Pathway& pathway, Index slot) {
            return Edge{__ldcs(pathway.words + slot), float(__ldcs(pathway.weights() + slot))};
        },
        [&](const Pathway& pathway, float activity, Edge edge) {
            const Synapse synapse(edge.word, pathway.type_bits);
            const Row shares = deliver.table[synapse.type];
#pragma unroll
            for (int first = 0; first < RECEPTORS; first += RECEPTOR_PACK) {
                Pack<float, RECEPTOR_PACK> charge;
#pragma unroll
                for (int r = 0; r < RECEPTOR_PACK; ++r) {
                    charge.at[r] = activity * edge.weight * shares.at[first + r];
                }
                atomic_add(rise[synapse.target].at + first, charge);
            }
        });
}

// Grid: steps * batch * the pathways' blocks.
// In the order of the slots, a warp's atomics fall on adjacent addresses.
extern "C" __global__ __launch_bounds__(THREADS) void glif_learn(const Learn learn) {
    struct Edge {
        Index word, slot;
    };
    // One block always waits, so that this kernel ends after the one before it.
    if (!learn.overlaps || blockIdx.x == gridDim.x - 1) take_turn();
    const Pathways& all = learn.pathways;
    const unsigned blocks = blocks_of_member(all), row = blockIdx.x / blocks, batch = all.batch;
    const auto* arrivals = reinterpret_cast<const Receptors*>(learn.arrivals + row * all.neurons);
    const auto* basis = reinterpret_cast<const Receptors*>(learn.basis);
    walk(
        all, blockIdx.x % blocks, learn.latest_step - row / batch, row % batch,
        [](const Pathway& pathway, Index slot) { return Edge{__ldcs(pathway.words + slot), slot}; },
        [&](const Pathway& pathway, float activity, Edge edge) {
            const Synapse synapse(edge.word, pathway.type_bits);
            const float h = project(arrivals, synapse.target, basis, synapse.type);
            atomicAdd(pathway.gradient() + edge.slot, activity * h);
        });
}

// Grid: edges / THREADS.
extern "C" __global__ __launch_bounds__(THREADS) void glif_unsort(const Unsort unsort) {
    take_turn();
    const i64 slot = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (slot < unsort.edges) unsort.gradient[unsort.edge_ids[slot]] = unsort.by_slot[slot];
}
