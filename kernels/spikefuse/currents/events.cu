// The event-driven half of the synaptic currents: only columns with S > 0 do work.
//   currents[b, target, r] += S[b, column] * weight * basis[type, r]
//   weight_gradient[edge]  += S[b, column] * sum_r upstream[b, target, r] * basis[type, r]
// S is [batch, columns]. CSR rows are source columns; slot j holds words[j] and edge_ids[j].
// Both outputs are float and must be zero at launch. walk.cuh gives the grid.
// Saves the list of active edges, its [active, R] products and every host synchronisation.
#include "../tensors/early.cuh"
#include "transpose.cuh"
#include "types.cuh"
#include "walk.cuh"

struct Network {
    const Index *offsets, *words, *edge_ids;
    i64 type_bits, neurons, columns;
};

struct Forward {
    Network network;
    const Scalar* spikes;
    const Receptors* basis;
    const float* masters;
    const Scalar* shadow;  // in CSR order; if it is null, the masters are rounded as they are read
    float* currents;
};

extern "C" __global__ __launch_bounds__(THREADS) void currents_forward(const Forward job) {
    const Network& network = job.network;
    struct Edge {
        Index word;
        float weight;
    };
    for_active_edges(
        blockIdx.x, job.spikes, network.offsets, network.columns,
        [&](Index slot) {
            const Scalar weight = job.shadow
                                      ? __ldg(job.shadow + slot)
                                      : Scalar(__ldg(job.masters + __ldg(network.edge_ids + slot)));
            return Edge{__ldg(network.words + slot), float(weight)};
        },
        [&](i64 b, float activity, Edge edge) {
            const Synapse synapse(edge.word, network.type_bits);
            float* row = job.currents + (b * network.neurons + synapse.target) * RECEPTORS;
#pragma unroll 4
            for (int pack = 0; pack < PACKS_PER_ROW; ++pack) {
                const Receptors q = load_read_only(job.basis + synapse.type * PACKS_PER_ROW + pack);
                Pack<float, RECEPTOR_PACK> charge;
#pragma unroll
                for (int r = 0; r < RECEPTOR_PACK; ++r) {
                    charge.at[r] = activity * edge.weight * float(q.at[r]);
                }
                atomic_add(row + pack * RECEPTOR_PACK, charge);
            }
        });
}

struct FinishBackward {
    Network network;
    const Scalar* spikes;
    const Receptors *basis, *upstream;
    float* weight_gradient;
    i64 transpose_blocks, width, batch;
    const float* sums;
    Scalar* spike_gradient;
};

// Two tasks share this launch, as the host sets the pace at small batches. Either may be empty.
// The first blocks add up the weight gradient, and may start while spike_gradient.cu still runs.
// The last `transpose_blocks` wait for that kernel to end, and then turn its sums into the spike
// gradient. With a `width` of 0 they only wait.
extern "C" __global__ __launch_bounds__(THREADS) void currents_finish_backward(
    const FinishBackward job) {
    const Network& network = job.network;
    if (const unsigned walkers = gridDim.x - job.transpose_blocks; blockIdx.x >= walkers) {
        if (blockIdx.y + 1 < gridDim.y) return;
        await_earlier_kernels();
        const unsigned block = blockIdx.x - walkers;
        const i64 width = job.width, batch = job.batch, columns = network.columns;
        if (width == 1) transpose<1>(block, job.sums, batch, columns, job.spike_gradient);
        else if (width == 4) transpose<4>(block, job.sums, batch, columns, job.spike_gradient);
        else if (width == 8) transpose<8>(block, job.sums, batch, columns, job.spike_gradient);
        return;
    }
    struct Edge {
        Index word, id;
    };
    for_active_edges(
        blockIdx.x, job.spikes, network.offsets, network.columns,
        [&](Index slot) {
            return Edge{__ldg(network.words + slot), __ldg(network.edge_ids + slot)};
        },
        [&](i64 b, float activity, Edge edge) {
            const Synapse synapse(edge.word, network.type_bits);
            const i64 row = b * network.neurons + synapse.target;
            const float h = project(job.upstream, row, job.basis, synapse.type);
            atomicAdd(job.weight_gradient + edge.id, activity * h);
        });
}

// shadow[slot] = masters[edge_ids[slot]], rounded. One thread per slot.
extern "C" __global__ void currents_csr_shadow(const Index* __restrict__ edge_ids, i64 edges,
                                               const float* __restrict__ masters,
                                               Scalar* __restrict__ shadow) {
    const i64 slot = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (slot < edges) shadow[slot] = Scalar(masters[edge_ids[slot]]);
}
