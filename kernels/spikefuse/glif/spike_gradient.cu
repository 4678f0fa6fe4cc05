// The gradient of the recurrent spikes, for several steps in one pass over the edges:
//   pending[b, k * neurons + column] += sum over the column's edges of weight * h[k, b, pair]
//   h[k, b, (target, type)]           = sum_r arrivals[k, b, target, r] * basis[type, r]
// k counts steps backwards. `pending` is that of cell.h, with WIDTH batch rows to a group.
// currents/tiles.py describes the stream of edges. Each of its segments costs an atomic, so h is
// rounded to Scalar: in 16 bits, a tile holds twice the pairs and its segments are twice as long.
// Tiles lie in shared memory or, for a large network, in L2. All kernels may be launched early.
// Saves all but one read of the edges from DRAM for each pass.
#include "../currents/segments.cuh"
#include "../tensors/early.cuh"

constexpr int TILE_THREADS = 1024, THREADS = 256;
constexpr int CHUNKS_IN_FLIGHT = 3;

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

// A thread's running sums for one segment. They go to pending[offset + column * WIDTH].
template <int WIDTH, int SIZE>
struct Sums {
    float* place;
    Pack<float, SIZE> values = {};

    __device__ Sums(float* pending, i64 offset) : place(pending + offset) {}

    __device__ void flush(Index column) {
        atomic_add(place + i64(column) * WIDTH, values);
        values = {};
    }
};

// Neighbours trade four values, so that each atomic covers a whole 32-byte sector.
template <>
struct Sums<8, 8> {
    float *even_place, *odd_place;
    Pack<float, 8> values = {};

    __device__ Sums(float* pending, i64 offset) {
        const bool odd = threadIdx.x % 2;
        const i64 theirs = __shfl_xor_sync(ALL_LANES, offset, 1);
        even_place = pending + (odd ? theirs + 4 : offset);
        odd_place = pending + (odd ? offset + 4 : theirs);
    }

    __device__ void flush(Index column) {
        const bool odd = threadIdx.x % 2;
        const Index theirs = __shfl_xor_sync(ALL_LANES, column, 1);
        Pack<float, 4> of_even, of_odd;
#pragma unroll
        for (int b = 0; b < 4; ++b) {
            const float low = values.at[b], high = values.at[b + 4];
            const float traded = __shfl_xor_sync(ALL_LANES, odd ? low : high, 1);
            of_even.at[b] = odd ? traded : low;
            of_odd.at[b] = odd ? high : traded;
        }
        atomic_add(even_place + i64(odd ? theirs : column) * 8, of_even);
        atomic_add(odd_place + i64(odd ? column : theirs) * 8, of_odd);
        values = {};
    }
};

// A thread sums one piece of a row of h, of up to 16 bytes. Its neighbours take the other pieces.
template <int WIDTH>
struct Pieces {
    static constexpr int MOST = 16 / sizeof(Scalar);
    static constexpr int SIZE = WIDTH < MOST ? WIDTH : MOST, COUNT = WIDTH / SIZE;
    using Piece = Pack<Scalar, SIZE>;
    using Row = Pack<Piece, COUNT>;

    __device__ static Row row(const Problem& problem, const Receptors* arrivals, int batch_rows,
                              Index word) {
        const Synapse pair(word, problem.type_bits);
        float h[WIDTH] = {};
        for (int pack = 0; pack < PACKS_PER_ROW; ++pack) {
            const Receptors* own = arrivals + pair.target * PACKS_PER_ROW + pack;
            const Receptors q = load_read_only(problem.basis + pair.type * PACKS_PER_ROW + pack);
            Receptors g[WIDTH];
#pragma unroll
            for (int b = 0; b < WIDTH; ++b) {
                g[b] = load_read_only(own);
                // Rows past the batch repeat its last one: a branch would serialise the loads.
                if (b + 1 < batch_rows) own += problem.neurons * PACKS_PER_ROW;
            }
#pragma unroll
            for (int r = 0; r < RECEPTOR_PACK; ++r) {
#pragma unroll
                for (int b = 0; b < WIDTH; ++b) h[b] += float(g[b].at[r]) * float(q.at[r]);
            }
        }
        Row row;
#pragma unroll
        for (int b = 0; b < WIDTH; ++b) row.at[b / SIZE].at[b % SIZE] = h[b];
        return row;
    }

    // Adds up one lane's segments in some chunks. `read` gives the thread's piece of a row of h.
    template <typename RowIndex, int IN_FLIGHT, typename Read>
    __device__ static void stream(const Problem& problem, i64 first, int chunks, int lane,
                                  i64 offset, Read read) {
        // Given 16-bit values, the compiler would wait for a prefetch to unpack them.
        constexpr int PER_WORD = 4 / sizeof(RowIndex);
        using Rows = Pack<unsigned, STEPS / PER_WORD>;
        const Rows* rows = static_cast<const Rows*>(problem.rows) + first * WARP + lane;
        using Words = Pack<unsigned, sizeof(Weights) / 4>;
        const auto* weights = reinterpret_cast<const Words*>(problem.weights) + first * WARP + lane;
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
        Sums<WIDTH, SIZE> sums(problem.pending, offset);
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
                        sums.values.at[b] += float(weight.at[step]) * float(values[step].at[b]);
                    }
                    is_open = !(row(step) & LAST_STEP<RowIndex>);
                    if (is_open) continue;
                    sums.flush(column);
                    column = __ldcs(columns += WARP);
                }
                // Refilling the buffer earlier would need a copy of it, which waits for the load.
                prefetch(buffer, chunk + buffer + IN_FLIGHT);
            }
        }
        if (is_open) sums.flush(column);  // the share may end inside a slice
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
    const i64 offset = group * job.group_floats + k * problem.neurons * WIDTH + piece * P::SIZE;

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
                problem, begin + low, high - low, threadIdx.x % TEAM / P::COUNT, offset,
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
    const i64 thread = i64(blockIdx.x) * THREADS + threadIdx.x;
    const i64 first = thread / pieces / WARP * job.share;
    if (first >= job.chunks) return;
    const unsigned piece = thread % pieces;
    const auto* h = reinterpret_cast<const typename P::Piece*>(job.h) + piece;
    const i64 offset = piece / P::COUNT * problem.neurons * WIDTH + piece % P::COUNT * P::SIZE;
    P::template stream<unsigned, 2>(
        problem, first, min(job.share, job.chunks - first), thread / pieces % WARP, offset,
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
