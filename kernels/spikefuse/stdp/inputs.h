// The spikes of the inputs, equal to those of inputs.py.
#pragma once

#include "../stepping/philox.h"

struct Inputs {
  const double* silences;  // the chances of 1, 2, 4, ... silent steps in a row
  int count;
  unsigned long long seed;

  // The input's next step with a spike, where `first` is 0 or the step after its last.
  ON_EITHER int next_spike(int input, int first) const {
    constexpr unsigned kNever = 0x7FFFFFFF - 255;
    const double draw = (philox({unsigned(first), unsigned(input), 0, 2}, seed).a + 0.5) * 0x1p-32;
    double silent = 1;
    unsigned wait = 0;
    for (int bit = count - 1; bit >= 0; --bit) {
      const double longer = silent * silences[bit];
#ifdef __CUDACC__
      silent = longer > draw ? longer : silent;
#else
      const double choices[] = {silent, longer};
      silent = choices[longer > draw];  // a branch would be mispredicted half the time
#endif
      wait = 2 * wait + (longer > draw);
    }
    return first + wait < kNever ? first + wait : kNever;
  }
};
