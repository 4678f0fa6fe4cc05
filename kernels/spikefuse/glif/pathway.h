// The arguments of the kernels that visit the active edges of one pathway, recurrent or input:
//   rise[b, target, r] += S[b, column] * weights[slot] * table[type, r]
//   gradient[slot]     += S[b, column] * sum_r arrivals[b, target, r] * basis[type, r]
// Rows are source columns, and a word is target << type_bits | type. The includer defines Index.
#pragma once
#include "cell.h"

struct Pathway {
    const Index *offsets, *words;
    i64 type_bits, batch, neurons, columns;
    // S is the one of these that is not null: counts [batch, columns] in either type, or a window
    // on the bits of the tape.
    const Scalar* counts;
    const unsigned char* byte_counts;
    const unsigned* fired;
    i64 row_bits, first_bit;

    __device__ float activity(i64 b, i64 column) const {
        if (fired) return bit_at(fired, b * row_bits + first_bit + column);
        const i64 i = b * columns + column;
        return counts ? float(counts[i]) : byte_counts[i];
    }
};

struct Deliver {
    const Scalar* weights;
    const Row* table;  // the basis times each receptor's drive
    Row* rise;
    Pathway pathway;
};

struct Learn {
    const ByReceptor<Scalar>* basis;
    const ByReceptor<Scalar>* arrivals;
    float* gradient;
    Pathway pathway;
};

// gradient[edge_ids[slot]] = by_slot[slot]
struct Unsort {
    const Index* edge_ids;
    const float* by_slot;
    float* gradient;
    i64 edges;
};
