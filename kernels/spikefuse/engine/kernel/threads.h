// A CPU's threads: how they start, wait for each other, and leave when a model's code traps.
#pragma once
#include <omp.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "traps.h"

namespace engine {

template <class T> T peek(const T* from) { return __atomic_load_n(from, __ATOMIC_ACQUIRE); }
template <class T> void poke(T* to, T value) { __atomic_store_n(to, value, __ATOMIC_RELEASE); }

// The thread that is waited for may need this one's core. If a yield gives the core to another
// program instead, a whole time slice is lost, whereas a thread that sleeps soon gets it back.
inline void give_way(double since) {
  constexpr double kSliceS = 5e-4, kBusyS = 0.1, kSpinS = 5e-5;
  static thread_local double busy_until = 0;
  const double now = omp_get_wtime();
  if (now >= busy_until) {
    sched_yield();
    if (omp_get_wtime() > now + kSliceS) busy_until = now + kBusyS;
  } else if (now - since > kSpinS) {
    usleep(1);
  }
}

template <class Ready> void await(Ready ready) {
  double since = 0;
  for (int spins = 0; !ready(); ++spins)
    if (spins > 2000) {
      if (!since) since = omp_get_wtime();
      leave_if_trapped(), give_way(since);
    }
}

// Of `count` threads. Their arrivals add up to 2^63, so the last one flips the top bit.
struct Barrier {
  unsigned long long* arrivals;
  int index, count;

  void meet() const {
    if (count == 1) return;
    const unsigned long long mine = index ? 1 : (1ull << 63) - (count - 1);
    const unsigned long long before = __atomic_fetch_add(arrivals, mine, __ATOMIC_ACQ_REL);
    await([&] { return (peek(arrivals) ^ before) >> 63; });
  }
};

// A decaying current ends among the subnormals, where an x86 takes a hundred times as long.
struct WithoutSubnormals {
#ifdef __SSE2__
  unsigned before = _mm_getcsr();

  WithoutSubnormals() { _mm_setcsr(before | 0x8040); }
  ~WithoutSubnormals() { _mm_setcsr(before); }
#else
  WithoutSubnormals() {}
#endif
};

struct Outcome {
  long long threads;  // that OpenMP gave; with too few, nothing runs
  long long trapped;
};

// Calls work(thread) on each. A trap jumps out of it, so it may own nothing that must be freed.
template <class Work> void on_threads(int threads, Outcome* outcome, Work work) {
  const Trapping trapping;
  const int was_dynamic = omp_get_dynamic();
  omp_set_dynamic(0);
#pragma omp parallel num_threads(threads)
  {
    if (omp_get_thread_num() == 0) outcome->threads = omp_get_num_threads();
    const WithoutSubnormals flushing;
    Exit exit;
    exit.trapped = &outcome->trapped, current_exit = &exit;
    if (omp_get_num_threads() == threads && !sigsetjmp(exit.place, 0)) work(omp_get_thread_num());
    current_exit = nullptr;
  }
  omp_set_dynamic(was_dynamic);
}

// Of 32 bytes, each 0 or 1.
inline unsigned as_bits(const unsigned char* bytes) {
  unsigned long long eights[4];
  memcpy(eights, bytes, sizeof eights);
  unsigned bits = 0;
  // The product gathers the lowest bit of each byte in the top byte.
  if (eights[0] | eights[1] | eights[2] | eights[3])
    for (int part = 0; part < 4; ++part)
      bits |= eights[part] * 0x0102040810204080 >> 56 << 8 * part;
  return bits;
}

}  // namespace engine
