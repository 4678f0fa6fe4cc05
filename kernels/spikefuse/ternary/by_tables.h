// The product for many vectors, by the method of the Four Russians. Each lane has a vector. Four
// columns can give only 81 sums, which are made once for a tile of rows and stay in the L1 cache.
// A row then takes one load and one addition where a dense product takes four multiply-adds.
#pragma once
#include <omp.h>

#include <numeric>

#include "product.h"

namespace by_tables {

constexpr int kVectors = 16, kParts = kVectors / kLanes;  // so that a sum fills a cache line
constexpr int kSums = 81;
constexpr int kColumns = 16, kTables = 4;  // of a pass over the rows, which serves one word
constexpr int kMostRows = 4096;            // whose totals stay in the L2 cache

struct Line {
  Floats parts[kParts];
};

// A tile of rows, in the order in which the passes read it.
struct Tile {
  i64 first_row, height;  // the height is a multiple of kLanes
  Floats* places;         // [word, row], with a byte for each of the word's tables
  Floats* scales;         // [group, row]

  void read(const CpuProduct& p) const {
    const auto word_matrix = p.word_matrix();
    const auto scale_matrix = p.scale_matrix();
    const i64 stride = height / kLanes;
    for (i64 at = 0; at < stride; ++at) {
      const i64 row = first_row + at * kLanes;
      for (i64 word = 0; word < word_matrix.columns; word += kLanes) {
        Floats codes[kLanes];
        word_matrix.copy_transposed(row, word, codes, 1);
        for (int w = 0; w < kLanes; ++w)
          places[(word + w) * stride + at] = Floats(in_base_3(Words(codes[w])));
      }
      for (i64 group = 0; group < scale_matrix.columns; group += kLanes)
        scale_matrix.copy_transposed(row, group, scales + group * stride + at, stride);
    }
  }

  // Each byte becomes the number whose digits are its four codes.
  static INLINE Words in_base_3(Words codes) {
    const Words threes = codes & codes >> 1 & kLowBits, digits = codes ^ (threes | threes << 1);
    const Words pairs = digits - (digits >> 2 & 0x33333333);
    return pairs - 7 * (pairs >> 4 & 0x0F0F0F0F);
  }
};

// The products with 0 are kept, since they turn an infinity into NaN.
inline void fill_table(const Line* x, Line* sums) {
  for (int part = 0; part < kParts; ++part) {
    Floats terms[4][3], low[9];
    UNROLLED for (int c = 0; c < 4; ++c) {
      const Floats value = x[c].parts[part];
      terms[c][0] = 0.f * value, terms[c][1] = value, terms[c][2] = -value;
    }
    UNROLLED for (int i = 0; i < 9; ++i) low[i] = terms[0][i % 3] + terms[1][i / 3];
    for (int j = 0; j < 9; ++j) {
      const Floats high = terms[2][j % 3] + terms[3][j / 3];
      UNROLLED for (int i = 0; i < 9; ++i) sums[9 * j + i].parts[part] = low[i] + high;
    }
  }
}

__attribute__((noinline)) inline void add_pass(const Tile& tile, i64 word, i64 group,
                                               const Line (*tables)[kSums], Line* totals) {
  const i64 height = tile.height;
  const float* places = reinterpret_cast<const float*>(tile.places) + word * height;
  const float* scales = reinterpret_cast<const float*>(tile.scales) + group * height;
#pragma GCC unroll 2
  for (i64 row = 0; row < height; ++row) {
    const auto bytes = unaligned<std::uint32_t>(places + row);
    const Line* sums[kTables];
    UNROLLED for (int t = 0; t < kTables; ++t) sums[t] = tables[t] + (bytes >> 8 * t & 0xFF);
    const Floats scale = splat(scales[row]);
    UNROLLED for (int part = 0; part < kParts; ++part) {
      Floats sum = sums[0]->parts[part];
      UNROLLED for (int t = 1; t < kTables; ++t) sum += sums[t]->parts[part];
      totals[row].parts[part] = multiply_add(scale, sum, totals[row].parts[part]);
    }
  }
}

inline void multiply_tile(const CpuProduct& p, const Tile& tile, i64 vector, Line* totals) {
  std::fill_n(totals, tile.height, Line{});
  Line x[kColumns], tables[kTables][kSums];
  // A pass ends with its group. The next one then takes the same word, with the other columns.
  for (i64 column = 0; column < p.columns;) {
    const i64 first = column / kColumns * kColumns, group = column / p.group_size;
    const i64 end = std::min({first + kColumns, (group + 1) * p.group_size, p.columns});
    with_format(p.format, p.x, [&](const auto* values) {
      const Matrix matrix{values, p.vectors, p.columns};
      for (int at = 0; at < kColumns; at += kLanes)
        for (int part = 0; part < kParts; ++part)
          matrix.copy_transposed(vector + part * kLanes, first + at, x[at].parts + part, kParts);
    });
    std::fill(x, x + (column - first), Line{});
    std::fill(x + (end - first), x + kColumns, Line{});
    for (int t = 0; t < kTables; ++t) fill_table(x + 4 * t, tables[t]);
    add_pass(tile, first / 16, group, tables, totals);
    column = end;
  }
  const Matrix<float> result{reinterpret_cast<const float*>(totals), tile.height, kVectors};
  const int count = std::min<i64>(kVectors, p.vectors - vector);
  for (i64 at = 0, row = tile.first_row; at < tile.height; at += kLanes, row += kLanes) {
    Floats of_vector[kVectors];
    for (int v = 0; v < count; v += kLanes) result.copy_transposed(at, v, of_vector + v, 1);
    with_format(p.format, p.y, [&](auto* y) {
      for (int v = 0; v < count; ++v)
        store(y + (vector + v) * p.rows + row, of_vector[v], p.rows - row);
    });
  }
}

// By a rough model of both ways, in units of one multiply-add for each column.
inline bool beats_rows(const CpuProduct& p) {
  constexpr double kLookUp = kLanes == 16 ? 10.5 : kLanes == 8 ? 6.5 : 2.5, kRowsToFill = 160;
  const double passes = p.group_size % kColumns ? 1 + double(kColumns) / p.group_size : 1;
  const double batch = passes * kLookUp * (p.rows + kRowsToFill);
  return ceil_div(p.vectors, kVectors) * batch < p.vectors * p.rows;
}

inline void multiply(const CpuProduct& p, int threads, i64* missing_bytes) {
  const i64 batches = ceil_div(p.vectors, kVectors);
  i64 tiles = ceil_div(p.rows, kMostRows);
  if (tiles * batches < 8 * threads)  // so few tasks must come out even
    tiles = round_up(tiles, threads / std::gcd<i64>(threads, batches));
  // An odd number of lines, or all of a tile's columns would compete for a few sets of the cache.
  const i64 height = (ceil_div(p.rows, 16 * tiles) | 1) * 16, stride = height / kLanes;
  tiles = ceil_div(p.rows, height);
  const i64 places = round_up(p.word_matrix().columns, kLanes) * stride;
  const i64 scales = round_up(p.scale_matrix().columns, kLanes) * stride;
  const i64 size = places + scales + height * kParts;
  const Scratch<Floats> scratch(size * threads, missing_bytes);
  if (*missing_bytes) return;
#pragma omp parallel num_threads(threads)
  {
    Floats* const own = scratch.get() + size * omp_get_thread_num();
    Tile tile{-1, height, own, own + places};
    Line* const totals = reinterpret_cast<Line*>(tile.scales + scales);
#pragma omp for schedule(static) nowait
    for (i64 task = 0; task < tiles * batches; ++task) {
      const i64 row = task / batches * height;
      if (std::exchange(tile.first_row, row) != row) tile.read(p);
      multiply_tile(p, tile, task % batches * kVectors, totals);
    }
  }
}

}  // namespace by_tables
