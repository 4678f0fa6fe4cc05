// Encoder, LIF neurons and rate over many steps. A thread keeps four neurons in registers.
//   current = input, or if ENCODED, gain * Bernoulli(input)
//   u = decay * v + current;  spike = u >= threshold;  v = spike or refractory ? reset : u
//   rate = smoothing * rate + (1 - smoothing) * spike
// Inputs and spikes are [steps, neurons]. Fusion leaves one read and one write for each neuron and
// step. For the backward pass only every kChunk-th state is kept, as a checkpoint.
#include "run.cuh"

// A thread's neurons, and how far they have come.
struct Progress {
  Long first, count;
  const INPUT* from;
  SPIKE* to;
  unsigned step;
  Cells cells;
  Quad<float> rate;

  // The inputs of these steps are in flight together.
  template <int kSteps> __device__ __forceinline__ void advance(const Run& run) {
    static_assert(kChunk % kSteps == 0, "a kept state must begin a batch");
    const float smoothing = run.smoothing, share = 1 - smoothing;
    Quad<INPUT> inputs[kSteps];
    UNROLLED for (int k = 0; k < kSteps; ++k, from += run.step_stride)
      inputs[k] = load_quad(from, count);
    UNROLLED for (int k = 0; k < kSteps; ++k, ++step, to += run.neurons) {
      const Quad<float> current = currents(run, inputs[k], first, step);
      Quad<SPIKE> fired;
      UNROLLED for (int i = 0; i < 4; ++i) {
        const bool spike = cells.at[i].advance(step, current.at[i]).fired;
        rate.at[i] = fmaf(smoothing, rate.at[i], spike ? share : 0.f);
        fired.at[i] = as_spike(spike);
      }
      store_quad(to, count, fired);
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    lif_forward(Run run, State before, State after, SPIKE* spikes) {
  const Long first = 4 * thread_in_grid(), count = run.neurons - first;
  if (count <= 0) return;
  const unsigned steps = run.steps;
  Progress own = {first, count, run.inputs + first, spikes + first};
  own.cells.configure(run.settings, first, count);
  if (before.voltage) {
    own.cells.load(before.voltage + first, before.refractory + first, count, 0);
    own.rate = load_quad(before.rate + first, count);
  }

  while (own.step < steps) {
    if (run.kept_voltage && own.step % kChunk == 0) {
      const Long place = own.step / kChunk * run.neurons + first;
      own.cells.store(run.kept_voltage + place, run.kept_refractory + place, count, own.step);
    }
    if (steps - own.step >= 8) own.advance<8>(run);
    else if (steps - own.step >= 4) own.advance<4>(run);
    else own.advance<1>(run);
  }
  own.cells.store(after.voltage + first, after.refractory + first, count, steps);
  store_quad(after.rate + first, count, own.rate);
}
