// One warp's scores of kKeys keys against QUERIES queries, on tensor cores at float32's accuracy.
// Each value is split into a high and a low TF32 part, and three of their four products are summed.
// A key is read once, and its norm is taken on the way.
#pragma once
#include "../tensors/mma.cuh"
#include "../tensors/quads.cuh"

#ifndef KEY
#define KEY float
#define QUERIES 32
#endif

constexpr int kKeys = 32, kSlice = 16;  // as in fused.py; a slice is that many columns
constexpr int kOctets = QUERIES / 8;
constexpr int kAhead = QUERIES < 32 ? 2 : 1;  // slices in flight
constexpr unsigned kHighPart = 0xFFFFE000;
constexpr float kEpsilon = 1e-36f;  // as in plain.py; below it, squares lose bits

struct Search {
  // Unit queries as [query / 8, slice, high or low, query % 8, kSlice], so that a warp loads a row.
  const Quad<unsigned>* units;
  Long queries, groups;
  const KEY* keys;
  Long key_count, width, splits;
};

using Tile = float[QUERIES][kKeys + 1];

__device__ __forceinline__ float inverse_norm(float square) {
  return isfinite(square) ? 1 / sqrtf(fmaxf(square, kEpsilon)) : __uint_as_float(0x7FC00000);
}

// Keys beyond the last repeat it.
__device__ __forceinline__ void score_tile(const Search& search, Long group, Long first,
                                           Tile& tile) {
  const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
  const int width = search.width, slices = (search.width + kSlice - 1) / kSlice;
  const Quad<unsigned>* units = search.units + group * kOctets * slices * 64 + lane;
  const KEY* rows[4];
  UNROLLED for (int r = 0; r < 4; ++r)
    rows[r] = search.keys + min(first + 8 * r + g, search.key_count - 1) * width + 4 * t;

  float sums[2][kOctets][4] = {}, squares[4] = {};
  for (int start = 0; start < slices; start += kAhead) {
    Quad<KEY> values[kAhead][4];
    UNROLLED for (int s = 0; s < kAhead; ++s) {
      const Long column = Long(start + s) * kSlice;
      UNROLLED for (int r = 0; r < 4; ++r)
        values[s][r] = load_quad(rows[r] + column, width - column - 4 * t);
    }
    UNROLLED for (int s = 0; s < kAhead; ++s) {
      if (start + s >= slices) break;
      unsigned high[2][2][4], low[2][2][4];  // by 16 keys, then by half of the slice
      UNROLLED for (int r = 0; r < 4; ++r)
        UNROLLED for (int i = 0; i < 4; ++i) {
          const float x = values[s][r].at[i];
          const unsigned top = __float_as_uint(x) & kHighPart;
          squares[r] = fmaf(x, x, squares[r]);
          high[r / 2][i / 2][r % 2 + i % 2 * 2] = top;
          low[r / 2][i / 2][r % 2 + i % 2 * 2] = __float_as_uint(x - __uint_as_float(top));
        }
      UNROLLED for (int octet = 0; octet < kOctets; ++octet) {
        const Quad<unsigned>* unit = units + (Long(octet) * slices + start + s) * 64;
        const Quad<unsigned> q_high = unit[0], q_low = unit[32];
        UNROLLED for (int m = 0; m < 2; ++m) {
          float part[4] = {};  // tensor cores truncate, so long sums are rounded outside them
          UNROLLED for (int h = 0; h < 2; ++h) {
            if (sizeof(KEY) == 4) mma_tf32(part, low[m][h], q_high.at[2 * h], q_high.at[2 * h + 1]);
            mma_tf32(part, high[m][h], q_low.at[2 * h], q_low.at[2 * h + 1]);
          }
          UNROLLED for (int h = 0; h < 2; ++h)
            mma_tf32(part, high[m][h], q_high.at[2 * h], q_high.at[2 * h + 1]);
          UNROLLED for (int i = 0; i < 4; ++i) sums[m][octet][i] += part[i];
        }
      }
    }
  }

  __syncwarp();
  UNROLLED for (int r = 0; r < 4; ++r) {
    squares[r] += __shfl_xor_sync(kAllLanes, squares[r], 1);
    squares[r] += __shfl_xor_sync(kAllLanes, squares[r], 2);
    const float scale = inverse_norm(squares[r]);
    UNROLLED for (int octet = 0; octet < kOctets; ++octet)
      UNROLLED for (int i = 0; i < 2; ++i)  // adding 0 turns -0 into 0
        tile[8 * octet + 2 * t + i][8 * r + g] =
            fmaf(sums[r / 2][octet][r % 2 * 2 + i], scale, 0.f);
  }
  __syncwarp();
}
