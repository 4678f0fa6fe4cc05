// The walk over the edges of the columns with S > 0. CSR rows are source columns.
// Grid: (batch * spans, splits). A block scans one span of one row of S, then spreads the span's
// active edges evenly over its threads, so a hub costs no more per edge than any other neuron.
#pragma once
#include "types.cuh"

constexpr int THREADS = 256;
constexpr int COLUMNS_PER_THREAD = 4;
constexpr int SPAN = THREADS * COLUMNS_PER_THREAD;
constexpr int EDGES_IN_FLIGHT = 2;

// The active rows of a span, laid end to end.
struct ActiveRows {
    Index edges_before[SPAN];
    Index slot_shift[SPAN];  // CSR slot minus position in the span's run of edges
    float activity[SPAN];
    Index warp_edges[THREADS / WARP];
    int warp_rows[THREADS / WARP];
};

template <typename T>
__device__ T sum_through_lane(T value) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % WARP >= distance) value += below;
    }
    return value;
}

// Calls use(b, S[b, column], load(slot)) for each active edge. The two steps are apart so that
// several loads start before the first atomic; the compiler would not move a load past one.
template <typename Load, typename Use>
__device__ void for_active_edges(unsigned block, const Scalar* spikes,
                                 const Index* __restrict__ offsets, i64 columns, Load load,
                                 Use use) {
    __shared__ ActiveRows active;
    const unsigned spans = (columns + SPAN - 1) / SPAN;
    const i64 b = block / spans;
    const i64 first_column = i64(block % spans) * SPAN + threadIdx.x;

    float activity[COLUMNS_PER_THREAD];
    Index begin[COLUMNS_PER_THREAD] = {}, end[COLUMNS_PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
        const i64 column = first_column + i * THREADS;
        activity[i] = column < columns ? float(__ldcs(spikes + b * columns + column)) : 0.f;
    }
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
        if (activity[i] > 0) {
            begin[i] = __ldg(offsets + first_column + i * THREADS);
            end[i] = __ldg(offsets + first_column + i * THREADS + 1);
        }
    }

    int own_rows = 0;
    Index own_edges = 0;
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
        own_rows += end[i] > begin[i];
        own_edges += end[i] - begin[i];
    }
    int row = sum_through_lane(own_rows);
    Index position = sum_through_lane(own_edges);
    if (threadIdx.x % WARP == WARP - 1) {
        active.warp_rows[threadIdx.x / WARP] = row;
        active.warp_edges[threadIdx.x / WARP] = position;
    }
    __syncthreads();

    row -= own_rows;
    position -= own_edges;
    int rows = 0;
    Index edges = 0;
    for (int warp = 0; warp < THREADS / WARP; ++warp) {
        if (warp == threadIdx.x / WARP) {
            row += rows;
            position += edges;
        }
        rows += active.warp_rows[warp];
        edges += active.warp_edges[warp];
    }
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; ++i) {
        if (end[i] > begin[i]) {
            active.edges_before[row] = position;
            active.slot_shift[row] = begin[i] - position;
            active.activity[row++] = activity[i];
            position += end[i] - begin[i];
        }
    }
    __syncthreads();

    constexpr int STRIDE = THREADS * EDGES_IN_FLIGHT;
    for (i64 first = blockIdx.y * STRIDE + threadIdx.x; first < edges;
         first += gridDim.y * STRIDE) {
        decltype(load(0)) loaded[EDGES_IN_FLIGHT];
        float value[EDGES_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < EDGES_IN_FLIGHT; ++i) {
            if (first + i * THREADS >= edges) break;
            const Index wanted = first + i * THREADS;
            int low = 0, high = rows;
            while (high - low > 1) {
                const int middle = (low + high) / 2;
                if (active.edges_before[middle] <= wanted) low = middle;
                else high = middle;
            }
            loaded[i] = load(Index(active.slot_shift[low] + wanted));
            value[i] = active.activity[low];
        }
#pragma unroll
        for (int i = 0; i < EDGES_IN_FLIGHT; ++i) {
            if (first + i * THREADS < edges) use(b, value[i], loaded[i]);
        }
    }
}
