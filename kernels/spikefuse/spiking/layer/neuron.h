// The layer's neuron and its gradient, for lif.cu and lif.cpp. rule.py sets the macros.
//   u = decay * v + current;  spike = u >= threshold
//   kToValue:       v = spike ? reset : u
//   kSubtract:      v = u - spike * threshold
//   kSubtractLate:  v = u, and the next step takes the threshold from its u
// The product and the sum are rounded apart, so the spikes are those of stock torch.
#pragma once
#include "../surrogate.h"

enum Reset { kToValue, kSubtract, kSubtractLate };  // as in rule.py

#ifndef RESET
#define RESET kToValue
#define SURROGATE kSigmoid
#define DETACH_RESET 0
#endif
#ifndef SCALAR
#define SCALAR float
#endif

using Long = long long;

constexpr int kChunk = 16;  // steps between checkpoints, as in fused.py

// Neuron n has the value at n % span.
struct Setting {
  const float* values;
  Long span;
};

struct Layer {
  const SCALAR* currents;  // [steps, neurons]
  Long steps, neurons;
  const float* voltage;  // before the first step; null stands for zeros
  float* checkpoints;    // [chunks - 1, neurons]: the voltage before each later chunk, or null
  Setting decay, threshold;
  double reset, slope;

  // 1 if an earlier step may owe this one its late reset, and else 0.
  INLINED float follows_a_step(Long step) const { return step > 0 || voltage; }

  INLINED const float* before_chunk(Long chunk) const {
    return chunk ? checkpoints + (chunk - 1) * neurons : voltage;
  }
};

struct Forward {
  Layer layer;
  SCALAR* spikes;
  float* voltage;
};

// A `by_` pointer is the gradient that arrives for an output, and an `of_` pointer the one to write
// for an input. Any may be null. Those of the settings are for each neuron, summed over the steps.
struct Backward {
  Layer layer;
  const SCALAR* by_spikes;
  const float* by_voltage;
  SCALAR* of_currents;
  float *of_voltage, *of_decay, *of_threshold;
};

struct Neuron {
  float decay, threshold, reset, slope;

  INLINED float charged(float v, float current, float follows) const {
    const float u = decay * v + current;
    return RESET == kSubtractLate && v >= threshold ? u - follows * threshold : u;
  }

  INLINED float after(float u) const {
    if (RESET == kSubtractLate) return u;
    return u >= threshold ? (RESET == kToValue ? reset : u - threshold) : u;
  }

  // Takes `by_v` from after the step to before it, and returns the current's gradient.
  INLINED float back(float v, float u, float follows, float by_spike, float& by_v, float& of_decay,
                     float& of_threshold) const {
    const bool fired = u >= threshold;
    if (!DETACH_RESET && RESET != kSubtractLate)
      by_spike = fmaf(by_v, RESET == kToValue ? reset - u : -threshold, by_spike);
    const float through_spike = by_spike * spike_derivative<SURROGATE>(slope, u - threshold);
    const float by_u = through_spike + (RESET == kToValue && fired ? 0 : by_v);
    of_decay = fmaf(by_u, v, of_decay);
    of_threshold -= through_spike + (RESET == kSubtract && fired ? by_v : 0);
    by_v = decay * by_u;
    if (RESET == kSubtractLate) {
      const float by_owed = follows * by_u;
      const float derivative = spike_derivative<SURROGATE>(slope, v - threshold);
      const float through_last = DETACH_RESET ? 0 : by_owed * threshold * derivative;
      of_threshold += through_last - (v >= threshold ? by_owed : 0);
      by_v -= through_last;
    }
    return by_u;
  }
};
