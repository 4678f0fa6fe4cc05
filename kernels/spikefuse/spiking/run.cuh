// What the forward and the backward pass over many steps share.
#pragma once
#include "neuron.cuh"

__device__ __forceinline__ Quad<float> currents(const Run& run, const Quad<INPUT>& inputs,
                                                Long first, unsigned step) {
  if (ENCODED) return encode(inputs, first / 4, run.first_step + step, run.seed, float(run.gain));
  Quad<float> widened;
  UNROLLED for (int i = 0; i < 4; ++i) widened.at[i] = inputs.at[i];
  return widened;
}
