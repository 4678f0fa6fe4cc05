// The arguments of a run, on either device. The includer defines Long, INPUT and SPIKE.
#pragma once

#ifndef ENCODED
#define ENCODED 1
#endif

constexpr int kChunk = 16;  // as in sequence.py

// Each setting is an array with a value for each neuron or, where that is null, one value for all.
struct Neurons {
  const float* decays;
  double decay;
  const float* thresholds;
  double threshold;
  const float* resets;
  double reset;
  const int* periods;  // the refractory period, in steps
  Long period;
};

struct Run {
  const INPUT* inputs;
  Long step_stride, steps, neurons;
  Neurons settings;
  unsigned long long seed;
  double gain;
  Long first_step;
  double smoothing;
  float* kept_voltage;  // [chunks, neurons], or null
  int* kept_refractory;
};

struct State {
  float* voltage;  // null stands for a state of zeros
  int* refractory;
  float* rate;
};

// A `by_` pointer is the gradient that arrives for an output, and an `of_` pointer the one to write
// for an input. Any of them may be null.
struct Gradients {
  const SPIKE* by_spikes;
  const float *by_voltage, *by_rate;
  INPUT* of_inputs;
  float *of_voltage, *of_rate;
  double slope;
  Long detach_reset;
};
