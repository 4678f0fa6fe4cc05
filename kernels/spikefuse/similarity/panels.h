// The scores of a group of queries against a panel of keys. Each lane has a key, and all lanes do
// the same operations in the same order, so equal keys tie wherever they lie.
#pragma once
#include <cmath>

#include "../tensors/vectors.h"

struct CpuSearch {
  const float* queries;  // [query_count, width]
  i64 query_count;
  const void* keys;  // [key_count, width]
  i64 key_count, width;
  i64 format;     // of the keys
  float* scores;  // [query_count, k], where k is key_count if all scores are wanted
  i64* indices;
  i64 k;
};

constexpr int kAcross = kRegisters / 8, kKeys = kAcross * kLanes;  // of a panel
constexpr int kFew = 4;      // the most queries for which the keys are not transposed
constexpr int kBatch = 6;    // queries whose sums are in registers together
constexpr int kBlock = 64;   // columns of a panel that stay in L1; short sums also round less
constexpr int kGroup = 256;  // the most queries that share the reading of a panel
constexpr int kAheadBytes = 8192;  // enough to cover the wait for memory

using Column = Floats[kAcross];  // a value for each key of a panel

// As in plain.py.
INLINE Floats inverse_norms(Floats squares) {
  const Floats least = splat(1e-36f), norms = square_root(squares > least ? squares : least);
  return squares < splat(INFINITY) ? 1 / norms : splat(NAN);
}

inline void normalise(const float* query, i64 width, float* unit) {
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (i64 column = 0; column < width; ++column) squares += double(query[column]) * query[column];
  const float factor = inverse_norms(splat(squares))[0];
  for (i64 column = 0; column < width; ++column) unit[column] = factor * query[column];
}

// A tile has a line of each of many keys, which is no pattern that a processor would follow. The
// next panel is therefore fetched in the order of its addresses, evenly during this one's work.
struct Prefetcher {
  const char *next, *end;

  template <class T>
  Prefetcher(const T* values, i64 count)
      : next(reinterpret_cast<const char*>(values)), end(next + count * sizeof(T)) {}

  INLINE void fetch_line() {
    if (next < end) __builtin_prefetch(next), next += 64;
  }
};

class Panel {
 public:
  // `units` are `count` normalised queries.
  void multiply(const CpuSearch& s, const float* units, i64 count, i64 first_key) {
    Column squares = {};
    with_format(s.format, s.keys, [&](const auto* values) {
      const Matrix keys{values, s.key_count, s.width};
      if (s.query_count > kFew || s.width < (s.query_count + 1) * kLanes)
        return multiply_blocks(keys, first_key, units, count, squares);
      with_constant<kFew>(count, [&](auto size) {
        multiply_rows<size>(keys, first_key, units, squares);
      });
    });
    for (int a = 0; a < kAcross; ++a) inverse_norms_[a] = inverse_norms(squares[a]);
    for (i64 key = s.key_count - first_key; key < kKeys; ++key)
      inverse_norms_[key / kLanes][key % kLanes] = NAN;  // so that no missing key is chosen
  }

  Floats scores(i64 query, int across) const {
    return dots_[query][across] * inverse_norms_[across];
  }

 private:
  // A few queries would not repay transposing the keys, so only their partial sums are transposed.
  template <int kQueries, class T>
  void multiply_rows(Matrix<T> keys, i64 first_key, const float* units, Column& squares) {
    const i64 width = keys.columns, last = width - kLanes;
    Ints fresh;  // the lanes of the last load that the one before does not cover
    for (int lane = 0; lane < kLanes; ++lane) fresh[lane] = lane >= (-width & (kLanes - 1));
    for (int a = 0; a < kAcross; ++a) {
      Floats partial[kQueries + 1][kLanes];  // the squares come last
      for (int lane = 0; lane < kLanes; ++lane) {
        const T* key = keys.values + std::min(first_key + a * kLanes + lane, keys.rows - 1) * width;
        Floats sums[kQueries + 1] = {};
        const auto add = [&](Floats x, i64 column) INLINED {
          __builtin_prefetch(key + column + kAheadBytes / sizeof(T));
          UNROLLED for (int q = 0; q <= kQueries; ++q)
            sums[q] = multiply_add(x, q < kQueries ? load(units + q * width + column) : x, sums[q]);
        };
        for (i64 column = 0; column < last; column += kLanes) add(load(key + column), column);
        add(fresh ? load(key + last) : Floats{}, last);
        UNROLLED for (int q = 0; q <= kQueries; ++q) partial[q][lane] = sums[q];
      }
      for (int q = 0; q < kQueries; ++q) dots_[q][a] = totals(partial[q]);
      squares[a] = totals(partial[kQueries]);
    }
  }

  __attribute__((noinline)) static Floats totals(const Floats* partial) {
    Floats rows[kLanes];
    UNROLLED for (int r = 0; r < kLanes; ++r) rows[r] = partial[r];
    transpose(rows);
    Floats sum = rows[0];
    UNROLLED for (int r = 1; r < kLanes; ++r) sum += rows[r];
    return sum;
  }

  template <class T>
  void multiply_blocks(Matrix<T> keys, i64 first_key, const float* units, i64 count,
                       Column& squares) {
    const i64 width = keys.columns;
    // Each column of each batch fetches a line, and the tiles share the rest.
    const i64 lines_per_column = kKeys * sizeof(T) / 64;
    const i64 lines_per_tile = (lines_per_column - ceil_div(count, kBatch)) * kLanes / kAcross;
    for (i64 column = 0; column < width; column += kBlock) {
      const int length = std::min<i64>(kBlock, width - column);
      ahead_ = {keys.values + (first_key + kKeys) * width + column * kKeys, length * kKeys};
      read(keys, first_key, column, length, lines_per_tile, squares);
      for (i64 query = 0; query < count; query += kBatch)
        with_constant<kBatch>(count - query, [&](auto size) {
          add<size>(units + query * width + column, width, length, column > 0, dots_ + query);
        });
    }
  }

  template <class T>
  __attribute__((noinline)) void read(Matrix<T> keys, i64 first_key, i64 column, int length,
                                      i64 lines_per_tile, Column& squares) {
    Prefetcher ahead = ahead_;
    for (int a = 0; a < kAcross; ++a) {
      Floats sums[2] = {};
      for (int at = 0; at < length; at += kLanes) {
        Floats tile[kLanes];
        keys.read_transposed(first_key + a * kLanes, column + at, tile);
        UNROLLED for (int c = 0; c < kLanes; ++c) {
          if (c < lines_per_tile) ahead.fetch_line();
          block_[at + c][a] = tile[c];
          if (at + c < length) sums[c % 2] = multiply_add(tile[c], tile[c], sums[c % 2]);
        }
      }
      squares[a] += sums[0] + sums[1];
    }
    ahead_ = ahead;
  }

  template <int kQueries>
  __attribute__((noinline)) void add(const float* units, i64 width, int length, bool continues,
                                     Column* dots) {
    Prefetcher ahead = ahead_;
    Floats sums[kQueries][kAcross] = {};
    for (int c = 0; c < length; ++c) {
      ahead.fetch_line();
      Floats keys[kAcross];
      UNROLLED for (int a = 0; a < kAcross; ++a) keys[a] = in_register(block_[c][a]);
      UNROLLED for (int q = 0; q < kQueries; ++q)
        UNROLLED for (int a = 0; a < kAcross; ++a)
          sums[q][a] = multiply_add(keys[a], splat(units[q * width + c]), sums[q][a]);
    }
    ahead_ = ahead;
    UNROLLED for (int q = 0; q < kQueries; ++q)
      UNROLLED for (int a = 0; a < kAcross; ++a)
        dots[q][a] = continues ? dots[q][a] + sums[q][a] : sums[q][a];
  }

  Column block_[kBlock], dots_[kGroup], inverse_norms_;
  Prefetcher ahead_;
};
