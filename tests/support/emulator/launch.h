// Runs a grid. Several system threads share its blocks out, so blocks really race.
#pragma once
#include <link.h>
#include <string.h>

#include "block.h"
#include "builtins.h"

// Dynamic shared memory, under both names that kernels declare, with room to see an overrun.
constexpr int kDynamicSharedBytes = 228 << 10;
thread_local int4 dynamic_shared[kDynamicSharedBytes / 16];
extern thread_local float4 shared[kDynamicSharedBytes / 16]
    __attribute__((alias("dynamic_shared")));

namespace emulator {

constexpr int kMostWorkers = 6;  // as in modules.py
constexpr char kStale = char(0xFF);  // NaN in every floating-point type

struct Kernel {  // as in modules.py
  void (*call)(const char* arguments);
  int64_t parameter_bytes, most_threads;
};

// Parameters lie in one buffer, each at a multiple of its alignment.
template <class T> constexpr size_t place(size_t& end) {
  end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
  return end - sizeof(T);
}

template <class... Parameters> struct Call {
  Call(void (*kernel)(Parameters...), const Parameters&... values) { kernel(values...); }
};

template <auto kernel, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...), int most_threads, int = 0) {
  size_t bytes = 0;
  (place<Parameters>(bytes), ...);
  const auto call = [](const char* buffer) {
    size_t end = 0;  // braces evaluate from left to right
    Call<Parameters...>{kernel,
                        *reinterpret_cast<const Parameters*>(buffer + place<Parameters>(end))...};
  };
  return {call, int64_t(bytes), most_threads};
}

// All shared memory is thread-local, so spoil the module's whole thread-local segment.
static int spoil_shared(dl_phdr_info* module, size_t, void* inside) {
  for (int at = 0; module->dlpi_tls_data && at < module->dlpi_phnum; ++at) {
    const auto& segment = module->dlpi_phdr[at];
    const uintptr_t offset = uintptr_t(inside) - uintptr_t(module->dlpi_tls_data);
    if (segment.p_type != PT_TLS || offset >= segment.p_memsz) continue;
    memset(module->dlpi_tls_data, kStale, segment.p_memsz);
    return 1;
  }
  return 0;
}

static void run_thread() {
  block->launch.kernel(block->launch.arguments);
  stop(kEnd);
}

struct Worker {
  Launch* launch;
  int64_t index;
  pthread_t thread;
};

static void* run_blocks(void* worker) {
  Launch& launch = *static_cast<Worker*>(worker)->launch;
  const int64_t index = static_cast<Worker*>(worker)->index;
  const unsigned x = launch.grid[0], y = launch.grid[1], z = launch.grid[2];
  Block own{launch};
  for (unsigned at = index; at < launch.blocks() && !launch.failed(); at += launch.workers) {
    dl_iterate_phdr(spoil_shared, dynamic_shared);
    block = &own, threadIdx = {}, blockIdx = {at % x, at / x % y, at / x / y};
    blockDim = {unsigned(launch.threads), 1, 1}, gridDim = {x, y, z};
    own.run(launch.stacks + index * kMostThreads * launch.stack_bytes, at, run_thread);
    const char* beyond = reinterpret_cast<char*>(dynamic_shared) + launch.shared_bytes;
    const size_t unused = kDynamicSharedBytes - launch.shared_bytes;
    if (*beyond != kStale || memcmp(beyond, beyond + 1, unused - 1))
      launch.fail("a block wrote beyond its dynamic shared memory");
  }
  return nullptr;
}

}  // namespace emulator

// Returns what went wrong, or null.
extern "C" const char* emulate(const emulator::Request* request) {
  using namespace emulator;
  Launch launch{*request};
  Worker workers[kMostWorkers];
  int started = 0;
  for (; started < launch.workers; ++started) {
    Worker& worker = workers[started] = {&launch, started};
    if (pthread_create(&worker.thread, nullptr, run_blocks, &worker)) break;
  }
  if (started < launch.workers) launch.fail("the system has no thread to spare");
  while (started) pthread_join(workers[--started].thread, nullptr);
  return launch.fault;
}
