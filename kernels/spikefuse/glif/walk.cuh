// The walk over the active edges of a launch's pathways, for one step and member of the batch.
// A block queues the active rows of its span, and each warp then visits one row at a time.
// walks.py cuts the columns into short rows, so a hub is shared out like any other edges.
#pragma once
#include "pathway.h"

constexpr int THREADS = 256;
constexpr int ROWS_PER_THREAD = 4, LONGEST_SPAN = THREADS * ROWS_PER_THREAD;
constexpr int EDGES_PER_LANE = 4;  // in the longest row

struct ActiveRows {
    unsigned count;
    unsigned short rows[LONGEST_SPAN];
    float activity[LONGEST_SPAN];
};

__device__ inline void queue_active_rows(ActiveRows& queue, const Activity activity,
                                         const Index* row_columns, unsigned rows) {
    unsigned columns[ROWS_PER_THREAD];
    float values[ROWS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        columns[i] = __ldg(row_columns + min(threadIdx.x + i * THREADS, rows - 1));
    }
    activity.read(columns, values);
    if (threadIdx.x == 0) queue.count = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        const unsigned row = threadIdx.x + i * THREADS;
        if (row < rows && values[i] > 0) {
            const unsigned place = atomicAdd(&queue.count, 1u);
            queue.rows[place] = row, queue.activity[place] = values[i];
        }
    }
    __syncthreads();
}

__device__ inline unsigned blocks_of_member(const Pathways& all) {
    return all.first.blocks + all.second.blocks + all.third.blocks;
}

// Calls use(pathway, slot, synapse, S * load(pathway, slot, synapse)) for each active edge.
// The two are apart so that all loads start before the first atomic.
template <typename Load, typename Use>
__device__ void walk(const Pathways& all, unsigned block, i64 step, i64 b, Load load, Use use) {
    __shared__ ActiveRows queue;
    const auto walk_span = [&](const Pathway& pathway, unsigned span) {
        const i64 first = span * pathway.span;
        const unsigned rows = min(pathway.span, pathway.rows - first);
        queue_active_rows(queue, all.activity(pathway, step, b), pathway.row_columns + first, rows);
        for (unsigned place = threadIdx.x / WARP; place < queue.count; place += THREADS / WARP) {
            const Index* offsets = pathway.offsets + first + queue.rows[place];
            const Index begin = __ldg(offsets);
            const unsigned edges = __ldg(offsets + 1) - begin, lane = threadIdx.x % WARP;
            Index words[EDGES_PER_LANE];
            float values[EDGES_PER_LANE];
#pragma unroll
            for (int i = 0; i < EDGES_PER_LANE; ++i) {
                // Spare lanes repeat the last edge: a branch would serialise the loads.
                const Index slot = begin + min(lane + i * WARP, edges - 1);
                words[i] = __ldcs(pathway.words + slot);
                values[i] = load(pathway, slot, Synapse(words[i], pathway.type_bits));
            }
            const float activity = queue.activity[place];
#pragma unroll
            for (int i = 0; i < EDGES_PER_LANE; ++i) {
                if (lane + i * WARP >= edges) break;
                const Synapse synapse(words[i], pathway.type_bits);
                use(pathway, begin + lane + i * WARP, synapse, activity * values[i]);
            }
        }
    };
    // The inputs come first, since their blocks tend to have more active rows.
    const unsigned third = all.third.blocks, second = third + all.second.blocks;
    if (block < third) walk_span(all.third, block);
    else if (block < second) walk_span(all.second, block - third);
    else walk_span(all.first, block - second);
}
