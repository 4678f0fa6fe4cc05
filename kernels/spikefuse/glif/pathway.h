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
    const Index* row_columns;  // null where the rows are the columns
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

// One launch serves up to three pathways.
struct Pathways {
    Pathway first, second, third;
    i64 batch, neurons;

    __device__ i64 first_bit(const Pathway& pathway, i64 step, i64 b) const {
        return b * pathway.row_bits + pathway.first_bit - step * neurons;
    }

    __device__ float activity(const Pathway& pathway, i64 step, i64 b, i64 row) const {
        if (pathway.fired) return bit_at(pathway.fired, first_bit(pathway, step, b) + row);
        const i64 column = pathway.row_columns ? pathway.row_columns[row] : row;
        const i64 i = (step * batch + b) * pathway.columns + column;
        return pathway.counts ? float(pathway.counts[i]) : pathway.byte_counts[i];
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
