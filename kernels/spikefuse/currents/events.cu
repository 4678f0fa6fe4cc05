// The event-driven half of the synaptic currents: only columns with S > 0 do work.
//   currents[b, target, r] += S[b, column] * weight * basis[type, r]
//   weight_gradient[edge]  += S[b, column] * sum_r upstream[b, target, r] * basis[type, r]
// S is [batch, columns]. CSR rows are source columns; slot j holds words[j] and edge_ids[j].
// Both outputs are float and must be zero at launch. walk.cuh gives the grid.
// Saves the list of active edges, its [active, R] products and every host synchronisation.
#include "../tensors/early.cuh"
#include "types.cuh"
#include "untile.cuh"
#include "walk.cuh"

// Reads `shadow`, in CSR order, unless it is null; then it rounds the masters as it goes.
extern "C" __global__ __launch_bounds__(THREADS) void currents_forward(
    const Index* __restrict__ offsets, const Index* __restrict__ words,
    const Index* __restrict__ edge_ids, i64 type_bits, i64 neurons, i64 columns,
    const Scalar* __restrict__ spikes, const Receptors* __restrict__ basis,
    const float* __restrict__ masters, const Scalar* __restrict__ shadow,
    float* __restrict__ currents) {
    struct Edge {
        Index word;
        float weight;
    };
    for_active_edges(
        blockIdx.x, DenseActivity{spikes, columns}, offsets, columns,
        [=](Index slot) {
            const Scalar weight = shadow ? shadow[slot] : Scalar(masters[edge_ids[slot]]);
            return Edge{words[slot], float(weight)};
        },
        [=](i64 b, float activity, Edge edge) {
            const Synapse synapse(edge.word, type_bits);
            float* row = currents + (b * neurons + synapse.target) * RECEPTORS;
#pragma unroll 4
            for (int pack = 0; pack < PACKS_PER_ROW; ++pack) {
                const Receptors q = basis[synapse.type * PACKS_PER_ROW + pack];
                Pack<float, RECEPTOR_PACK> charge;
#pragma unroll
                for (int r = 0; r < RECEPTOR_PACK; ++r) {
                    charge.at[r] = activity * edge.weight * float(q.at[r]);
                }
                atomic_add(row + pack * RECEPTOR_PACK, charge);
            }
        });
}

// The weight gradient, which starts wherever spike_gradient.cu has ended. The last `untile_blocks`
// wait for all of that kernel, and finish the spike gradient; with a `width` of 0 they only wait.
// The two share a launch because at small batches the host sets the pace. Either part may be empty.
extern "C" __global__ __launch_bounds__(THREADS) void currents_finish_backward(
    const Index* __restrict__ offsets, const Index* __restrict__ words,
    const Index* __restrict__ edge_ids, i64 type_bits, i64 neurons, i64 columns,
    const Scalar* __restrict__ spikes, const Receptors* __restrict__ basis,
    const Receptors* __restrict__ upstream, float* __restrict__ weight_gradient, i64 untile_blocks,
    i64 width, i64 batch, const float* sums, Scalar* __restrict__ spike_gradient) {
    if (const unsigned walkers = gridDim.x - untile_blocks; blockIdx.x >= walkers) {
        if (blockIdx.y + 1 < gridDim.y) return;
        await_earlier_kernels();
        const unsigned block = blockIdx.x - walkers;
        if (width == 1) untile<1>(block, sums, batch, columns, spike_gradient);
        else if (width == 4) untile<4>(block, sums, batch, columns, spike_gradient);
        else if (width == 8) untile<8>(block, sums, batch, columns, spike_gradient);
        return;
    }
    struct Edge {
        Index word, id;
    };
    for_active_edges(
        blockIdx.x, DenseActivity{spikes, columns}, offsets, columns,
        [=](Index slot) { return Edge{words[slot], edge_ids[slot]}; },
        [=](i64 b, float activity, Edge edge) {
            const Synapse synapse(edge.word, type_bits);
            const float h = project(upstream, b * neurons + synapse.target, basis, synapse.type);
            atomicAdd(weight_gradient + edge.id, activity * h);
        });
}

// shadow[slot] = masters[edge_ids[slot]], rounded. One thread per slot.
extern "C" __global__ void currents_csr_shadow(const Index* __restrict__ edge_ids, i64 edges,
                                               const float* __restrict__ masters,
                                               Scalar* __restrict__ shadow) {
    const i64 slot = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (slot < edges) shadow[slot] = Scalar(masters[edge_ids[slot]]);
}
