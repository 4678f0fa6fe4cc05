// Ternary weights times many vectors on any GPU's tensor cores, with sums in float32.
// Columns must be a multiple of 32, and a span of 128 columns must lie within one group.
// A block takes 128 rows and 8 * OCTETS vectors. Unlike in tiled.cu, its warps share out the rows,
// so a span of the vectors is read and paired once, into shared memory, and serves them all. The
// next span is on its way while they multiply.
#include "operands.cuh"
#include "prefetch.cuh"

#ifndef OCTETS
#define OCTETS 4
#endif

constexpr int kWarps = 4, kTiles = 2, kRows = 16 * kTiles * kWarps;  // as in plans.py
constexpr int kQuads = 2 * kTerms;                                   // in a `Pairs`

// What a thread loads for one span: a share of the vectors, and the weights of its own rows.
struct Loads {
  Activations x[OCTETS / kWarps][2];
  uint2 words[2 * kTiles];
  float scales[2 * kTiles];
};

extern "C" __global__ void __launch_bounds__(32 * kWarps, 2) staged_product(Product p) {
  __shared__ Quad<unsigned> staged[2][OCTETS][2][kQuads][32];
  prefetch_and_wait(p);
  const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
  const unsigned rows = p.rows, columns = p.columns, size = p.group_size;
  const unsigned row_blocks = (rows + kRows - 1) / kRows, groups = (columns + size - 1) / size;
  const unsigned own_row = blockIdx.x % row_blocks * kRows + 16 * kTiles * warp + g;
  const Long first_vector = Long(blockIdx.x / row_blocks) * 8 * OCTETS;

  const auto load = [&](unsigned start) {
    Loads loads;
    const unsigned column = start + 32 * t;
    UNROLLED for (int i = 0; i < OCTETS / kWarps; ++i) {
      const Long vector = first_vector + 8 * (kWarps * i + warp) + g;
      const bool exists = vector < p.vectors && column < columns;
      UNROLLED for (int half = 0; half < 2; ++half)
        loads.x[i][half].load(p.x + vector * columns + column + 16 * half, exists);
    }
    // Beyond the last row or column the last is read again, and is dropped or meets zeros.
    const unsigned inside = min(column, columns - 32);
    const unsigned group = size == kSpan ? inside / kSpan : inside / size;
    UNROLLED for (int r = 0; r < 2 * kTiles; ++r) {
      const unsigned long long row = min(own_row + 8 * r, rows - 1);
      const uint2* of_row = reinterpret_cast<const uint2*>(p.words) + row * (columns / 32);
      loads.words[r] = __ldg(of_row + inside / 32);
      loads.scales[r] = __ldg(p.scales + row * groups + group);
    }
    return loads;
  };

  float totals[kTiles][OCTETS][4] = {};
  Loads next = load(0);
  for (unsigned start = 0; start < columns; start += kSpan) {
    const Loads own = next;
    auto& buffer = staged[start / kSpan % 2];
    UNROLLED for (int i = 0; i < 2 * OCTETS / kWarps; ++i) {
      Pairs x;
      x.pair(own.x[i / 2][i % 2]);
      UNROLLED for (int q = 0; q < kQuads; ++q)
        buffer[i / 2 * kWarps + warp][i % 2][q][lane] = reinterpret_cast<Quad<unsigned>*>(x.at)[q];
    }
    next = load(start + kSpan);
    __syncthreads();

    UNROLLED for (int octet = 0; octet < OCTETS; ++octet) {
      float sums[kTiles][4] = {};
      UNROLLED for (int half = 0; half < 2; ++half) {
        Pairs x;
        UNROLLED for (int q = 0; q < kQuads; ++q)
          reinterpret_cast<Quad<unsigned>*>(x.at)[q] = buffer[octet][half][q][lane];
        UNROLLED for (int tile = 0; tile < kTiles; ++tile) {
          const uint2 &top = own.words[2 * tile], &bottom = own.words[2 * tile + 1];
          multiply(sums[tile], half ? top.y : top.x, half ? bottom.y : bottom.x, x);
        }
      }
      UNROLLED for (int i = 0; i < 4 * kTiles; ++i)
        totals[i / 4][octet][i % 4] += own.scales[i / 2] * sums[i / 4][i % 4];
    }
  }

  UNROLLED for (int octet = 0; octet < OCTETS; ++octet)
    UNROLLED for (int i = 0; i < 4 * kTiles; ++i) {
      const unsigned row = own_row + i / 2 * 8;
      const Long vector = first_vector + 8 * octet + 2 * t + i % 2;
      if (row < rows && vector < p.vectors)
        p.y[vector * rows + row] = totals[i / 4][octet][i % 4] / 2;
    }
}
