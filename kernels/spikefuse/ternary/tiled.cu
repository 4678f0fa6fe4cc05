// Ternary weights times activations on tensor cores, with sums in float32.
// Columns must be a multiple of 32, and a span of 128 columns must lie within one group.
// A block takes 16 * TILES rows and 8 * OCTETS vectors; its warps share out the spans, and add up
// at the end. Weights go from memory to registers and are decoded there at one instruction each, so
// a product reads 2.25 bits for each weight and not 16.
#include "operands.cuh"
#include "prefetch.cuh"

#ifndef OCTETS
#define OCTETS 1
#define TILES 2
#define WARPS 5
#define DEPTH 2  // spans that a warp has in flight
#endif

constexpr int kRows = 16 * TILES, kVectors = 8 * OCTETS;
constexpr int kBlocks = OCTETS < 4 ? 4 : 3;  // on one multiprocessor

extern "C" __global__ void __launch_bounds__(32 * WARPS, kBlocks) tiled_product(Product p) {
  __shared__ float of_warp[WARPS][kVectors][kRows + 4];
  prefetch_and_wait(p);
  const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const unsigned rows = p.rows, columns = p.columns, size = p.group_size;
  const unsigned row_blocks = (rows + kRows - 1) / kRows, groups = (columns + size - 1) / size;
  const unsigned first_row = blockIdx.x % row_blocks * kRows;
  const Long first_vector = Long(blockIdx.x / row_blocks) * kVectors;

  float totals[TILES][OCTETS][4] = {};
  for (Long start = warp * DEPTH * kSpan; start < columns; start += WARPS * DEPTH * kSpan) {
    uint2 words[DEPTH][2 * TILES];
    float scales[DEPTH][2 * TILES];
    UNROLLED for (int d = 0; d < DEPTH; ++d) {
      // Beyond the last row or column the last is read again, and is dropped or meets zeros.
      const unsigned column = min(unsigned(start) + d * kSpan + 32 * t, columns - 32);
      const unsigned group = size == kSpan ? column / kSpan : column / size;
      UNROLLED for (int r = 0; r < 2 * TILES; ++r) {
        const unsigned long long row = min(first_row + 8 * r + g, rows - 1);
        const uint2* of_row = reinterpret_cast<const uint2*>(p.words) + row * (columns / 32);
        words[d][r] = __ldg(of_row + column / 32);
        scales[d][r] = __ldg(p.scales + row * groups + group);
      }
    }

    UNROLLED for (int d = 0; d < DEPTH; ++d) {
      const unsigned column = unsigned(start) + d * kSpan + 32 * t;
      float sums[TILES][OCTETS][4] = {};
      UNROLLED for (int half = 0; half < 2; ++half) {
        Pairs x[OCTETS];
        UNROLLED for (int octet = 0; octet < OCTETS; ++octet) {
          const Long vector = first_vector + 8 * octet + g;
          const bool exists = vector < p.vectors && column < columns;
          x[octet].load(p.x + vector * columns + column + 16 * half, exists);
        }
        UNROLLED for (int tile = 0; tile < TILES; ++tile) {
          const uint2 &top = words[d][2 * tile], &bottom = words[d][2 * tile + 1];
          UNROLLED for (int octet = 0; octet < OCTETS; ++octet)
            multiply(sums[tile][octet], half ? top.y : top.x, half ? bottom.y : bottom.x, x[octet]);
        }
      }
      UNROLLED for (int tile = 0; tile < TILES; ++tile)
        UNROLLED for (int octet = 0; octet < OCTETS; ++octet)
          UNROLLED for (int i = 0; i < 4; ++i)
            if (start + d * kSpan < columns)
              totals[tile][octet][i] += scales[d][2 * tile + i / 2] * sums[tile][octet][i];
    }
  }

  UNROLLED for (int tile = 0; tile < TILES; ++tile)
    UNROLLED for (int octet = 0; octet < OCTETS; ++octet)
      UNROLLED for (int i = 0; i < 4; ++i)
        of_warp[warp][8 * octet + 2 * t + i % 2][16 * tile + i / 2 * 8 + g] =
            totals[tile][octet][i];
  __syncthreads();
  const int vectors = min(p.vectors - first_vector, Long(kVectors));
  for (int at = threadIdx.x; at < vectors * kRows; at += 32 * WARPS) {
    const int vector = at / kRows, row = at % kRows;
    float twice = 0;
    UNROLLED for (int other = 0; other < WARPS; ++other) twice += of_warp[other][vector][row];
    if (first_row + row < rows) p.y[(first_vector + vector) * rows + first_row + row] = twice / 2;
  }
}
