// The arguments of the kernels that visit the active edges of the pathways, recurrent or input:
//   rise[b, target, r] += S[step, b, column] * weights[slot] * table[type, r]
//   gradient[slot]     += S[step, b, column] * sum_r arrivals[b, target, r] * basis[type, r]
// A row is a run of one source column's edges, and a word is target << type_bits | type.
// The includer defines Index.
#pragma once
#include "cell.h"

// All zero stands for no pathway.
struct Pathway {
    const Index *offsets, *words;
    const Index* row_columns;  // on a GPU; on the CPU, the rows are the columns
    i64 type_bits, rows, columns;
    i64 span, blocks;  // on a GPU: the rows of a block, and the blocks of a member of the batch
    // S is the one of these that is not null: counts [steps, batch, columns] in either type, or a
    // window on the bits of the tape, which starts at `first_bit` in step 0.
    const Scalar* counts;
    const unsigned char* byte_counts;
    const unsigned* fired;
    i64 row_bits, first_bit;
    void* by_slot;  // the weights to deliver, or the gradient to learn

    __device__ const Scalar* weights() const { return static_cast<Scalar*>(by_slot); }
    __device__ float* gradient() const { return static_cast<float*>(by_slot); }
};

// S of one pathway, step and member of the batch.
struct Activity {
    const Scalar* counts;
    const unsigned char* byte_counts;
    const unsigned* fired;
    unsigned first_bit;  // within the first word

    template <int COUNT>
    __device__ void read(const unsigned (&columns)[COUNT], float (&values)[COUNT]) const {
        if (fired) {
            for (int i = 0; i < COUNT; ++i) values[i] = bit_at(fired, first_bit + columns[i]);
        } else if (counts) {
            for (int i = 0; i < COUNT; ++i) values[i] = float(counts[columns[i]]);
        } else {
            for (int i = 0; i < COUNT; ++i) values[i] = byte_counts[columns[i]];
        }
    }
};

// One launch serves up to three pathways.
struct Pathways {
    Pathway first, second, third;
    i64 batch, neurons;

    __device__ Activity activity(const Pathway& pathway, i64 step, i64 b) const {
        if (pathway.fired) {
            const i64 bit = b * pathway.row_bits + pathway.first_bit - step * neurons;
            return {nullptr, nullptr, pathway.fired + (bit >> 5), unsigned(bit & 31)};
        }
        const i64 first = (step * batch + b) * pathway.columns;
        if (pathway.counts) return {pathway.counts + first, nullptr, nullptr, 0};
        return {nullptr, pathway.byte_counts + first, nullptr, 0};
    }
};

struct Deliver {
    const Row* table;  // the basis times each receptor's drive
    Row* rise;
    i64 step;
    Pathways pathways;
};

struct Learn {
    const ByReceptor<Scalar>* basis;
    const ByReceptor<Scalar>* arrivals;  // [steps, batch, neurons], from `latest_step` backwards
    i64 latest_step;
    i64 overlaps;  // whether the kernel before it only reads `arrivals`, and need not be awaited
    Pathways pathways;
};

// gradient[edge_ids[slot]] = by_slot[slot]
struct Unsort {
    const Index* edge_ids;
    const float* by_slot;
    float* gradient;
    i64 edges;
};
