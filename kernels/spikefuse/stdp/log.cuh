// The record of a launch's spikes, as step << 32 | cell, in no order. `count` starts at zero and
// counts them all, so the host can tell that the log was too short; log.py then launches again.
#pragma once

struct Log {
  long long* spikes;
  unsigned long long *count, capacity;

  // Bit j of `steps` stands for first_step + j.
  __device__ void record(unsigned cell, unsigned steps, int first_step) const {
    unsigned long long entry = atomicAdd(count, (unsigned long long)__popc(steps));
    for (; steps && entry < capacity; steps &= steps - 1)
      spikes[entry++] = (long long)(first_step + __ffs(steps) - 1) << 32 | cell;
  }
};
