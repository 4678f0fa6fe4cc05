// Synaptic currents on the CPU, in float. With h = sum_r upstream[b, target, r] * basis[type, r]:
//   currents[b, target, r]    = sum over edges with S > 0 of S[b, column] * weight * basis[type, r]
//   weight_gradient[edge]     = sum over b with S > 0 of S[b, column] * h
//   spike_gradient[b, column] = sum over all the column's edges of weight * h
// CSR rows are source columns; a word is target << type_bits | type. Each output element has one
// writer, so results do not depend on the number of threads.
// Saves the list of active edges and its [active, R] products.
#include <algorithm>
#include <cstdint>
#include <cstring>

#ifndef WIDE_INDEX
#define WIDE_INDEX 0
#endif
#ifndef RECEPTORS
#define RECEPTORS 4
#endif

using i64 = std::int64_t;
#if WIDE_INDEX
using Index = i64;
#else
using Index = std::uint32_t;
#endif

namespace {

constexpr int WIDTH = 8;  // batch rows that share one pass over the edges
using Lanes = float __attribute__((vector_size(WIDTH * sizeof(float)), aligned(4)));
constexpr i64 SPAN = 1024;     // columns per task
constexpr i64 LOOK_AHEAD = 24;  // edges between a prefetch and its use

struct Csr {
    const Index *offsets, *words;
    int type_bits;
    i64 target(i64 slot) const { return i64(words[slot]) >> type_bits; }
    i64 type(i64 slot) const { return words[slot] & ((i64(1) << type_bits) - 1); }
};

// Silent stretches are skipped with one vector comparison.
template <typename Visit>
void for_active_columns(const float* spikes, i64 begin, i64 end, Visit visit) {
    constexpr i64 STRETCH = 16;
    for (i64 first = begin; first < end; first += STRETCH) {
        if (first + STRETCH <= end) {
            int active = 0;
#pragma omp simd reduction(| : active)
            for (int i = 0; i < STRETCH; ++i) active |= spikes[first + i] > 0;
            if (!active) continue;
        }
        for (i64 column = first; column < std::min(first + STRETCH, end); ++column) {
            if (spikes[column] > 0) visit(column);
        }
    }
}

void zero(float* values, i64 count, i64 threads) {
    constexpr i64 BLOCK = 1 << 16;
#pragma omp parallel for num_threads(threads)
    for (i64 first = 0; first < count; first += BLOCK) {
        std::memset(values + first, 0, std::min(BLOCK, count - first) * sizeof(float));
    }
}

void spike_gradient_of_row(const Csr& csr, i64 columns, const float* basis, const float* weights,
                           const float* upstream, float* gradient, i64 threads) {
#pragma omp parallel for num_threads(threads) schedule(dynamic, SPAN)
    for (i64 column = 0; column < columns; ++column) {
        float sums[RECEPTORS] = {};
        for (i64 slot = csr.offsets[column]; slot < i64(csr.offsets[column + 1]); ++slot) {
            const float* g = upstream + csr.target(slot) * RECEPTORS;
            const float* q = basis + csr.type(slot) * RECEPTORS;
#pragma omp simd
            for (int r = 0; r < RECEPTORS; ++r) sums[r] += weights[slot] * q[r] * g[r];
        }
        float total = 0;
        for (float sum : sums) total += sum;
        gradient[column] = total;
    }
}

void spike_gradient_of_group(const Csr& csr, i64 neurons, i64 columns, const float* basis,
                             const float* weights, const float* upstream, int rows,
                             Lanes* transposed, float* gradient, i64 threads) {
    const i64 last_slot = i64(csr.offsets[columns]) - 1;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (i64 i = 0; i < neurons * RECEPTORS; ++i) {
            Lanes lanes = {};
            for (int b = 0; b < rows; ++b) lanes[b] = upstream[b * neurons * RECEPTORS + i];
            transposed[i] = lanes;
        }
#pragma omp for schedule(dynamic, SPAN)
        for (i64 column = 0; column < columns; ++column) {
            Lanes sum = {};
            for (i64 slot = csr.offsets[column]; slot < i64(csr.offsets[column + 1]); ++slot) {
                const Lanes* ahead =
                    transposed + csr.target(std::min(slot + LOOK_AHEAD, last_slot)) * RECEPTORS;
                for (int r = 0; r < RECEPTORS; r += 2) __builtin_prefetch(ahead + r);
                const Lanes* g = transposed + csr.target(slot) * RECEPTORS;
                const float* q = basis + csr.type(slot) * RECEPTORS;
                Lanes h = q[0] * g[0];
                for (int r = 1; r < RECEPTORS; ++r) h += q[r] * g[r];
                sum += weights[slot] * h;
            }
            for (int b = 0; b < rows; ++b) gradient[b * columns + column] = sum[b];
        }
    }
}

}  // namespace

// Reads weights[edge_ids[slot]], or weights[slot] where edge_ids is null.
extern "C" void currents_forward(const Index* offsets, const Index* words, i64 type_bits,
                                 i64 neurons, i64 columns, i64 batch, const float* spikes,
                                 const float* basis, const Index* edge_ids, const float* weights,
                                 float* currents, i64 threads) {
    const Csr csr{offsets, words, int(type_bits)};
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (batch > 1)
    for (i64 b = 0; b < batch; ++b) {
        float* row = currents + b * neurons * RECEPTORS;
        std::memset(row, 0, neurons * RECEPTORS * sizeof(float));
        for_active_columns(spikes + b * columns, 0, columns, [&](i64 column) {
            const float activity = spikes[b * columns + column];
            for (i64 slot = offsets[column]; slot < i64(offsets[column + 1]); ++slot) {
                const float charge = activity * weights[edge_ids ? edge_ids[slot] : slot];
                float* target = row + csr.target(slot) * RECEPTORS;
                const float* q = basis + csr.type(slot) * RECEPTORS;
#pragma omp simd
                for (int r = 0; r < RECEPTORS; ++r) target[r] += charge * q[r];
            }
        });
    }
}

extern "C" void currents_weight_gradient(const Index* offsets, const Index* words, i64 type_bits,
                                         i64 neurons, i64 columns, i64 batch, const float* spikes,
                                         const float* basis, const Index* edge_ids,
                                         const float* upstream, float* gradient, i64 threads) {
    const Csr csr{offsets, words, int(type_bits)};
    zero(gradient, offsets[columns], threads);
#pragma omp parallel num_threads(threads)
    for (i64 b = 0; b < batch; ++b) {
        // A static schedule gives a column to the same thread for every b: no barrier is needed.
#pragma omp for schedule(static, 1) nowait
        for (i64 first = 0; first < columns; first += SPAN) {
            const i64 end = std::min(first + SPAN, columns);
            for_active_columns(spikes + b * columns, first, end, [&](i64 column) {
                for (i64 slot = offsets[column]; slot < i64(offsets[column + 1]); ++slot) {
                    const float* g = upstream + (b * neurons + csr.target(slot)) * RECEPTORS;
                    const float* q = basis + csr.type(slot) * RECEPTORS;
                    float h = 0;
                    for (int r = 0; r < RECEPTORS; ++r) h += g[r] * q[r];
                    gradient[edge_ids[slot]] += spikes[b * columns + column] * h;
                }
            });
        }
    }
}

// `weights` is in CSR order; `scratch` holds neurons * RECEPTORS * WIDTH floats.
extern "C" void currents_spike_gradient(const Index* offsets, const Index* words, i64 type_bits,
                                        i64 neurons, i64 columns, i64 batch, const float* basis,
                                        const float* weights, const float* upstream,
                                        Lanes* scratch, float* gradient, i64 threads) {
    const Csr csr{offsets, words, int(type_bits)};
    for (i64 b = 0; b < batch; b += WIDTH) {
        const float* g = upstream + b * neurons * RECEPTORS;
        if (b + 1 == batch) {
            spike_gradient_of_row(csr, columns, basis, weights, g, gradient + b * columns, threads);
        } else {
            const int rows = std::min<i64>(WIDTH, batch - b);
            spike_gradient_of_group(csr, neurons, columns, basis, weights, g, rows, scratch,
                                    gradient + b * columns, threads);
        }
    }
}
