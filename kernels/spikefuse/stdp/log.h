// The log of log.cuh, for the threads of a CPU.
#pragma once

struct Log {
  long long* spikes;
  unsigned long long *count, capacity;

  void record(unsigned neuron, int step) const {
    const unsigned long long entry = __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
    if (entry < capacity) spikes[entry] = (long long)step << 32 | neuron;
  }
};
