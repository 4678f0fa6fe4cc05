// The kernels of steps.cu on the CPU, in float; cell.h and pathway.h have the equations.
// Each output element has one writer, so results do not depend on the number of threads.
// Saves the temporaries of the cell's elementwise operations, and autograd's tape.
#include <math.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#ifndef WIDE_INDEX
#define WIDE_INDEX 0
#endif
#ifndef RECEPTORS
#define RECEPTORS 4
#endif
#ifndef NEST
#define NEST 0
#endif
#define __device__

using i64 = std::int64_t;
using Index = std::conditional_t<WIDE_INDEX, i64, std::uint32_t>;
using Scalar = float;
constexpr int LEAD = 0;  // every launch is one step

static void atomicOr(unsigned* word, unsigned bits) {
    __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

#include "pathway.h"

namespace {

constexpr i64 CELLS_PER_TASK = 2048;

// `kernel` is a copy, so that the compiler knows that no store changes its pointers.
template <typename Kernel, typename Visit>
void for_cells(const Kernel kernel, i64 threads, Visit visit) {
    const i64 batch = kernel.tape.batch, neurons = kernel.tape.neurons;
#pragma omp parallel for collapse(2) firstprivate(kernel) num_threads(threads) \
    if (batch * neurons > CELLS_PER_TASK)
    for (i64 b = 0; b < batch; ++b) {
        for (i64 first = 0; first < neurons; first += CELLS_PER_TASK) {
            const i64 end = std::min(neurons, first + CELLS_PER_TASK);
            for (i64 n = first; n < end; ++n) visit(kernel, b, n);
        }
    }
}

// Calls visit(slot, target, type, S[column]) for the edges of the active columns in a range.
template <typename Visit>
void for_active_edges(const Pathway& pathway, const Activity spikes, i64 begin, i64 end,
                      Visit visit) {
    const i64 type_bits = pathway.type_bits, type_mask = (i64(1) << type_bits) - 1;
    auto visit_row = [&](i64 column, float activity) {
        for (i64 slot = pathway.offsets[column]; slot < i64(pathway.offsets[column + 1]); ++slot) {
            const i64 word = pathway.words[slot];
            visit(slot, word >> type_bits, word & type_mask, activity);
        }
    };
    if (!spikes.fired) {
        for (i64 column = begin; column < end; ++column) {
            float count[1];
            spikes.read({unsigned(column)}, count);
            if (count[0] > 0) visit_row(column, count[0]);
        }
        return;
    }
    const i64 origin = spikes.first_bit;
    for (i64 word = (origin + begin) >> 5; word << 5 < origin + end; ++word) {
        for (unsigned bits = spikes.fired[word]; bits; bits &= bits - 1) {
            const i64 column = (word << 5) + __builtin_ctz(bits) - origin;
            if (begin <= column && column < end) visit_row(column, 1.f);
        }
    }
}

}  // namespace

extern "C" void glif_advance(const Advance* advance, i64 threads) {
    for_cells(*advance, threads, [](const Advance& kernel, i64 b, i64 n) { kernel(b, n); });
}

// The width is 1.
extern "C" void glif_step_back(const StepBack* step_back, i64 threads) {
    for_cells(*step_back, threads, [](const StepBack& kernel, i64 b, i64 n) { kernel(b, 0, n); });
}

extern "C" void glif_deliver(const Deliver* deliver, i64 threads) {
    const Pathways& all = deliver->pathways;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (all.batch > 1)
    for (i64 b = 0; b < all.batch; ++b) {
        Row* const row = deliver->rise + b * all.neurons;
        for (const Pathway& pathway : {all.first, all.second, all.third}) {
            if (!pathway.columns) break;
            const Activity spikes = all.activity(pathway, deliver->step, b);
            auto add = [&](i64 slot, i64 target, i64 type, float activity) {
                const float charge = activity * pathway.weights()[slot];
                const Row shares = deliver->table[type];
                for (int r = 0; r < RECEPTORS; ++r) row[target].at[r] += charge * shares.at[r];
            };
            for_active_edges(pathway, spikes, 0, pathway.columns, add);
        }
    }
}

extern "C" void glif_learn(const Learn* learn, i64 threads) {
    const Pathways& all = learn->pathways;
#pragma omp parallel for num_threads(threads)
    for (i64 share = 0; share < threads; ++share) {
        for (const Pathway& pathway : {all.first, all.second, all.third}) {
            if (!pathway.columns) break;
            const i64 begin = pathway.columns * share / threads;
            const i64 end = pathway.columns * (share + 1) / threads;
            for (i64 b = 0; b < all.batch; ++b) {
                const Row* const arrivals = learn->arrivals + b * all.neurons;
                const Activity spikes = all.activity(pathway, learn->latest_step, b);
                auto add = [&](i64 slot, i64 target, i64 type, float activity) {
                    const float *g = arrivals[target].at, *q = learn->basis[type].at;
                    float h = 0;
                    for (int r = 0; r < RECEPTORS; ++r) h += g[r] * q[r];
                    pathway.gradient()[slot] += activity * h;
                };
                for_active_edges(pathway, spikes, begin, end, add);
            }
        }
    }
}

extern "C" void glif_unsort(const Unsort* unsort, i64 threads) {
#pragma omp parallel for num_threads(threads)
    for (i64 slot = 0; slot < unsort->edges; ++slot) {
        unsort->gradient[unsort->edge_ids[slot]] = unsort->by_slot[slot];
    }
}
