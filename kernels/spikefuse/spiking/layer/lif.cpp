// The LIF layer of neuron.h over all steps, in float32. Currents and spikes are [steps, neurons].
// As in lif.cu, the backward pass recomputes each chunk from its checkpoint.
#include "../tiles.h"
#include "neuron.h"

void spread(const Setting& setting, Long first, int count, float* to) {
  if (setting.span == 1) return void(std::fill_n(to, count, *setting.values));
  for (Long at = first % setting.span, length; count; at = 0, count -= length, to += length) {
    length = std::min<Long>(count, setting.span - at);
    std::copy_n(setting.values + at, length, to);
  }
}

struct Neurons {
  float decay[kTile], threshold[kTile];
  const float reset, slope;

  Neurons(const Layer& layer, Long first, int count) : reset(layer.reset), slope(layer.slope) {
    spread(layer.decay, first, count, decay);
    spread(layer.threshold, first, count, threshold);
  }

  INLINED Neuron operator[](int i) const { return {decay[i], threshold[i], reset, slope}; }
};

extern "C" void layer_forward(const Forward* job, Long threads) {
  const Layer& layer = job->layer;
  for_each_tile(layer.steps, layer.neurons, threads, [&](Long first, int count) {
    const Neurons own(layer, first, count);
    float v[kTile];
    load_row(layer.voltage, first, count, v);
    for (Long step = 0; step < layer.steps; ++step) {
      if (step && step % kChunk == 0)
        store_row(layer.checkpoints, (step / kChunk - 1) * layer.neurons + first, count, v);
      const float* currents = layer.currents + step * layer.neurons + first;
      float* spikes = job->spikes + step * layer.neurons + first;
      const float follows = layer.follows_a_step(step);
      EACH_NEURON(i, count) {
        const float u = own[i].charged(v[i], currents[i], follows);
        spikes[i] = u >= own.threshold[i] ? 1.f : 0.f;
        v[i] = own[i].after(u);
      }
    }
    store_row(job->voltage, first, count, v);
  });
}

extern "C" void layer_backward(const Backward* job, Long threads) {
  const Layer& layer = job->layer;
  for_each_tile(layer.steps, layer.neurons, threads, [&](Long first, int count) {
    const Neurons own(layer, first, count);
    float v[kChunk][kTile], by_v[kTile], unwanted[kTile];
    float of_decay[kTile] = {}, of_threshold[kTile] = {};
    load_row(job->by_voltage, first, count, by_v);
    for (Long start = (layer.steps - 1) / kChunk * kChunk; start >= 0; start -= kChunk) {
      const int length = std::min<Long>(layer.steps - start, kChunk);
      load_row(layer.before_chunk(start / kChunk), first, count, v[0]);
      for (int k = 0; k + 1 < length; ++k) {
        const float* currents = layer.currents + (start + k) * layer.neurons + first;
        const float follows = layer.follows_a_step(start + k);
        EACH_NEURON(i, count)
          v[k + 1][i] = own[i].after(own[i].charged(v[k][i], currents[i], follows));
      }
      for (int k = length - 1; k >= 0; --k) {
        const Long row = (start + k) * layer.neurons + first;
        const float *currents = layer.currents + row, *by_spikes = row_of(job->by_spikes, row);
        float* of_currents = job->of_currents ? job->of_currents + row : unwanted;
        const float follows = layer.follows_a_step(start + k);
        EACH_NEURON(i, count) {
          const float u = own[i].charged(v[k][i], currents[i], follows);
          of_currents[i] =
              own[i].back(v[k][i], u, follows, by_spikes[i], by_v[i], of_decay[i], of_threshold[i]);
        }
      }
    }
    store_row(job->of_voltage, first, count, by_v);
    store_row(job->of_decay, first, count, of_decay);
    store_row(job->of_threshold, first, count, of_threshold);
  });
}
