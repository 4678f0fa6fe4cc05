// How the CPU's kernels share out [steps, neurons]: a thread takes a tile of neighbouring neurons
// through all steps, so that their state stays in L1 and each loop over them is vectorised.
#pragma once
#include <algorithm>

using Long = long long;

constexpr int kTile = 512;
constexpr Long kLeastToShare = 1 << 15;  // neuron steps that repay waking the threads

#define EACH_NEURON(i, count) _Pragma("GCC ivdep") for (int i = 0; i < count; ++i)

template <class Work> void for_each_tile(Long steps, Long neurons, Long threads, Work work) {
  const bool shared = neurons > kTile && steps * neurons > kLeastToShare;
#pragma omp parallel for num_threads(threads) if (shared)
  for (Long first = 0; first < neurons; first += kTile)
    work(first, int(std::min<Long>(kTile, neurons - first)));
}

// A tile's next row lies too far away for the processor to foresee it.
template <int kWritten, class T> void prefetch_row(const T* row, int count) {
  for (int i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(row + i, kWritten);
}

// A null array reads as zeros.
template <class T> const T* row_of(const T* array, Long offset) {
  static const T zeros[kTile] = {};
  return array ? array + offset : zeros;
}

template <class T> void load_row(const T* array, Long offset, int count, T* to) {
  std::copy_n(row_of(array, offset), count, to);
}

// A null array is not written.
template <class T> void store_row(T* array, Long offset, int count, const T* from) {
  if (array) std::copy_n(from, count, array + offset);
}
