// Ternary weights times one vector on tensor cores, with sums in float32.
// Columns must be a multiple of 64, and a span of 128 columns must lie within one group.
// A block takes 16 rows, and has a warp for every four spans; they add up at the end.
// One vector leaves seven of an MMA's eight columns free. Here each holds another part of it, so
// that a thread loads 16 bytes of weights at once, and all its loads are in flight together.
#include "operands.cuh"
#include "prefetch.cuh"

constexpr int kRows = 16, kMostWarps = 18;  // as in plans.py

extern "C" __global__ void __launch_bounds__(32 * kMostWarps, kTerms == 1 ? 2 : 1)
    vector_product(Product p) {
  __shared__ float of_warp[kMostWarps][kRows];
  prefetch_and_wait(p);
  const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const unsigned rows = p.rows, columns = p.columns, size = p.group_size;
  const unsigned first_row = blockIdx.x * kRows, start = warp * 4 * kSpan;

  // Beyond the last row or column the last is read again, and is dropped or meets zeros.
  const unsigned long long own_rows[2] = {min(first_row + g, rows - 1),
                                          min(first_row + g + 8, rows - 1)};
  Quad<unsigned> words[2][2];
  Pairs x[2];
  UNROLLED for (int half = 0; half < 2; ++half) {
    const unsigned column = start + 2 * kSpan * half + 64 * t;
    UNROLLED for (int r = 0; r < 2; ++r) {
      const unsigned* of_row = p.words + own_rows[r] * (columns / 16);
      words[half][r] = load_quad(of_row + min(column, columns - 64) / 16, 4);
    }
    // Column 2 * w + s of the MMA holds what meets each thread's word w, within span s of the half.
    x[half].load(p.x + column + 16 * (g / 2), g % 2 == t / 2 && column < columns);
  }
  const unsigned groups = (columns + size - 1) / size;
  const float* of_span_t = p.scales + min(start + t * kSpan, columns - 1) / size;
  const float scales[2] = {of_span_t[own_rows[0] * groups], of_span_t[own_rows[1] * groups]};

  // The compiler would put off half of the loads until the first products are done, which doubles
  // the wait for memory. This false dependency makes the first products need every load. It changes
  // no value, since `p.vectors - 1` is 0.
  const unsigned nothing = unsigned(p.vectors - 1) & words[1][0].at[0] & words[1][1].at[0] &
                           __float_as_uint(scales[0]) & __float_as_uint(scales[1]);
  UNROLLED for (int w = 0; w < 4; ++w) words[0][0].at[w] |= nothing;

  float totals[2] = {};
  UNROLLED for (int half = 0; half < 2; ++half) {
    float own[4] = {};  // thread t gets the columns of word t
    UNROLLED for (int w = 0; w < 4; ++w) {
      float sums[4] = {};
      multiply(sums, words[half][0].at[w], words[half][1].at[w], x[half]);
      UNROLLED for (int i = 0; i < 4; ++i) own[i] = t == w ? sums[i] : own[i];
    }
    UNROLLED for (int i = 0; i < 4; ++i) {
      const unsigned span = 2 * half + i % 2;
      const float scale = __shfl_sync(kAllLanes, scales[i / 2], 4 * g + span);
      if (start + span * kSpan < columns) totals[i / 2] += scale * own[i];
    }
  }

  UNROLLED for (int r = 0; r < 2; ++r) {
    totals[r] += __shfl_xor_sync(kAllLanes, totals[r], 1);
    totals[r] += __shfl_xor_sync(kAllLanes, totals[r], 2);
    if (t == 0) of_warp[warp][8 * r + g] = totals[r];
  }
  __syncthreads();
  if (threadIdx.x >= kRows || first_row + threadIdx.x >= rows) return;
  float twice = 0;
  for (int other = 0; other < blockDim.x / 32; ++other) twice += of_warp[other][threadIdx.x];
  p.y[first_row + threadIdx.x] = twice / 2;
}
