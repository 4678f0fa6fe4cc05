// One step of a GLIF3 network and of its backward pass; cell.h and pathway.h have the equations.
// Forward is `advance`, then `deliver` for each pathway. Backward is `step_back`, the dense spike
// gradient of currents/spike_gradient.cu, then `learn` for each pathway that trains.
// State is float, and is updated in place. Scalar is the compute dtype.
// Saves the cell's elementwise launches, the array of currents, and all of autograd's tape
// but one voltage and two bits for each cell and step.
#include "../currents/walk.cuh"
#include "pathway.h"

namespace {

template <typename Load, typename Use>
__device__ void walk(const Pathway& pathway, Load load, Use use) {
    const auto activity = [&](i64 b, i64 column) { return pathway.activity(b, column); };
    for_active_edges(blockIdx.x, activity, pathway.offsets, pathway.columns, load, use);
}

__device__ i64 thread_number() { return i64(blockIdx.x) * THREADS + threadIdx.x; }

}  // namespace

// Grid: (neurons / THREADS, batch).
extern "C" __global__ __launch_bounds__(THREADS) void glif_advance(const Advance advance) {
    const i64 n = thread_number();
    if (n < advance.tape.neurons) advance(blockIdx.y, n);
}

// Grid: (neurons * width / THREADS, batch / width). Threads lie as `pending` does, and a block
// still reads whole cache lines of each batch row.
extern "C" __global__ __launch_bounds__(THREADS) void glif_step_back(const StepBack step_back) {
    const unsigned width = step_back.width;
    const i64 n = i64(blockIdx.x) * (THREADS / width) + threadIdx.x / width;
    const i64 lane = threadIdx.x % width;
    if (n < step_back.tape.neurons && blockIdx.y * width + lane < step_back.tape.batch) {
        step_back(blockIdx.y, lane, n);
    }
}

// Grid: that of walk.cuh.
extern "C" __global__ __launch_bounds__(THREADS) void glif_deliver(const Deliver deliver) {
    struct Edge {
        Index word;
        float weight;
    };
    const Pathway& pathway = deliver.pathway;
    walk(
        pathway,
        [&](Index slot) { return Edge{pathway.words[slot], float(deliver.weights[slot])}; },
        [&](i64 b, float activity, Edge edge) {
            const Synapse synapse(edge.word, pathway.type_bits);
            const Row shares = deliver.table[synapse.type];
            float* rise = deliver.rise[b * pathway.neurons + synapse.target].at;
#pragma unroll
            for (int first = 0; first < RECEPTORS; first += RECEPTOR_PACK) {
                Pack<float, RECEPTOR_PACK> charge;
#pragma unroll
                for (int r = 0; r < RECEPTOR_PACK; ++r) {
                    charge.at[r] = activity * edge.weight * shares.at[first + r];
                }
                atomic_add(rise + first, charge);
            }
        });
}

// Grid: that of walk.cuh. In the order of the slots, a warp's atomics fall on adjacent addresses.
extern "C" __global__ __launch_bounds__(THREADS) void glif_learn(const Learn learn) {
    struct Edge {
        Index word, slot;
    };
    const Pathway& pathway = learn.pathway;
    const Receptors* arrivals = reinterpret_cast<const Receptors*>(learn.arrivals);
    const Receptors* basis = reinterpret_cast<const Receptors*>(learn.basis);
    walk(
        pathway, [&](Index slot) { return Edge{pathway.words[slot], slot}; },
        [&](i64 b, float activity, Edge edge) {
            const Synapse synapse(edge.word, pathway.type_bits);
            const i64 row = b * pathway.neurons + synapse.target;
            const float h = project(arrivals, row, basis, synapse.type);
            atomicAdd(learn.gradient + edge.slot, activity * h);
        });
}

// Grid: edges / THREADS.
extern "C" __global__ __launch_bounds__(THREADS) void glif_unsort(const Unsort unsort) {
    const i64 slot = thread_number();
    if (slot < unsort.edges) unsort.gradient[unsort.edge_ids[slot]] = unsort.by_slot[slot];
}
