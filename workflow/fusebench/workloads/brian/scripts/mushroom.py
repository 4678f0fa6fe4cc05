"""An insect's mushroom body learns to tell odours apart (Nowotny et al. 2005)."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

import numpy as np
from brian2 import *

neurons = 2500  # intrinsic Kenyon cells
duration_s = 1.0
projection_neurons = 100
output_neurons = 100

capacitance = 300 * pF
g_leak, g_sodium, g_potassium = 26.7 * nS, 7.15 * uS, 1.43 * uS
e_leak, e_sodium, e_potassium, v_shift = -63.56 * mV, 50 * mV, -95 * mV, -63 * mV
e_exc, e_inh = 0 * mV, -92 * mV
tau_odour, tau_learned, tau_lateral, tau_trace = 2 * ms, 10 * ms, 5 * ms, 10 * ms
gain = 0.675
fan_in = min(neurons, 10_000)  # of an output neuron
crowding = max(1, fan_in / 2500)  # more synapses are weaker ones
w_max, learning_step = 3.75 * nS / crowding, 0.1 * nS / crowding

# Every 50 ms, one of ten odours makes a fifth of the projection neurons fire, with a few errors.
rng = np.random.default_rng(0)
odours = [rng.permutation(projection_neurons)[: projection_neurons // 5] for _ in range(10)]
indices, times_ms = [], []
for onset_ms in np.arange(1, 1000 * duration_s, 50):
    odour = odours[rng.integers(len(odours))]
    strays = rng.integers(projection_neurons, size=len(odour))
    active = np.unique(np.where(rng.random(len(odour)) < 0.1, strays, odour))
    indices.extend(active)
    times_ms.extend([onset_ms + 2 * rng.random()] * len(active))
projection = SpikeGeneratorGroup(projection_neurons, indices, times_ms * ms, name="projection")

membrane = """
    dv/dt = (leak + sodium + potassium + synaptic) / capacitance : volt
    leak = g_leak * (e_leak - v) : amp
    sodium = g_sodium * m**3 * h * (e_sodium - v) : amp
    potassium = g_potassium * n**4 * (e_potassium - v) : amp
    u = (v - v_shift) / mV : 1
    dm/dt = (1.28 / exprel((13 - u) / 4) * (1 - m) - 1.4 / exprel((u - 40) / 5) * m) / ms : 1
    dh/dt = (0.128 * exp((17 - u) / 18) * (1 - h) - 4 / (1 + exp((40 - u) / 5)) * h) / ms : 1
    dn/dt = (0.16 / exprel((15 - u) / 5) * (1 - n) - 0.5 * exp((10 - u) / 40) * n) / ms : 1
    """
kenyon_input = """
    synaptic = g_odour * (e_exc - v) : amp
    dg_odour/dt = -g_odour / tau_odour : siemens
    """
output_input = """
    synaptic = g_learned * (e_exc - v) + g_lateral * (e_inh - v) : amp
    dg_learned/dt = -g_learned / tau_learned : siemens
    dg_lateral/dt = -g_lateral / tau_lateral : siemens
    """
spiking = {"threshold": "v > 0 * mV", "refractory": "v > 0 * mV", "method": "exponential_euler"}
kenyon = NeuronGroup(neurons, membrane + kenyon_input, name="kenyon", **spiking)
output = NeuronGroup(output_neurons, membrane + output_input, name="output", **spiking)
kenyon.set_states({"v": e_leak, "h": 1, "n": 0.5})
output.set_states({"v": e_leak, "h": 1, "n": 0.5})

sensory = Synapses(projection, kenyon, "w : siemens", on_pre="g_odour += gain * w", name="sensory")
sensory.connect(p=0.15)
sensory.w = "(10 + 1.25 * randn()) * nS"

plastic = Synapses(
    kenyon,
    output,
    """
    w : siemens
    dbefore/dt = -before / tau_trace : siemens (event-driven)
    dafter/dt = -after / tau_trace : siemens (event-driven)
    """,
    on_pre="g_learned += w; before += learning_step; w = clip(w + after, 0 * nS, w_max)",
    on_post="after -= learning_step; w = clip(w + before, 0 * nS, w_max)",
    delay=0 * ms,
    name="plastic",
)
plastic.connect(p=fan_in / neurons)
plastic.w = "rand() * w_max / (10 * crowding)"
plastic.w["rand() < 0.2"] = "(2.5 + 0.5 * randn()) * nS / crowding"

lateral = Synapses(
    output, output, on_pre="g_lateral += gain * 75 * nS", delay=0 * ms, name="lateral"
)
lateral.connect()

kenyon_spikes = SpikeMonitor(kenyon, name="kenyon_spikes")
output_spikes = SpikeMonitor(output, name="output_spikes")
run(duration_s * second)
print(f"{kenyon_spikes.num_spikes} Kenyon cell spikes, {output_spikes.num_spikes} output spikes")
