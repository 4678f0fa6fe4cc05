// The LIF layer of neuron.h over all steps, in one launch forward and one backward.
// A thread keeps four neighbouring neurons in registers. Currents and spikes are [steps, neurons].
// The backward pass recomputes each chunk from its checkpoint and walks back over it, so a step
// moves two values forward and three backward, and no voltage is stored for it.
#include "../../tensors/quads.cuh"
#include "neuron.h"

constexpr int kThreads = 128;  // as in fused.py
constexpr int kAhead = 4;      // steps whose gradients are in flight together

INLINED Quad<float> four_of(const Setting& setting, Long first) {
  Quad<float> values;
  Long at = setting.span == 1 ? 0 : first % setting.span;
  UNROLLED for (int i = 0; i < 4; ++i, at = at + 1 == setting.span ? 0 : at + 1)
    values.at[i] = setting.values[at];
  return values;
}

struct Neurons {
  const Long first, count;
  Neuron at[4];

  INLINED explicit Neurons(const Layer& layer)
      : first(4 * thread_in_grid()), count(layer.neurons - first) {
    const auto decay = four_of(layer.decay, first), threshold = four_of(layer.threshold, first);
    UNROLLED for (int i = 0; i < 4; ++i)
      at[i] = {decay.at[i], threshold.at[i], float(layer.reset), float(layer.slope)};
  }

  // A null array reads as zeros, and is not written.
  template <class T> INLINED Quad<T> load(const T* array, Long offset = 0) const {
    return load_quad(array + offset + first, array ? count : 0);
  }
  template <class T> INLINED void store(T* array, const Quad<T>& quad, Long offset = 0) const {
    store_quad(array + offset + first, array ? count : 0, quad);
  }

  // Gives u for each step of a chunk. All its currents are in flight together.
  INLINED void advance(const Layer& layer, Long start, int length, Quad<float>& v,
                       Quad<float> (&u)[kChunk]) const {
    Quad<SCALAR> currents[kChunk];
    UNROLLED for (int k = 0; k < kChunk; ++k)
      currents[k] = load(k < length ? layer.currents : nullptr, (start + k) * layer.neurons);
    UNROLLED for (int k = 0; k < kChunk; ++k) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        const float follows = k ? 1 : layer.follows_a_step(start);
        u[k].at[i] = at[i].charged(v.at[i], float(currents[k].at[i]), follows);
        if (k < length) v.at[i] = at[i].after(u[k].at[i]);
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) layer_forward(Forward job) {
  const Layer& layer = job.layer;
  const Neurons own(layer);
  if (own.count <= 0) return;
  Quad<float> v = own.load(layer.voltage), u[kChunk];
  for (Long start = 0; start < layer.steps; start += kChunk) {
    const int length = min(layer.steps - start, Long(kChunk));
    if (start) own.store(layer.checkpoints, v, (start / kChunk - 1) * layer.neurons);
    own.advance(layer, start, length, v, u);
    UNROLLED for (int k = 0; k < kChunk; ++k) {
      Quad<SCALAR> spikes;
      UNROLLED for (int i = 0; i < 4; ++i)
        spikes.at[i] = SCALAR(u[k].at[i] >= own.at[i].threshold ? 1.f : 0.f);
      if (k < length) own.store(job.spikes, spikes, (start + k) * layer.neurons);
    }
  }
  own.store(job.voltage, v);
}

extern "C" __global__ void __launch_bounds__(kThreads) layer_backward(Backward job) {
  const Layer& layer = job.layer;
  const Neurons own(layer);
  if (own.count <= 0) return;
  Quad<float> by_v = own.load(job.by_voltage), of_decay = four_times(0.f), of_threshold = of_decay;
  for (Long start = (layer.steps - 1) / kChunk * kChunk; start >= 0; start -= kChunk) {
    const int length = min(layer.steps - start, Long(kChunk));
    const Quad<float> before = own.load(layer.before_chunk(start / kChunk));
    Quad<float> v = before, u[kChunk];
    own.advance(layer, start, length, v, u);
    UNROLLED for (int top = kChunk - 1; top >= 0; top -= kAhead) {
      Quad<SCALAR> by_spikes[kAhead];
      UNROLLED for (int k = top; k > top - kAhead; --k)
        by_spikes[top - k] =
            own.load(k < length ? job.by_spikes : nullptr, (start + k) * layer.neurons);
      UNROLLED for (int k = top; k > top - kAhead; --k) {
        if (k >= length) continue;
        Quad<SCALAR> of_currents;
        UNROLLED for (int i = 0; i < 4; ++i) {
          const Neuron& neuron = own.at[i];
          of_currents.at[i] = SCALAR(neuron.back(
              k ? neuron.after(u[k ? k - 1 : 0].at[i]) : before.at[i], u[k].at[i],
              k ? 1 : layer.follows_a_step(start), float(by_spikes[top - k].at[i]), by_v.at[i],
              of_decay.at[i], of_threshold.at[i]));
        }
        own.store(job.of_currents, of_currents, (start + k) * layer.neurons);
      }
    }
  }
  own.store(job.of_voltage, by_v);
  own.store(job.of_decay, of_decay);
  own.store(job.of_threshold, of_threshold);
}
