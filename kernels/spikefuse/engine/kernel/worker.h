// A thread as a worker: its memory, its barriers, and its passes over the neurons that it owns.
#pragma once
#include <time.h>

#include "../../stepping/draws.h"
#include "threads.h"

namespace engine {

constexpr int kTile = 512;

inline long long nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ll + now.tv_nsec;
}

struct Tile {
  int first, begin, end;  // the run's first place, and a part of the run
};

struct Worker {
  const Launch& launch;
  int index, count, group;
  long long trial, deadline;
  unsigned checkpoints = 0;

  Worker(const Launch& launch, int thread)
      : launch(launch),
        index(thread % launch.workers),
        count(launch.workers),
        group(thread / launch.workers),
        deadline(nanoseconds() + launch.nanoseconds) {}

  bool leads() const { return index == 0; }

  template <class T> T* whole(const Buffer<T>& b) const { return b.data + trial * b.stride; }
  template <bool, class T> T* mine(const Buffer<T>& b) const { return anywhere(b); }
  template <class T> T* anywhere(const Buffer<T>& b) const {
    return whole(b) + 1ll * index * b.own;
  }

  void sync() const {}

  void meet() const { Barrier{launch.barriers + group * kBarrierWords, index, count}.meet(); }

  // No worker gets further ahead than this, so none overwrites a box that another has yet to read.
  // All return the same: whether the launch ends here.
  template <class Full> bool checkpoint(Full full) {
    const unsigned long long mark = launch.number << 32 | ++checkpoints;
    unsigned long long* const stop = launch.barriers + group * kBarrierWords + 16;
    if (leads() && (full() || (checkpoints > 1 && nanoseconds() > deadline))) poke(stop, mark);
    meet();
    return peek(stop) == mark;
  }

  template <class F> void spread(int first, int end, F f) const {
    for (int at = first; at < end; ++at) f(at);
  }

  template <class F> void spread_freely(int first, int end, F f) const {
#pragma GCC ivdep
    for (int at = first; at < end; ++at) f(at);
  }

  template <class F> void tiles(const Share& share, F f) const {
    const int first = index * share.own, owned = min(int(share.own), share.size - first);
    for (int begin = 0; begin < owned; begin += kTile)
      f(Tile{first, begin, min(begin + kTile, owned)});
  }

  static void set_bits(unsigned* to, unsigned bits) { *to |= bits; }
};

// The first kDraws words of a tile's elements, whose numbers are their places less `offset`.
template <int kDraws> struct Drawn {
  static constexpr int kAtOnce = 4 * kGroupsAtOnce, kPitch = kTile + 2 * kAtOnce;
  alignas(64) unsigned words[kDraws][kPitch];
  int first;

  Drawn(const Stream& stream, Tile tile, int offset)
      : first(max(tile.first + tile.begin - offset, 0) & ~3) {
    for (int draw = 0; draw < kDraws; ++draw)
      for (int at = first; at < tile.first + tile.end - offset; at += kAtOnce)
        draw_words(stream.counter(at, draw), stream.key, words[draw] + (at - first));
  }

  NoiseOf<kDraws> noise(const Stream& stream) const {
    return {stream, first, words[0], kPitch};
  }
};

// Compilers vectorise a loop only if all that it calls is inlined.
template <class F> __attribute__((flatten, noinline)) void each(Tile tile, const F given) {
  const F f = given;
#pragma omp simd
  for (int own = tile.begin; own < tile.end; ++own) f(own, tile.first + own);
}

template <class F> void each(Tile tile, int start, int stop, F f) {
  const int begin = max(tile.begin, start - tile.first), end = min(tile.end, stop - tile.first);
  if (begin < end) each(Tile{tile.first, begin, end}, f);
}

template <class F> void detect(Tile tile, unsigned* flags, F f) {
  alignas(64) unsigned char fired[kTile + 32];
  unsigned char* const bytes = fired;
  each(tile, [=](int own, int place) { bytes[own - tile.begin] = f(own, place); });
  memset(fired + (tile.end - tile.begin), 0, 32);
  for (int at = 0; at < tile.end - tile.begin; at += 32)
    flags[(tile.begin + at) / 32] = as_bits(fired + at);
}

template <class F> void each_flagged(Tile tile, const unsigned* flags, F f) {
  for (int at = tile.begin; at < tile.end; at += 32) {
    for (unsigned bits = flags[at / 32]; bits; bits &= bits - 1)
      f(at + __builtin_ctz(bits), tile.first + at + __builtin_ctz(bits));
  }
}

inline unsigned long long next_in(unsigned long long* count) {
  return __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

inline void count_in(int* count) { __atomic_fetch_add(count, 1, __ATOMIC_RELAXED); }

// Sets each target from `start` to before `stop` to the sum of its synapses' values, in order.
template <class T, class F>
void total(const Worker& w, const Share& share, const int* firsts, const int* elements, int,
           int start, int stop, T* targets, F value) {
  const int first = w.index * share.own, high = min(int(share.own), stop - first);
  for (int own = max(start - first, 0); own < high; ++own) {
    T sum = 0;
    for (int at = firsts[first + own]; at < firsts[first + own + 1]; ++at)
      sum += value(Edge{elements[at], own});
    targets[own] = sum;
  }
}

}  // namespace engine
