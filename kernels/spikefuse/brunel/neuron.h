// One step of one neuron, and the ring of arrivals. A synapse is target << 8 | delay.
#pragma once

#include "../stepping/normal.h"

#ifndef REAL
#define REAL float
#endif
using Real = REAL;

struct Coefficients {  // in the order of model.py
  Real keep, drive, noise, synapse, threshold, reset;
};

// `arrived` belongs to the step before, and is lost if the neuron fired then. `wake` is the first
// step on which it may fire again.
ON_EITHER Real integrated(const Coefficients& k, Real v, int wake, int arrived, float z, int step,
                          int pause) {
  const Real settled = v + k.synapse * Real(wake == step - 1 + pause ? 0 : arrived);
  return (k.keep * settled + k.drive) + k.noise * Real(z);
}

ON_EITHER bool fires(const Coefficients& k, Real v, int wake, int step) {
  return (v > k.threshold) & (step >= wake);
}

// Counts as [slot, neuron]. A step reads and clears slot `step % slots`.
struct Ring {
  int* counts;
  long long neurons;
  int slots;

  ON_EITHER int* row(int slot) const { return counts + slot * neurons; }

  // `first` is the slot of a synapse without delay, which the step after the spike reads.
  ON_EITHER int* place(int first, unsigned synapse) const {
    const int slot = first + int(synapse & 255);
    return row(slot < slots ? slot : slot - slots) + (synapse >> 8);
  }
};
