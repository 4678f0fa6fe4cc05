// What the forward and the backward pass over many steps share.
#pragma once
#include "neuron.cuh"

#ifndef ENCODED
#define ENCODED 1
#endif

constexpr int kChunk = 16;  // as in sequence.py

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

__device__ __forceinline__ Quad<float> currents(const Run& run, const Quad<INPUT>& inputs,
                                                Long first, unsigned step) {
  if (ENCODED) return encode(inputs, first / 4, run.first_step + step, run.seed, float(run.gain));
  Quad<float> widened;
  UNROLLED for (int i = 0; i < 4; ++i) widened.at[i] = inputs.at[i];
  return widened;
}
