// What both kernels take, in the order of fused.py, and the Job that they make of it.
#pragma once

#include "neuron.h"

#define ARGUMENTS                                                                               \
  const Coefficients *coefficients, const Decay *decays, const double *silences,                \
      const long long *starts, const int *sources, const unsigned char *delays,                 \
      const float *shares, Real *v, Real *g, Real *post, int *fired_on, Real *weights,          \
      Real *pre, int *arrived_on, int *due_on, long long silence_count, unsigned long long seed, \
      long long start, long long stop, long long *spikes, unsigned long long *logged,           \
      unsigned long long capacity

#define JOB                                                                                     \
  Job {                                                                                         \
    *coefficients, decays, decays + 1, {silences, int(silence_count), seed}, starts, sources,   \
        delays, shares, v, g, post, fired_on, weights, pre, arrived_on, due_on, int(start),     \
        int(stop)                                                                               \
  }
