// Encoder, LIF neurons and rate over many steps. A thread keeps four neurons in registers.
//   current = input, or if ENCODED, gain * Bernoulli(input)
//   u = decay * v + current;  spike = u >= threshold;  v = spike or refractory ? reset : u
//   rate = smoothing * rate + (1 - smoothing) * spike
// Inputs and spikes are [steps, neurons]. Fusion leaves one read and one write for each neuron and
// step. For the backward pass only every kChunk-th state is kept, and the rest is replayed.
#include "run.cuh"

#ifndef BLOCKS
#define BLOCKS 3
#endif

struct State {
  float* voltage;  // null stands for a state of zeros
  int* refractory;
  float* rate;
};

extern "C" __global__ void __launch_bounds__(kThreads, BLOCKS)
    lif_forward(Run run, State before, State after, SPIKE* spikes) {
  const Long first = 4 * thread_in_grid(), count = run.neurons - first;
  if (count <= 0) return;
  const unsigned steps = run.steps;
  const float smoothing = run.smoothing, share = 1 - smoothing;
  Cells cells;
  cells.configure(run.settings, first, count);
  Quad<float> rate = four_times(0.f);
  if (before.voltage) {
    cells.load(before.voltage + first, before.refractory + first, count, 0);
    rate = load_quad(before.rate + first, count);
  }

  const INPUT* from = run.inputs + first;
  SPIKE* to = spikes + first;
  const auto advance = [&](const Quad<INPUT>& inputs, unsigned step) {
    const Quad<float> current = currents(run, inputs, first, step);
    Quad<SPIKE> fired;
    UNROLLED for (int i = 0; i < 4; ++i) {
      const bool spike = cells.at[i].advance(step, current.at[i]).fired;
      rate.at[i] = fmaf(smoothing, rate.at[i], spike ? share : 0.f);
      fired.at[i] = as_spike(spike);
    }
    store_quad(to, count, fired);
    to += run.neurons;
  };

  for (unsigned step = 0; step < steps;) {
    if (run.kept_voltage && step % kChunk == 0) {
      const Long place = step / kChunk * run.neurons + first;
      cells.store(run.kept_voltage + place, run.kept_refractory + place, count, step);
    }
    if (steps - step >= AHEAD) {
      Quad<INPUT> inputs[AHEAD];
      UNROLLED for (int k = 0; k < AHEAD; ++k, from += run.step_stride)
        inputs[k] = load_quad(from, count);
      UNROLLED for (int k = 0; k < AHEAD; ++k) advance(inputs[k], step++);
    } else {
      advance(load_quad(from, count), step++);
      from += run.step_stride;
    }
  }
  cells.store(after.voltage + first, after.refractory + first, count, steps);
  store_quad(after.rate + first, count, rate);
}
