// The spike gradient of spike_gradient.cu, for tiles that are far larger and stay in L2.
// `project` writes h [pairs + 1, WIDTH] for WIDTH batch rows to device memory; the last row is zero.
// `gather` streams the edges past it, and adds each segment to float sums [columns, WIDTH].
// Blocks start in the order of the stream, so all that run at once read the same tile or two.
// Costs a read of L2 for each edge, and saves the atomic in DRAM that nearly each would need.
#pragma once
#include "segments.cuh"

constexpr int GATHER_THREADS = 256;
using WideRows = Pack<unsigned, STEPS>;  // of h

// One thread per row of h.
template <int WIDTH>
__device__ void project_pairs(const Index* pair_words, i64 pairs, i64 type_bits, i64 neurons,
                              const Receptors* upstream, const Receptors* basis, int batch_rows,
                              typename PairRow<WIDTH>::Values* h) {
    constexpr int HALVES = PairRow<WIDTH>::HALVES;
    const i64 pair = i64(blockIdx.x) * GATHER_THREADS + threadIdx.x;
    if (pair < pairs) {
        const Synapse synapse(pair_words[pair], type_bits);
        PairRow<WIDTH>::write(h + pair * HALVES, synapse, upstream, basis, neurons, batch_rows);
    } else if (pair == pairs) {
        for (int half = 0; half < HALVES; ++half) h[pair * HALVES + half] = {};
    }
}

// WARP * HALVES threads take `share` chunks. Neighbours take the halves of one segment, so that
// each load and each atomic covers a whole 32-byte sector.
template <int WIDTH>
__device__ void gather(const WideRows* __restrict__ rows, const Index* __restrict__ segment_columns,
                       const i64* __restrict__ chunk_slices, i64 chunks, i64 share,
                       const Weights* __restrict__ weights,
                       const typename PairRow<WIDTH>::Values* __restrict__ h, float* sums) {
    constexpr int PACK = PairRow<WIDTH>::PACK, HALVES = PairRow<WIDTH>::HALVES;
    using Values = Pack<float, PACK>;
    const i64 thread = i64(blockIdx.x) * GATHER_THREADS + threadIdx.x;
    const int half = thread % HALVES, lane = thread / HALVES % WARP;
    const i64 first = thread / (HALVES * WARP) * share, end = min(first + share, chunks);
    if (first >= end) return;

    const Index* columns = segment_columns + chunk_slices[first] * WARP + lane;
    Index column = *columns;
    WideRows row = load_once(rows + first * WARP + lane);
    Values sum = {};
    for (i64 chunk = first; chunk < end; ++chunk) {
        Values values[STEPS];
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            values[step] = h[i64(row.at[step] % LAST_STEP<unsigned>) * HALVES + half];
        }
        const Weights weight = load_once(weights + chunk * WARP + lane);
        const WideRows next = load_once(rows + min(chunk + 1, end - 1) * WARP + lane);
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
#pragma unroll
            for (int b = 0; b < PACK; ++b) sum.at[b] += float(weight.at[step]) * values[step].at[b];
            // The share may end inside a slice.
            if (row.at[step] & LAST_STEP<unsigned> || (step == STEPS - 1 && chunk == end - 1)) {
                atomic_add(sums + i64(column) * WIDTH + half * PACK, sum);
                column = __ldcs(columns += WARP);
                sum = Values{};
            }
        }
        row = next;
    }
}

#define GATHER_KERNELS_OF_WIDTH(WIDTH)                                                            \
    extern "C" __global__ __launch_bounds__(GATHER_THREADS) void currents_project_##WIDTH(        \
        const Index* pair_words, i64 pairs, i64 type_bits, i64 neurons, const Receptors* upstream, \
        const Receptors* basis, i64 batch_rows, PairRow<WIDTH>::Values* h) {                      \
        project_pairs<WIDTH>(pair_words, pairs, type_bits, neurons, upstream, basis, batch_rows,  \
                             h);                                                                  \
    }                                                                                             \
    extern "C" __global__ __launch_bounds__(GATHER_THREADS) void currents_gather_##WIDTH(         \
        const WideRows* rows, const Index* segment_columns, const i64* chunk_slices, i64 chunks,  \
        i64 share, const Weights* weights, const PairRow<WIDTH>::Values* h, float* sums) {        \
        gather<WIDTH>(rows, segment_columns, chunk_slices, chunks, share, weights, h, sums);      \
    }
GATHER_KERNELS_OF_WIDTH(1)
GATHER_KERNELS_OF_WIDTH(4)
GATHER_KERNELS_OF_WIDTH(8)

SHADOW_KERNEL(currents_gather_shadow, unsigned)
