// One GLIF3 cell for one step, forward and backward, for steps.cu and steps.cpp alike. The includer
// defines Scalar, i64, RECEPTORS, NEST, LEAD, __device__ and atomicOr. Primed values are new:
//   voltage'    = leak * voltage + gain * (sum of current + sum of adaptation) - spike
//   current'    = decay * current + transfer * rise
//   rise'       = decay * rise            (the delivery of arrivals then adds to it)
//   adaptation' = asc_decay * adaptation + asc_jump * spike
//   refractory' = max(refractory + refractory_steps * spike - 1, 0)
//   spike'      = voltage' > 1 and refractory' = 0
// With NEST set, a spike first sets voltage = reset and adaptation = asc_jump + asc_carry *
// adaptation. Both then stand still while refractory' > 0, and otherwise
//   voltage'    = leak * voltage + asc_gain . adaptation + from_rise . rise + from_current . current
//   adaptation' = asc_decay * adaptation
// Voltage is 0 at rest and 1 at threshold. Arrays are [batch, neurons] unless they say otherwise.
// launches.py fills the argument structs by name.
#pragma once

template <typename T>
struct alignas(sizeof(T) * (RECEPTORS % 4 == 0 ? 4 : RECEPTORS % 2 == 0 ? 2 : 1)) ByReceptor {
    T at[RECEPTORS];
};
using Row = ByReceptor<float>;

struct alignas(8) Pair {
    float at[2];
};

struct alignas(16) Cell {
    Pair asc_decay, asc_jump;
    float leak, gain, refractory_steps, reset;
#if NEST
    Pair asc_gain, asc_carry;
    float from_rise[RECEPTORS], from_current[RECEPTORS];
#endif
};

struct Settings {
    float dampening, gauss_sharpness;  // 1 / std^2, or 0 for the triangle
    float recurrent_share, voltage_share, hard_reset, penalty_low, penalty_high;
    float decay[RECEPTORS], transfer[RECEPTORS], drive[RECEPTORS];
};

__device__ inline bool bit_at(const unsigned* words, i64 bit) {
    return words[bit >> 5] >> (bit & 31) & 1;
}

// What the forward pass writes and the backward pass reads. history.py describes the bits.
struct Tape {
    const Settings* settings;
    const Cell* cells;  // [neurons]
    i64 batch, neurons, row_bits;
    unsigned *fired, *blocked;  // bits; `blocked` marks refractory cells, and may be null forward
    i64 first_bit;              // of this step
    Scalar* voltages;           // of this step; may be null forward

    __device__ i64 bit(i64 b, i64 n) const { return b * row_bits + first_bit + n; }
};

// How far the voltage lies outside the range that costs nothing. NaN stays NaN.
__device__ inline float excess(const Settings& settings, float voltage) {
    return voltage - fminf(fmaxf(voltage, settings.penalty_low), settings.penalty_high);
}

struct Advance {
    Tape tape;
    i64 width;  // members of the batch in a block of the GPU
    float* voltage;
    Row *rise, *current;
    Pair* adaptation;
    int* refractory;
    float *counts, *penalty;      // sums over the steps; null in a replay, which has the bits
    Scalar* spikes;               // of this step, or null
    const unsigned char* forced;  // of this step, or null

    __device__ void operator()(i64 b, i64 n) const {
        const Settings& settings = *tape.settings;
        const Cell cell = tape.cells[n];
        const i64 i = b * tape.neurons + n, bit = tape.bit(b, n);
        // Other threads may be setting other bits of this word; this one is of an earlier step.
        const bool fired_last = bit_at(tape.fired, bit + tape.neurons);
        Row x = rise[i], y = current[i];
        Pair a = adaptation[i];
        const float old_voltage = voltage[i], old_penalty = penalty ? penalty[i] : 0.f;
        const int old_wait = refractory[i];

        const int owed = old_wait + (fired_last ? int(cell.refractory_steps) : 0);
        const int wait = owed > 1 ? owed - 1 : 0;
#if NEST
        float v = cell.leak * (fired_last ? cell.reset : old_voltage);
        for (int j = 0; j < 2; ++j) {
            if (fired_last) a.at[j] = cell.asc_jump.at[j] + cell.asc_carry.at[j] * a.at[j];
            v += cell.asc_gain.at[j] * a.at[j];
            if (!wait) a.at[j] *= cell.asc_decay.at[j];
        }
        for (int r = 0; r < RECEPTORS; ++r) {
            v += cell.from_rise[r] * x.at[r] + cell.from_current[r] * y.at[r];
        }
#else
        float total = 0;
        for (int r = 0; r < RECEPTORS; ++r) total += y.at[r];
        total += a.at[0] + a.at[1];
        for (int j = 0; j < 2; ++j) {
            a.at[j] = cell.asc_decay.at[j] * a.at[j] + (fired_last ? cell.asc_jump.at[j] : 0.f);
        }
        float v = cell.leak * old_voltage + (cell.gain * total - fired_last);
#endif
        if (wait && settings.hard_reset) v = NEST ? cell.reset : 0;
        for (int r = 0; r < RECEPTORS; ++r) {
            y.at[r] = settings.decay[r] * y.at[r] + settings.transfer[r] * x.at[r];
            x.at[r] *= settings.decay[r];
        }
        const bool fires = forced ? forced[i] : v > 1 && !wait;
        const float outside = excess(settings, v);

        rise[i] = x, current[i] = y, adaptation[i] = a, voltage[i] = v;
        if (wait != old_wait) refractory[i] = wait;
        if (tape.voltages) tape.voltages[i] = Scalar(v);
        if (!penalty) return;
        if (outside != 0) penalty[i] = old_penalty + outside * outside;
        if (spikes) spikes[i] = Scalar(float(fires));
        if (wait && tape.blocked) atomicOr(tape.blocked + (bit >> 5), 1u << (bit & 31));
        if (fires) {
            atomicOr(tape.fired + (bit >> 5), 1u << (bit & 31));
            counts[i] += 1;
        }
    }
};

// What one step back reads from memory.
struct Step {
    float voltage, of_spike, of_voltage;
    bool blocked, was_reset;
};

// Turns the gradients of the state after some steps into those of the state before them, the latest
// step first. The part through the recurrent edges is left out: the caller computes it from
// `arrivals`, the gradient of a step's synaptic currents, and adds it to `pending`.
// Currents take two steps to reach the voltage, or one with NEST set. So a step can write the
// arrivals of the step that is LEAD earlier, and LEAD + 1 steps need nothing from the edges.
// With no steps, this writes the arrivals of the sequence's last LEAD steps.
struct StepBack {
    Tape tape;  // `first_bit` is that of the latest step, and `voltages` those of the earliest
    i64 steps;
    float* voltage;
    Row *rise, *current;
    ByReceptor<Scalar>* arrivals;  // [LEAD + 1, batch, neurons], the latest step first
    // Of the spikes, before dampening: [batch / width, slots + LEAD, neurons, width]. The first row
    // is that of the latest step which is still to be done.
    float* pending;
    i64 slots, width;
    // Upstream, each of which may be null. `final_spikes` is [batch, slots, neurons].
    const float *counts, *penalty, *final_spikes;
    i64 steps_done;
    const Scalar *spikes, *voltages;  // [steps, batch, neurons], the earliest step first

    __device__ void operator()(i64 group, i64 lane, i64 n) const {
        const Settings& settings = *tape.settings;
        const i64 b = group * width + lane, i = b * tape.neurons + n;
        Row x = rise[i], y = current[i];
        if (!steps) {
            for (int k = 0; k < LEAD; ++k) write_arrivals(k, i, x, y, k);
            return;
        }
        const Cell& cell = tape.cells[n];
        float* const delayed = pending + (group * (slots + LEAD) * tape.neurons + n) * width + lane;
        float of_voltage = voltage[i];
        // All loads come first, since the compiler would not move one past a store or a branch.
        Step loaded[LEAD + 1];
        for (int k = 0; k <= LEAD; ++k) loaded[k] = load(k < steps ? k : 0, b, n, delayed);
        shift(delayed, tape.neurons * width);

        for (int k = 0; k <= LEAD; ++k) {
            if (k >= steps) break;
            const Step& step = loaded[k];
            of_voltage += step.of_voltage;
            if (!step.blocked) {
                const float u = step.voltage - 1, sharpness = settings.gauss_sharpness;
                const float triangle = fabsf(u) > 1 ? 0.f : 1 - fabsf(u);  // fmaxf would hide a NaN
                const float slope = sharpness ? expf(-u * u * sharpness) : triangle;
                of_voltage += step.of_spike * slope * settings.dampening;
            } else if (settings.hard_reset) {
                of_voltage = 0;
            }
            if (!LEAD) write_arrivals(k, i, x, y, 0);
            for (int r = 0; r < RECEPTORS; ++r) {
                x.at[r] = settings.decay[r] * x.at[r] + settings.transfer[r] * y.at[r];
#if NEST
                x.at[r] += cell.from_rise[r] * of_voltage;
                y.at[r] = settings.decay[r] * y.at[r] + cell.from_current[r] * of_voltage;
#else
                y.at[r] = settings.decay[r] * y.at[r] + cell.gain * of_voltage;
#endif
            }
            if (LEAD) write_arrivals(k, i, x, y, LEAD - 1);
            of_voltage = cell.leak * settings.voltage_share * (step.was_reset ? 0 : of_voltage);
        }
        voltage[i] = of_voltage, rise[i] = x, current[i] = y;
    }

    __device__ Step load(int k, i64 b, i64 n, const float* delayed) const {
        const Settings& settings = *tape.settings;
        const i64 i = b * tape.neurons + n, now = (steps - 1 - k) * tape.batch * tape.neurons + i;
        const i64 bit = tape.bit(b, n) + k * tape.neurons, slot = steps_done + k;
        Step step;
        step.voltage = float(tape.voltages[now]);
        step.blocked = bit_at(tape.blocked, bit);
        step.was_reset = NEST && bit_at(tape.fired, bit + tape.neurons);
        step.of_spike = settings.recurrent_share * delayed[k * tape.neurons * width];
        if (counts) step.of_spike += counts[i];
        if (spikes) step.of_spike += float(spikes[now]);
        if (final_spikes && slot < slots) {
            step.of_spike += final_spikes[(b * slots + slot) * tape.neurons + n];
        }
        step.of_voltage = voltages ? float(voltages[now]) : 0.f;
        if (penalty) step.of_voltage += penalty[i] * 2 * excess(settings, step.voltage);
        return step;
    }

    // Of the step that ends in the state whose gradients are x and y, or of the one before it.
    __device__ void write_arrivals(int k, i64 i, const Row& x, const Row& y, bool before) const {
        const Settings& settings = *tape.settings;
        ByReceptor<Scalar> row;
        for (int r = 0; r < RECEPTORS; ++r) {
            const float earlier = settings.decay[r] * x.at[r] + settings.transfer[r] * y.at[r];
            row.at[r] = Scalar(settings.drive[r] * (before ? earlier : x.at[r]));
        }
        arrivals[k * tape.batch * tape.neurons + i] = row;
    }

    __device__ void shift(float* delayed, i64 stride) const {
        constexpr int IN_FLIGHT = 4;
        const i64 rows = slots + LEAD;
        for (i64 first = 0; first < rows; first += IN_FLIGHT) {
            float later[IN_FLIGHT];
            for (int k = 0; k < IN_FLIGHT; ++k) {
                later[k] = first + k + steps < rows ? delayed[(first + k + steps) * stride] : 0.f;
            }
            for (int k = 0; k < IN_FLIGHT; ++k) {
                if (first + k < rows) delayed[(first + k) * stride] = later[k];
            }
        }
    }
};
