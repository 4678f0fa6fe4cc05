// A block as a worker: its memory, its barriers, and its passes over the neurons that it owns.
#pragma once

#include "blocks.cuh"

namespace engine {

constexpr int kBlock = BLOCK;
constexpr int kListed = 2 * kBlock;

struct Common {        // the start of shared memory; layout.py counts its bytes
  int2 list[kListed];  // spikes whose edges are yet to be followed
  unsigned listed, stashed, stops, unused;
};

inline Common& common() { return *reinterpret_cast<Common*>(dynamic_shared); }

inline long long nanoseconds() {
#ifdef __CUDACC_RTC__
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return emulator::nanoseconds();
#endif
}

struct Tile {  // a thread's element; a warp has 32 in a row, which may go past the run's end
  int own, place;
  bool exists, spills;

  // Where the state has left shared memory, a pass would otherwise wait for it in each tile.
  template <class T> void prefetch_next(const T* own_value, int pitch = 1) const {
#ifdef __CUDACC_RTC__
    if (spills && __isGlobal(own_value)) prefetch(own_value + kBlock * pitch);
#endif
  }
};

struct Worker {
  const Launch& launch;
  int index, count, group;
  long long trial, deadline;
  unsigned listed = 0, checkpoints = 0;  // Common::listed only counts up, which saves barriers

  explicit Worker(const Launch& launch)
      : launch(launch),
        index(blockIdx.x % launch.workers),
        count(launch.workers),
        group(blockIdx.x / launch.workers),
        deadline(nanoseconds() + launch.nanoseconds) {
    if (threadIdx.x == 0) common().listed = common().stashed = 0;
  }

  bool leads() const { return index == 0 && threadIdx.x == 0; }

  template <class T> T* whole(const Buffer<T>& b) const { return b.data + trial * b.stride; }

  template <bool kShared, class T> T* mine(const Buffer<T>& b) const {
    if constexpr (kShared)
      return reinterpret_cast<T*>(reinterpret_cast<char*>(dynamic_shared) + int(b.shared));
    else return whole(b) + (long long)index * b.own;
  }

  template <class T> T* anywhere(const Buffer<T>& b) const {
    return b.shared < 0 ? mine<false>(b) : mine<true>(b);
  }

  template <class T> T* scratch(const Scratch<T>& s) const {
    return s.items + group * s.stride + s.firsts[index];
  }

  template <class T> void copy(const Buffer<T>& b, T* to, const T* from) const {
    if (b.shared < 0) return;
    spread(0, min(int(b.own), b.size - index * b.own), [&](int at) { to[at] = from[at]; });
  }
  template <class T> void load(const Buffer<T>& b) const { copy(b, mine<true>(b), mine<false>(b)); }
  template <class T> void save(const Buffer<T>& b) const { copy(b, mine<false>(b), mine<true>(b)); }

  void sync() const { __syncthreads(); }

  Barrier barrier() const { return {launch.barriers + group * kBarrierWords, index, count}; }
  void meet() const { barrier().meet([] {}); }

  // No worker gets further ahead than this, so none overwrites a box that another has yet to read.
  // All return the same: whether the launch ends here. No data pass, so it spares the fences, which
  // would empty the L1 cache.
  template <class Full> bool checkpoint(Full full) {
    const unsigned long long mark = launch.number << 32 | ++checkpoints;
    __syncthreads();
    if (threadIdx.x == 0) {
      unsigned long long* const stop = launch.barriers + group * kBarrierWords + 16;
      bool stops = index == 0 && (full() || (checkpoints > 1 && nanoseconds() > deadline));
      if (count > 1) {
        if (stops) poke(stop, mark), __threadfence();
        barrier().arrive();
        stops = peek(stop) == mark;
      }
      common().stops = stops;
    }
    __syncthreads();
    return common().stops;
  }

  template <class F> void spread(int first, int end, F f) const {
#pragma unroll 1
    for (int at = first + threadIdx.x; at < end; at += kBlock) f(at);
  }

  template <class F> void spread_freely(int first, int end, F f) const {
#pragma unroll 2
    for (int at = first + threadIdx.x; at < end; at += kBlock) f(at);
  }

  template <class F> void tiles(const Share& share, F f) const {
    const int first = index * share.own, owned = min(int(share.own), share.size - first);
#pragma unroll 1
    for (int own = threadIdx.x - share.first_thread & kBlock - 1; (own & ~31) < owned;
         own += kBlock) {
      f(Tile{own, first + own, own < owned, share.spills != 0});
      if (share.once) break;
    }
  }

  static void set_bits(unsigned* to, unsigned bits) { atomicOr(to, bits); }
};

// A thread's value of an array, in a register for a whole pass. All of a pass's loads are then on
// their way at once, where each operation would otherwise wait for its own.
template <class T> struct Kept {
  struct View {
    T* value;

    T& operator[](int) const { return *value; }
  };

  T* const place;
  const bool exists;
  T value, before;

  Kept(Tile tile, T* values)
      : place(values + tile.own), exists(tile.exists), value(exists ? *place : 0), before(value) {
    tile.prefetch_next(place);
  }

  View view() { return {&value}; }

  void save() const {
    if (exists && differ(value, before)) *place = value;
  }

  static bool differ(float a, float b) { return same_bits<int>(a) != same_bits<int>(b); }
  static bool differ(double a, double b) { return same_bits<Entry>(a) != same_bits<Entry>(b); }
  template <class Whole> static bool differ(Whole a, Whole b) { return a != b; }
};

template <class F> void each(Tile tile, F f) {
  if (tile.exists) f(tile.own, tile.place);
}

template <class F> void each(Tile tile, int start, int stop, F f) {
  if (tile.exists && start <= tile.place && tile.place < stop) f(tile.own, tile.place);
}

template <class F> void detect(Tile tile, unsigned* flags, F f) {
  const unsigned fired = __ballot_sync(~0u, tile.exists && f(tile.own, tile.place));
  __syncwarp();
  if (tile.own % 32 == 0) flags[tile.own >> 5] = fired;
  __syncwarp();
}

template <class F> void each_flagged(Tile tile, const unsigned* flags, F f) {
  if (flags[tile.own >> 5] >> (tile.own & 31) & 1) f(tile.own, tile.place);
}

inline unsigned long long next_in(unsigned long long* count) { return atomicAdd(count, 1ull); }
inline void count_in(int* count) { atomicAdd(count, 1); }

// Sets each target from `start` to before `stop` to the sum of its synapses' values. The order of
// the additions is fixed by `lanes`, the number of threads for a target.
template <class T, class F>
void total(const Worker& w, const Share& share, const int* firsts, const int* elements, int lanes,
           int start, int stop, T* targets, F value) {
  const int first = w.index * share.own, lane = threadIdx.x & lanes - 1;
  const int low = max(start - first, 0), high = min(int(share.own), stop - first);
  for (int round = low; round < high; round += kBlock / lanes) {
    const int own = round + threadIdx.x / lanes;
    T sum = 0;
    if (own < high) {
      const int end = __ldg(firsts + first + own + 1);
#pragma unroll 4
      for (int at = __ldg(firsts + first + own) + lane; at < end; at += lanes)
        sum += value(Edge{__ldg(elements + at), own});
    }
    for (int apart = lanes / 2; apart; apart /= 2) sum += __shfl_xor_sync(~0u, sum, apart);
    __syncwarp();
    if (own < high && lane == 0) targets[own] = sum;
  }
}

}  // namespace engine
