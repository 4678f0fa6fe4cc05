// `lif_run` on the CPU: the encoder, neurons and rate of forward.cu, and the gradient of
// backward.cu, with the same spikes and states. Inputs are float32 [steps, neurons], and spikes
// are float32 or bytes. The structs are those of run.h.
#include <math.h>

#include "../stepping/philox.h"
#include "surrogate.h"
#include "tiles.h"

#define INPUT float
#ifndef SPIKE
#define SPIKE float
#endif
using Byte = unsigned char;

#include "run.h"

// These lie in memory as the parameters of the GPU's kernels do.
struct Forward {
  Run run;
  State before, after;
  SPIKE* spikes;
};

struct Backward {
  Run run;
  Gradients gradients;
};

struct Tile {
  const Run& run;
  const Long first;
  const int count;
  float decay[kTile], threshold[kTile], reset[kTile], voltage[kTile], drawn[kTile];
  int period[kTile], refractory[kTile];

  Tile(const Run& run, Long first, int count) : run(run), first(first), count(count) {
    const Neurons& given = run.settings;
    set(decay, given.decays, given.decay);
    set(threshold, given.thresholds, given.threshold);
    set(reset, given.resets, given.reset);
    set(period, given.periods, given.period);
  }

  template <class T, class Wide> void set(T* to, const T* each, Wide all) {
    if (each) std::copy_n(each + first, count, to);
    else std::fill_n(to, count, T(all));
  }

  const float* inputs(Long step) const { return run.inputs + step * run.step_stride + first; }

  const float* currents(Long step) {
    if (!ENCODED) return inputs(step);
    const Long time = run.first_step + step, first_quad = first / 4;
    const unsigned long long seed = run.seed;
    unsigned words[kTile];
    for (int i = 0; i < (count + 3) / 4; ++i) {
      // A tile's quads share their upper half, since kTile divides 2^34.
      const Words x = philox({unsigned(first_quad) + i, unsigned(first_quad >> 32), unsigned(time),
                              unsigned(time >> 32)}, seed);
      words[4 * i] = x.a, words[4 * i + 1] = x.b, words[4 * i + 2] = x.c, words[4 * i + 3] = x.d;
    }
    const float *probability = inputs(step), gain = run.gain;
    EACH_NEURON(i, count) {
      // Without the bits that a float would round, the comparison is exact.
      const int high = words[i] >> 8, low = words[i] & 255;
      drawn[i] = low * 0x1p-8f >= probability[i] * 0x1p24f - high ? 0.f : gain;
    }
    return drawn;
  }

  // Calls `note(i, u, was_refractory, fired)` for each neuron.
  template <class Note> INLINED void advance(Long step, Note note) {
    const float* current = currents(step);
    EACH_NEURON(i, count) {
      const float u = fmaf(decay[i], voltage[i], current[i]);
      const int left = refractory[i], pause = period[i] > 0 ? period[i] : 0;
      const bool held = left > 0, fired = !held & (u >= threshold[i]);
      const float rest = reset[i];
      voltage[i] = held | fired ? rest : u;
      refractory[i] = fired ? pause : held ? left - 1 : 0;
      note(i, u, held, fired);
    }
  }

  void load(const float* volts, const int* counts, Long offset) {
    load_row(volts, offset + first, count, voltage);
    load_row(counts, offset + first, count, refractory);
  }

  void store(float* volts, int* counts, Long offset) const {
    store_row(volts, offset + first, count, voltage);
    store_row(counts, offset + first, count, refractory);
  }
};

extern "C" void lif_forward(const Forward* job, Long threads) {
  const Run& run = job->run;
  for_each_tile(run.steps, run.neurons, threads, [&](Long first, int count) {
    const float smoothing = run.smoothing, share = 1 - smoothing;
    Tile own(run, first, count);
    float rate[kTile];
    own.load(job->before.voltage, job->before.refractory, 0);
    load_row(job->before.rate, first, count, rate);
    for (Long step = 0; step < run.steps; ++step) {
      if (step % kChunk == 0)
        own.store(run.kept_voltage, run.kept_refractory, step / kChunk * run.neurons);
      SPIKE* spikes = job->spikes + step * run.neurons + first;
      if (step + 1 < run.steps)
        prefetch_row<0>(own.inputs(step + 1), count), prefetch_row<1>(spikes + run.neurons, count);
      own.advance(step, [&rate, spikes, smoothing, share](int i, float, bool, bool fired) {
        rate[i] = fmaf(smoothing, rate[i], fired ? share : 0.f);
        spikes[i] = fired ? SPIKE(1) : SPIKE(0);
      });
    }
    own.store(job->after.voltage, job->after.refractory, 0);
    store_row(job->after.rate, first, count, rate);
  });
}

extern "C" void lif_backward(const Backward* job, Long threads) {
  const Run& run = job->run;
  const Gradients& gradients = job->gradients;
  for_each_tile(run.steps, run.neurons, threads, [&](Long first, int count) {
    const float smoothing = run.smoothing, share = 1 - smoothing, slope = gradients.slope;
    const float gain = ENCODED ? float(run.gain) : 1;
    const int through_reset = !gradients.detach_reset;
    Tile own(run, first, count);
    float charged[kChunk][kTile], by_voltage[kTile], by_rate[kTile], unwanted[kTile];
    int held[kChunk][kTile];
    load_row(gradients.by_voltage, first, count, by_voltage);
    load_row(gradients.by_rate, first, count, by_rate);
    for (Long start = (run.steps - 1) / kChunk * kChunk; start >= 0; start -= kChunk) {
      const int length = std::min<Long>(run.steps - start, kChunk);
      own.load(run.kept_voltage, run.kept_refractory, start / kChunk * run.neurons);
      for (int k = 0; k < length; ++k)
        own.advance(start + k, [&charged, &held, k](int i, float u, bool was_held, bool) {
          charged[k][i] = u, held[k][i] = was_held;
        });
      for (int k = length - 1; k >= 0; --k) {
        const Long row = (start + k) * run.neurons + first;
        const SPIKE* by_spikes = row_of(gradients.by_spikes, row);
        const float* inputs = own.inputs(start + k);
        float* of_inputs = gradients.of_inputs ? gradients.of_inputs + row : unwanted;
        EACH_NEURON(i, count) {
          const float u = charged[k][i], by_v = by_voltage[i], excess = u - own.threshold[i];
          const float direct = fmaf(share, by_rate[i], float(by_spikes[i]));
          const float with_reset = fmaf(by_v, own.reset[i] - u, direct);
          const float by_charge = fmaf(through_reset ? with_reset : direct,
                                       spike_derivative<kSigmoid>(slope, excess),
                                       u >= own.threshold[i] ? 0 : by_v);
          const float passed = held[k][i] ? 0 : by_charge;
          of_inputs[i] = ENCODED && !((inputs[i] >= 0) & (inputs[i] <= 1)) ? 0 : gain * passed;
          by_voltage[i] = own.decay[i] * passed;
          by_rate[i] *= smoothing;
        }
      }
    }
    store_row(gradients.of_voltage, first, count, by_voltage);
    store_row(gradients.of_rate, first, count, by_rate);
  });
}
