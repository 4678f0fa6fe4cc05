// The gradient of the recurrent spikes, for several steps in one pass over the edges:
//   pending[b, k * neurons + column] += sum over the column's edges of weight * h[k, b, pair]
//   h[k, b, (target, type)]           = sum_r arrivals[k, b, target, r] * basis[type, r]
// k counts steps backwards, and `pending` is float [groups, ., WIDTH], for WIDTH batch rows a group.
// currents/tiles.py describes the stream of edges. Each of its segments costs an atomic, and those
// set the time. So h is rounded to Scalar: in 16 bits, tiles hold twice the pairs and halve them.
// Tiles lie in shared memory or, for a large network, in L2. All kernels may be launched early.
// Saves all but one read of the edges from DRAM for each pass.
#include "../currents/segments.cuh"
#include "../tensors/early.cuh"

#ifndef CHUNKS_IN_FLIGHT
#define CHUNKS_IN_FLIGHT 3
#endif
constexpr int TILE_THREADS = 1024, THREADS = 256;

struct Problem {
    const Index* pair_words;
    const void* rows;  // of h: 16 bits within a tile of shared memory, or 32 bits
    const Weights* weights;
    const Index* segment_columns;
    const i64* chunk_slices;
    const Receptors *arrivals, *basis;
    float* pending;
    i64 pairs, type_bits, neurons, batch, steps;
};

struct InShared {
    Problem problem;
    const i64 *tile_chunks, *part_chunks, *part_tiles;
    i64 parts, tile_pairs, group_floats;
};

// For one group, whose first row `arrivals` and `pending` point at.
struct InL2 {
    Problem problem;
    Scalar* h;  // [pairs + 1, steps, WIDTH]
    i64 batch_rows, chunks, share;
};

// A thread sums one piece of a row of h. Neighbours take the other pieces of the same segment, so
// that each atomic covers whole sectors.
template <int WIDTH>
struct Pieces {
    static constexpr int SIZE = WIDTH < 4 ? WIDTH : 4, COUNT = WIDTH / SIZE;
    using Piece = Pack<Scalar, SIZE>;
    using Row = Pack<Piece, COUNT>;

    __device__ static Row row(const Problem& problem, const Receptors* arrivals, int batch_rows,
                              Index word) {
        const Synapse pair(word, problem.type_bits);
        Row row;
#pragma unroll
        for (int b = 0; b < WIDTH; ++b) {
            // Rows past the batch repeat its last one: a branch would serialise the loads.
            const i64 source = min(b, batch_rows - 1) * problem.neurons + pair.target;
            row.at[b / SIZE].at[b % SIZE] = project(arrivals, source, problem.basis, pair.type);
        }
        return row;
    }

    // Adds up one lane's segments in some chunks. `read` gives the thread's piece of a row of h.
    template <typename RowIndex, int IN_FLIGHT, typename Read>
    __device__ static void stream(const Problem& problem, i64 first, int chunks, int lane,
                                  float* sums, Read read) {
        // Given 16-bit values, the compiler would wait for a prefetch to unpack them.
        constexpr int PER_WORD = 4 / sizeof(RowIndex);
        using Rows = Pack<unsigned, STEPS / PER_WORD>;
        const Rows* rows = static_cast<const Rows*>(problem.rows) + first * WARP + lane;
        using Words = Pack<unsigned, sizeof(Weights) / 4>;
        const Words* weights = reinterpret_cast<const Words*>(problem.weights) + first * WARP + lane;
        Rows next_rows[IN_FLIGHT];
        Words next_weights[IN_FLIGHT];
        const auto prefetch = [&](int buffer, int chunk) {
            const i64 at = i64(min(chunk, chunks - 1)) * WARP;
            next_rows[buffer] = load_once(rows + at);
            next_weights[buffer] = load_once(weights + at);
        };
#pragma unroll
        for (int buffer = 0; buffer < IN_FLIGHT; ++buffer) prefetch(buffer, buffer);

        const Index* columns = problem.segment_columns + problem.chunk_slices[first] * WARP + lane;
        Index column = *columns;
        Pack<float, SIZE> sum = {};
        bool is_open = false;
        for (int chunk = 0; chunk < chunks; chunk += IN_FLIGHT) {
#pragma unroll
            for (int buffer = 0; buffer < IN_FLIGHT; ++buffer) {
                if (chunk + buffer >= chunks) break;
                const auto row = [&](int step) {
                    return next_rows[buffer].at[step / PER_WORD] >> step % PER_WORD * 16;
                };
                const Weights weight = reinterpret_cast<const Weights&>(next_weights[buffer]);
                Piece values[STEPS];
#pragma unroll
                for (int step = 0; step < STEPS; ++step) {
                    values[step] = read(row(step) % LAST_STEP<RowIndex>);
                }
#pragma unroll
                for (int step = 0; step < STEPS; ++step) {
#pragma unroll
                    for (int b = 0; b < SIZE; ++b) {
                        sum.at[b] += float(weight.at[step]) * float(values[step].at[b]);
                    }
                    is_open = !(row(step) & LAST_STEP<RowIndex>);
                    if (is_open) continue;
                    atomic_add(sums + i64(column) * WIDTH, sum);
                    column = __ldcs(columns += WARP);
                    sum = {};
                }
                // Refilling the buffer earlier would need a copy of it, which waits for the load.
                prefetch(buffer, chunk + buffer + IN_FLIGHT);
            }
        }
        if (is_open) atomic_add(sums + i64(column) * WIDTH, sum);
    }
};

// Grid: groups * parts * steps. The blocks of one part run together, and share its edges in L2.
template <int WIDTH>
__device__ void sum_in_shared(const InShared& job) {
    using P = Pieces<WIDTH>;
    extern __shared__ float4 shared[];
    auto* const h = reinterpret_cast<typename P::Row*>(shared);
    const Problem& problem = job.problem;
    const unsigned steps = problem.steps, parts = job.parts;
    const i64 k = blockIdx.x % steps, part = blockIdx.x / steps % parts;
    const i64 group = blockIdx.x / steps / parts, first_row = k * problem.batch + group * WIDTH;
    const Receptors* arrivals = problem.arrivals + first_row * problem.neurons * PACKS_PER_ROW;
    const int batch_rows = min(problem.batch - group * WIDTH, i64(WIDTH));
    constexpr int TEAM = WARP * P::COUNT, TEAMS = TILE_THREADS / TEAM;
    const int piece = threadIdx.x % P::COUNT, team = threadIdx.x / TEAM;
    float* const sums =
        problem.pending + group * job.group_floats + k * problem.neurons * WIDTH + piece * P::SIZE;

    // Padding reads this row, so that a NaN elsewhere cannot leak through a zero weight.
    if (threadIdx.x == 0) h[job.tile_pairs] = {};
    i64 begin = job.part_chunks[part];
    const i64 end = job.part_chunks[part + 1];
    for (i64 tile = job.part_tiles[part]; begin < end; ++tile) {
        const Index* words = problem.pair_words + tile * job.tile_pairs;
        const int pairs = min(job.tile_pairs, problem.pairs - tile * job.tile_pairs);
        Index next = threadIdx.x < pairs ? words[threadIdx.x] : 0;
        for (int pair = threadIdx.x; pair < pairs; pair += TILE_THREADS) {
            const Index word = next;
            if (pair + TILE_THREADS < pairs) next = words[pair + TILE_THREADS];
            h[pair] = P::row(problem, arrivals, batch_rows, word);
        }
        __syncthreads();
        const i64 chunks = min(end, job.tile_chunks[tile + 1]) - begin;
        const i64 low = chunks * team / TEAMS, high = chunks * (team + 1) / TEAMS;
        if (low < high) {
            P::template stream<unsigned short, CHUNKS_IN_FLIGHT>(
                problem, begin + low, high - low, threadIdx.x % TEAM / P::COUNT, sums,
                [&](unsigned row) { return h[row].at[piece]; });
        }
        __syncthreads();
        begin += chunks;
    }
}

// Grid: (pairs + 1) * steps / THREADS.
template <int WIDTH>
__device__ void project_to_l2(const InL2& job) {
    using P = Pieces<WIDTH>;
    const Problem& problem = job.problem;
    const i64 thread = i64(blockIdx.x) * THREADS + threadIdx.x;
    const i64 pair = thread / problem.steps, first_row = thread % problem.steps * problem.batch;
    const Receptors* arrivals = problem.arrivals + first_row * problem.neurons * PACKS_PER_ROW;
    auto* const h = reinterpret_cast<typename P::Row*>(job.h);
    if (pair < problem.pairs) {
        h[thread] = P::row(problem, arrivals, job.batch_rows, problem.pair_words[pair]);
    } else if (pair == problem.pairs) {
        h[thread] = {};
    }
}

// A warp for each piece and step takes `share` chunks. Blocks start in the order of the stream, so
// all that run at once read the same tile or two.
template <int WIDTH>
__device__ void sum_in_l2(const InL2& job) {
    using P = Pieces<WIDTH>;
    const Problem& problem = job.problem;
    const unsigned pieces = P::COUNT * problem.steps;
    const i64 thread = i64(blockIdx.x) * THREADS + threadIdx.x, first = thread / pieces / WARP * job.share;
    if (first >= job.chunks) return;
    const unsigned piece = thread % pieces;
    const auto* h = reinterpret_cast<const typename P::Piece*>(job.h) + piece;
    float* const sums =
        problem.pending + piece / P::COUNT * problem.neurons * WIDTH + piece % P::COUNT * P::SIZE;
    P::template stream<unsigned, 2>(
        problem, first, min(job.share, job.chunks - first), thread / pieces % WARP, sums,
        [&](unsigned row) { return load_read_only(h + i64(row) * pieces); });
}

#define KERNEL(NAME, WIDTH, Job, BLOCK)                                                          \
    extern "C" __global__ __launch_bounds__(BLOCK) void glif_##NAME##_##WIDTH(const Job job) { \
        await_earlier_kernels();                                                                 \
        let_next_kernel_start();                                                                 \
        NAME<WIDTH>(job);                                                                        \
    }
#define KERNELS_OF_WIDTH(WIDTH)                          \
    KERNEL(sum_in_shared, WIDTH, InShared, TILE_THREADS) \
    KERNEL(project_to_l2, WIDTH, InL2, THREADS)          \
    KERNEL(sum_in_l2, WIDTH, InL2, THREADS)
KERNELS_OF_WIDTH(1)
KERNELS_OF_WIDTH(4)
KERNELS_OF_WIDTH(8)

extern "C" __global__ void glif_weights_for_shared(const FillShadow job) {
    fill_shadow<unsigned short>(job);
}

extern "C" __global__ void glif_weights_for_l2(const FillShadow job) { fill_shadow<unsigned>(job); }
