// Ternary weights times one vector on tensor cores, with sums in float32.
// Columns must be a multiple of 64, and a span of 128 columns must lie within one group.
// A block takes 16 * TILES rows; its warps take four spans at a time, and add up at the end.
// One vector leaves seven of an MMA's eight columns free. Here each holds another part of it, so
// that a thread loads 16 bytes of weights at once, and all its loads are in flight together.
#include "operands.cuh"

#ifndef TILES
#define TILES 1
#define WARPS 5
#endif

constexpr int kRows = 16 * TILES;

extern "C" __global__ void __launch_bounds__(32 * WARPS) vector_product(Product p) {
  __shared__ float of_warp[WARPS][kRows];
  const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const unsigned rows = p.rows, columns = p.columns, size = p.group_size;
  const unsigned groups = (columns + size - 1) / size, first_row = blockIdx.x * kRows;

  float totals[2 * TILES] = {};
  for (unsigned start = warp * 4 * kSpan; start < columns; start += WARPS * 4 * kSpan) {
    // Beyond the last row or column the last is read again, and is dropped or meets zeros.
    uint4 words[2][2 * TILES];
    float scales[2 * TILES];  // of span t
    const unsigned group = min(start + t * kSpan, columns - 1) / size;
    UNROLLED for (int r = 0; r < 2 * TILES; ++r) {
      const unsigned long long row = min(first_row + 8 * r + g, rows - 1);
      const uint4* of_row = reinterpret_cast<const uint4*>(p.words) + row * (columns / 64);
      UNROLLED for (int half = 0; half < 2; ++half)
        words[half][r] = __ldg(of_row + min(start / 64 + 4 * half + t, columns / 64 - 1));
      scales[r] = __ldg(p.scales + row * groups + group);
    }
    // Column 2 * w + s of the MMA holds what meets each thread's word w, within span s of a half.
    Pairs x[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      const unsigned column = start + 2 * kSpan * half + 64 * t + 16 * (g / 2);
      x[half].load(p.x + column, g % 2 == t / 2 && column < columns);
    }

    UNROLLED for (int half = 0; half < 2; ++half)
      UNROLLED for (int tile = 0; tile < TILES; ++tile) {
        const uint4 &top = words[half][2 * tile], &bottom = words[half][2 * tile + 1];
        float sums[4][4] = {};
        multiply(sums[0], top.x, bottom.x, x[half]);
        multiply(sums[1], top.y, bottom.y, x[half]);
        multiply(sums[2], top.z, bottom.z, x[half]);
        multiply(sums[3], top.w, bottom.w, x[half]);
        UNROLLED for (int i = 0; i < 4; ++i) {  // thread t has the columns of word t
          const float own = t < 2 ? (t ? sums[1][i] : sums[0][i]) : t < 3 ? sums[2][i] : sums[3][i];
          const unsigned span = 2 * half + i % 2, r = 2 * tile + i / 2;
          const float scale = __shfl_sync(kAllLanes, scales[r], 4 * g + span);
          if (start + span * kSpan < columns) totals[r] += scale * own;
        }
      }
  }

  UNROLLED for (int r = 0; r < 2 * TILES; ++r) {
    totals[r] += __shfl_xor_sync(kAllLanes, totals[r], 1);
    totals[r] += __shfl_xor_sync(kAllLanes, totals[r], 2);
    if (t == 0) of_warp[warp][8 * r + g] = totals[r];
  }
  __syncthreads();
  if (threadIdx.x >= kRows || first_row + threadIdx.x >= rows) return;
  float twice = 0;
  UNROLLED for (int other = 0; other < WARPS; ++other) twice += of_warp[other][threadIdx.x];
  p.y[first_row + threadIdx.x] = twice / 2;
}
