// The gradient of forward.cu, with sigmoid(slope * (u - threshold)) standing in for a spike.
// A thread takes the chunks from last to first. It recomputes kChunk steps from the checkpointed
// state, holds their u in registers, and walks back over them. So u is never stored: a step reads
// its input and its spike's gradient, and writes the input's gradient.
// The encoder passes gradients straight through, except where its input was outside [0, 1].
#include "run.cuh"

constexpr int kBackwardThreads = 128;  // as in sequence.py
constexpr int kAhead = 4;              // steps whose gradients are in flight together

extern "C" __global__ void __launch_bounds__(kBackwardThreads, 3)
    lif_backward(Run run, Gradients gradients) {
  const Long first = 4 * thread_in_grid(), count = run.neurons - first;
  if (count <= 0) return;
  const float smoothing = run.smoothing, share = 1 - smoothing, slope = gradients.slope;
  const float gain = ENCODED ? float(run.gain) : 1;
  Cells cells;
  cells.configure(run.settings, first, count);
  auto by_voltage = load_quad(gradients.by_voltage + first, gradients.by_voltage ? count : 0);
  auto by_rate = load_quad(gradients.by_rate + first, gradients.by_rate ? count : 0);

  for (int chunk = (run.steps - 1) / kChunk; chunk >= 0; --chunk) {
    const int start = chunk * kChunk, length = min(int(run.steps - start), kChunk);
    const Long kept = chunk * run.neurons + first;
    cells.load(run.kept_voltage + kept, run.kept_refractory + kept, count, 0);
    Quad<INPUT> inputs[kChunk];
    const INPUT* from = run.inputs + start * run.step_stride + first;
    UNROLLED for (int k = 0; k < kChunk; ++k) {
      inputs[k] = load_quad(from, count);
      if (k + 1 < length) from += run.step_stride;  // steps beyond the last repeat it
    }

    Quad<float> charged[kChunk];
    unsigned flags[4] = {};  // bit k: refractory on step k; bit kChunk + k: its input was clamped
    UNROLLED for (int k = 0; k < kChunk; ++k) {
      const Quad<float> current = currents(run, inputs[k], first, start + k);
      UNROLLED for (int i = 0; i < 4; ++i) {
        const Cell::Outcome outcome = cells.at[i].advance(k, current.at[i]);
        const float given = inputs[k].at[i];
        charged[k].at[i] = outcome.charged;
        if (outcome.refractory) flags[i] |= 1u << k;
        if (ENCODED && !(given >= 0 && given <= 1)) flags[i] |= 1u << (kChunk + k);
      }
    }

    Long place = (start + length - 1) * run.neurons + first, ahead = place;
    UNROLLED for (int top = kChunk - 1; top >= 0; top -= kAhead) {
      Quad<SPIKE> by_spikes[kAhead];
      UNROLLED for (int k = top; k > top - kAhead; --k) {
        by_spikes[top - k] =
            load_quad(gradients.by_spikes + ahead, gradients.by_spikes ? count : 0);
        if (k < length) ahead -= run.neurons;
      }
      UNROLLED for (int k = top; k > top - kAhead; --k) {
        if (k >= length) continue;
        Quad<INPUT> of_inputs;
        UNROLLED for (int i = 0; i < 4; ++i) {
          const Cell& cell = cells.at[i];
          const float u = charged[k].at[i];
          const float smooth = __fdividef(1, 1 + __expf(slope * (cell.threshold - u)));
          float by_spike = fmaf(share, by_rate.at[i], float(by_spikes[top - k].at[i]));
          if (!gradients.detach_reset) by_spike = fmaf(by_voltage.at[i], cell.reset - u, by_spike);
          float by_charge = fmaf(by_spike, slope * smooth * (1 - smooth),
                                 u >= cell.threshold ? 0 : by_voltage.at[i]);
          if (flags[i] >> k & 1) by_charge = 0;
          of_inputs.at[i] = ENCODED && flags[i] >> (kChunk + k) & 1 ? 0 : gain * by_charge;
          by_voltage.at[i] = cell.decay * by_charge;
          by_rate.at[i] *= smoothing;
        }
        store_quad(gradients.of_inputs + place, gradients.of_inputs ? count : 0, of_inputs);
        place -= run.neurons;
      }
    }
  }
  store_quad(gradients.of_voltage + first, gradients.of_voltage ? count : 0, by_voltage);
  store_quad(gradients.of_rate + first, gradients.of_rate ? count : 0, by_rate);
}
