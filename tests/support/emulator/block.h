// One block, on one system thread. Its threads are fibers. Each warp runs as far as it can before
// the next one starts, in an order that alternates, so that a missing barrier shows.
#pragma once
#include <pthread.h>
#include <sched.h>
#include <stdint.h>

#include "fibers.h"

struct dim3 {
  unsigned x, y, z;
};
static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr unsigned kLanes = 32, kMostThreads = 1024;

struct Request {  // as in modules.py
  void (*kernel)(const char* arguments);
  const char* arguments;
  char* stacks;
  int64_t stack_bytes, grid[3], threads, shared_bytes, workers;
};

// What the blocks of a launch share.
struct Launch : Request {
  const char* fault = nullptr;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
  int64_t arrivals = 0;

  int64_t blocks() const { return grid[0] * grid[1] * grid[2]; }
  bool failed() const { return __atomic_load_n(&fault, __ATOMIC_RELAXED); }

  void fail(const char* why) {
    pthread_mutex_lock(&mutex);
    if (!fault) __atomic_store_n(&fault, why, __ATOMIC_RELAXED);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
  }

  void wait_for_all_blocks() {
    if (blocks() > workers) return fail("a grid barrier needs a cooperative launch");
    pthread_mutex_lock(&mutex);
    const int64_t complete = (arrivals / workers + 1) * workers;
    if (++arrivals == complete) pthread_cond_broadcast(&changed);
    while (arrivals < complete && !fault) pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
  }
};

enum State { kReady, kPolling, kShuffle, kBlockBarrier, kGridBarrier, kEnd, kStates };

struct Thread {
  Fiber fiber;
  State state;
  unsigned mask, source;  // of a shuffle
  uint64_t offered, received;
};

struct Block {
  Launch& launch;
  Fiber scheduler;
  Thread threads[kMostThreads];
  bool votes, last_votes;  // of __syncthreads_or

  void run(char* stacks, unsigned turn, void (*entry)()) {
    const unsigned size = launch.threads, warps = (size + kLanes - 1) / kLanes;
    for (unsigned at = 0; at < size; ++at) {
      threads[at].fiber.start(stacks + at * launch.stack_bytes, launch.stack_bytes, entry);
      threads[at].state = kReady;
    }
    while (!launch.failed()) {
      const bool forwards = turn % 3;
      for (unsigned at = 0; at < warps; ++at) run_warp(forwards ? at : warps - 1 - at, forwards);
      unsigned in[kStates] = {};
      for (unsigned at = 0; at < size; ++at) ++in[threads[at].state];
      if (in[kEnd] == size) return;
      if (in[kPolling]) {
        sched_yield();
        release(kPolling);
        continue;
      }
      // As on a GPU, a block's barrier does not wait for threads that have returned.
      if (in[kGridBarrier] == size) launch.wait_for_all_blocks();
      else if (in[kBlockBarrier] + in[kEnd] < size) launch.fail("threads wait for each other");
      last_votes = votes, votes = false, ++turn;
      release(in[kGridBarrier] ? kGridBarrier : kBlockBarrier);
    }
  }

  void release(State waiting) {
    for (unsigned at = 0; at < launch.threads; ++at)
      if (threads[at].state == waiting) threads[at].state = kReady;
  }

  void run_warp(unsigned warp, bool forwards) {
    const unsigned first = warp * kLanes, rest = launch.threads - first;
    const unsigned lanes = rest < kLanes ? rest : kLanes;
    do {
      for (unsigned at = 0; at < lanes; ++at) {
        const unsigned index = threadIdx.x = first + (forwards ? at : lanes - 1 - at);
        if (threads[index].state == kReady) scheduler.switch_to(threads[index].fiber);
      }
    } while (shuffle(threads + first, lanes));
  }

  // Completes a shuffle whose living lanes have all arrived. Other lanes yield stale bits.
  static bool shuffle(Thread* warp, unsigned lanes) {
    for (unsigned leader = 0; leader < lanes; ++leader) {
      if (warp[leader].state != kShuffle) continue;
      const unsigned mask = warp[leader].mask;
      unsigned arrived = 0, living = 0;
      for (unsigned at = 0; at < lanes; ++at) {
        arrived |= unsigned(warp[at].state == kShuffle && warp[at].mask == mask) << at;
        living |= unsigned(warp[at].state != kEnd) << at;
      }
      if (arrived != (mask & living)) continue;
      for (unsigned at = 0; at < lanes; ++at) {
        if (!(arrived >> at & 1)) continue;
        warp[at].received = arrived >> warp[at].source & 1 ? warp[warp[at].source].offered : ~0ull;
        warp[at].state = kReady;
      }
      return true;
    }
    return false;
  }
};

static thread_local Block* block;

__attribute__((noinline)) static void stop(State why) {
  Thread& thread = block->threads[threadIdx.x];
  thread.state = why;
  thread.fiber.switch_to(block->scheduler);
}

// The thread goes no further, and the launch reports why.
__attribute__((noinline, cold)) static void trap(const char* why) {
  block->launch.fail(why);
  stop(kEnd);
}

}  // namespace emulator
