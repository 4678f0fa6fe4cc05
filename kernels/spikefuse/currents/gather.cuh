// The spike gradient of spike_gradient.cu, for tiles that are far larger and stay in L2.
// `project` writes h [pairs + 1, WIDTH] for WIDTH batch rows to device memory; its last row is 0.
// `gather` streams the edges past it, and adds each segment to float sums [columns, WIDTH].
// Blocks start in the order of the stream, so all that run at once read the same tile or two.
// Costs one read of L2 for each edge. With small tiles, nearly every edge would need an atomic in
// DRAM instead.
#pragma once
#include "segments.cuh"

constexpr int GATHER_THREADS = 256;
using WideRows = Pack<unsigned, STEPS>;  // of h

struct Project {
    const Index* pair_words;
    const i64* warp_pairs;  // the first of each warp's, sorted by target
    i64 pairs, type_bits, neurons;
    const Receptors *upstream, *basis;
    i64 batch_rows;
    float* h;
};

struct Gather {
    const WideRows* rows;
    const Index* segment_columns;
    const i64* chunk_slices;
    i64 chunks, share;
    const Weights* weights;
    const float* h;
    float* sums;
};

// One thread per row of h. Neighbouring warps take the same targets, and share their loads in L1.
template <int WIDTH>
__device__ void project_pairs(const Project& job) {
    auto* h = reinterpret_cast<typename PairRow<WIDTH>::Values*>(job.h);
    constexpr int HALVES = PairRow<WIDTH>::HALVES;
    const i64 warp = (i64(blockIdx.x) * GATHER_THREADS + threadIdx.x) / WARP;
    if (warp > job.pairs / WARP) return;
    const i64 pair = __ldg(job.warp_pairs + warp) + threadIdx.x % WARP;
    if (pair < job.pairs) {
        const Synapse synapse(job.pair_words[pair], job.type_bits);
        PairRow<WIDTH>::write(h + pair * HALVES, synapse, job.upstream, job.basis, job.neurons,
                              job.batch_rows);
    } else if (pair == job.pairs) {
        for (int half = 0; half < HALVES; ++half) h[pair * HALVES + half] = {};
    }
}

// WARP * HALVES threads take `share` chunks. Neighbours take the halves of one segment, so that
// each load and each atomic covers a whole 32-byte sector.
template <int WIDTH>
__device__ void gather(const Gather& job) {
    constexpr int PACK = PairRow<WIDTH>::PACK, HALVES = PairRow<WIDTH>::HALVES;
    using Values = Pack<float, PACK>;
    const Values* h = reinterpret_cast<const Values*>(job.h);
    const i64 thread = i64(blockIdx.x) * GATHER_THREADS + threadIdx.x;
    const int half = thread % HALVES, lane = thread / HALVES % WARP;
    const i64 first = thread / (HALVES * WARP) * job.share;
    const i64 end = min(first + job.share, job.chunks);
    if (first >= end) return;

    const Index* columns = job.segment_columns + __ldg(job.chunk_slices + first) * WARP + lane;
    Index column = *columns;
    WideRows row = load_once(job.rows + first * WARP + lane);
    Values sum = {};
    for (i64 chunk = first; chunk < end; ++chunk) {
        Values values[STEPS];
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const i64 pair = row.at[step] % LAST_STEP<unsigned>;
            values[step] = load_read_only(h + pair * HALVES + half);
        }
        const Weights weight = load_once(job.weights + chunk * WARP + lane);
        const WideRows next = load_once(job.rows + min(chunk + 1, end - 1) * WARP + lane);
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
#pragma unroll
            for (int b = 0; b < PACK; ++b) sum.at[b] += float(weight.at[step]) * values[step].at[b];
            // The share may end inside a slice.
            if (row.at[step] & LAST_STEP<unsigned> || (step == STEPS - 1 && chunk == end - 1)) {
                atomic_add(job.sums + i64(column) * WIDTH + half * PACK, sum);
                column = __ldcs(columns += WARP);
                sum = Values{};
            }
        }
        row = next;
    }
}

#define GATHER_KERNELS_OF_WIDTH(WIDTH)                                                     \
    extern "C" __global__ __launch_bounds__(GATHER_THREADS) void currents_project_##WIDTH( \
        const Project job) {                                                               \
        project_pairs<WIDTH>(job);                                                         \
    }                                                                                      \
    extern "C" __global__ __launch_bounds__(GATHER_THREADS) void currents_gather_##WIDTH(  \
        const Gather job) {                                                                \
        gather<WIDTH>(job);                                                                \
    }
GATHER_KERNELS_OF_WIDTH(1)
GATHER_KERNELS_OF_WIDTH(4)
GATHER_KERNELS_OF_WIDTH(8)

extern "C" __global__ void currents_gather_shadow(const FillShadow job) {
    fill_shadow<unsigned>(job);
}
