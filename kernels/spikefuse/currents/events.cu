// The event-driven half of the synaptic currents: only columns with S > 0 do work.
//   currents[b, target, r] += S[b, column] * weight * basis[type, r]
//   weight_gradient[edge]  += S[b, column] * sum_r upstream[b, target, r] * basis[type, r]
// S is [batch, columns]. CSR rows are source columns; slot j holds words[j] and edge_ids[j].
// Both outputs are float and must be zero at launch.
// Grid: (batch * spans, splits). A block scans one span of one row of S, then spreads the span's
// active edges evenly over its threads, so a hub costs no more per edge than any other neuron.
// Saves the list of active edges, its [active, R] products and every host synchronisation.
#include "types.cuh"
#include "untile.cuh"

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
// several loads are under way before the first atomic, which the compiler would not pass.
template <typename Load, typename Use>
__device__ void for_active_edges(unsigned block, const Scalar* __restrict__ spikes,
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
            begin[i] = offsets[first_column + i * THREADS];
            end[i] = offsets[first_column + i * THREADS + 1];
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
        blockIdx.x, spikes, offsets, columns,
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

// The weight gradient, behind `untile_blocks` more blocks that finish the spike gradient. They
// share a launch because at small batches the host sets the pace. Either part may be empty.
extern "C" __global__ __launch_bounds__(THREADS) void currents_finish_backward(
    const Index* __restrict__ offsets, const Index* __restrict__ words,
    const Index* __restrict__ edge_ids, i64 type_bits, i64 neurons, i64 columns,
    const Scalar* __restrict__ spikes, const Receptors* __restrict__ basis,
    const Receptors* __restrict__ upstream, float* __restrict__ weight_gradient, i64 untile_blocks,
    i64 width, i64 batch, const float* __restrict__ sums, Scalar* __restrict__ spike_gradient) {
    if (blockIdx.x < untile_blocks) {
        if (blockIdx.y > 0) return;
        if (width == 1) untile<1>(sums, batch, columns, spike_gradient);
        else if (width == 4) untile<4>(sums, batch, columns, spike_gradient);
        else untile<8>(sums, batch, columns, spike_gradient);
        return;
    }
    struct Edge {
        Index word, id;
    };
    for_active_edges(
        blockIdx.x - untile_blocks, spikes, offsets, columns,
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
