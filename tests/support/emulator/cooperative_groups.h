// Enough of CUDA to run a kernel's own source on the CPU. A block is a system thread, so blocks
// really race, and its threads are fibers that take turns between barriers, in alternating order.
// This checks logic. It has no warps and no weak memory order, and says nothing about speed.
#pragma once
#include <pthread.h>
#include <sched.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ thread_local
#define __ffs __builtin_ffs
#define __clz(x) ((x) ? __builtin_clz(x) : 32)
#define __popc __builtin_popcount
using std::max, std::min;

struct alignas(16) int4 {
  int x, y, z, w;
};
struct Extent {
  unsigned x;
};
static thread_local Extent threadIdx, blockIdx, blockDim, gridDim;
thread_local int4 dynamic_shared[227 << 6];

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T atomicAdd(T* to, T x) { return __atomic_fetch_add(to, x, __ATOMIC_RELAXED); }
template <class T> T atomicOr(T* to, T x) { return __atomic_fetch_or(to, x, __ATOMIC_RELAXED); }

// Whoever loads like this may be waiting for another thread.
#define __nv_atomic_load_n(from, ...) \
  (emulator::stop(emulator::kPolling), __atomic_load_n(from, __ATOMIC_RELAXED))
#define __nv_atomic_store_n(to, x, ...) __atomic_store_n(to, x, __ATOMIC_RELAXED)

namespace emulator {

enum Stop { kPolling, kBlockBarrier, kGridBarrier, kEnd };
constexpr int kArguments = 32, kStackBytes = 1 << 15;

struct Launch {
  void (*kernel)();
  const int64_t* arguments;
  pthread_barrier_t grid;
};

static thread_local Launch* launch;
static thread_local ucontext_t scheduler, *fiber;
static thread_local Stop stopped;
static thread_local bool votes, last_votes;  // of __syncthreads_or

static void stop(Stop why) {
  stopped = why;
  swapcontext(fiber, &scheduler);
}

// Every argument is one 64-bit word, and a callee ignores those beyond its own.
template <size_t... I> void call(std::index_sequence<I...>) {
  reinterpret_cast<void (*)(decltype(int64_t(I))...)>(launch->kernel)(launch->arguments[I]...);
  stop(kEnd);
}

static void run_block(Launch* shared, unsigned block, unsigned blocks, unsigned threads) {
  launch = shared, blockIdx = {block}, gridDim = {blocks}, blockDim = {threads};
  std::fill(std::begin(dynamic_shared), std::end(dynamic_shared), int4{7, 7, 7, 7});  // stale
  std::vector<ucontext_t> fibers(threads);
  const std::unique_ptr<char[]> stacks(new char[size_t(threads) * kStackBytes]);
  for (unsigned thread = 0; thread < threads; ++thread) {
    getcontext(&fibers[thread]);
    fibers[thread].uc_stack.ss_sp = &stacks[size_t(thread) * kStackBytes];
    fibers[thread].uc_stack.ss_size = kStackBytes;
    makecontext(&fibers[thread], [] { call(std::make_index_sequence<kArguments>()); }, 0);
  }
  for (unsigned turn = block; turn == block || stopped != kEnd; ++turn) {
    std::vector<Stop> stops(threads, kPolling);
    for (; std::count(stops.begin(), stops.end(), kPolling); sched_yield()) {
      for (unsigned at = 0; at < threads; ++at) {
        threadIdx = {turn % 3 ? at : threads - 1 - at};
        if (stops[threadIdx.x] != kPolling) continue;
        swapcontext(&scheduler, fiber = &fibers[threadIdx.x]);
        stops[threadIdx.x] = stopped;
      }
    }
    if (std::count(stops.begin(), stops.end(), stopped) != threads) std::abort();  // a GPU hangs
    last_votes = std::exchange(votes, false);
    if (stopped == kGridBarrier) pthread_barrier_wait(&shared->grid);
  }
}

}  // namespace emulator

static inline void __syncthreads() { emulator::stop(emulator::kBlockBarrier); }

static inline bool __syncthreads_or(bool vote) {
  emulator::votes |= vote;
  __syncthreads();
  return emulator::last_votes;
}

namespace cooperative_groups {
struct this_grid {
  void sync() { emulator::stop(emulator::kGridBarrier); }
};
}  // namespace cooperative_groups

extern "C" void emulate(void (*kernel)(), const int64_t* arguments, int64_t blocks,
                        int64_t threads) {
  emulator::Launch launch{kernel, arguments, {}};
  pthread_barrier_init(&launch.grid, nullptr, blocks);
  std::vector<std::thread> grid;
  for (int64_t block = 0; block < blocks; ++block)
    grid.emplace_back(emulator::run_block, &launch, block, blocks, threads);
  for (std::thread& block : grid) block.join();
  pthread_barrier_destroy(&launch.grid);
}
