"""Poisson inputs compete for their targets through STDP (Song, Miller and Abbott 2000)."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

from brian2 import *

neurons = 100_000  # the inputs, and so about the number of synapses
duration_s = 1.0
in_degree = 1000

tau_membrane, tau_synapse, tau_trace = 10 * ms, 5 * ms, 20 * ms
v_rest, v_threshold, v_reset, e_exc = -74 * mV, -54 * mV, -60 * mV, 0 * mV
w_max = 0.01
potentiation = 0.01 * w_max
depression = -1.05 * potentiation

inputs = PoissonGroup(neurons, 15 * Hz, name="inputs")
cells = NeuronGroup(
    neurons // in_degree,
    """
    dv/dt = (v_rest - v + g * (e_exc - v_reset)) / tau_membrane : volt
    dg/dt = -g / tau_synapse : 1
    """,
    threshold="v > v_threshold",
    reset="v = v_reset",
    method="exact",
    name="cells",
)
plastic = Synapses(
    inputs,
    cells,
    """
    w : 1
    dbefore/dt = -before / tau_trace : 1 (event-driven)
    dafter/dt = -after / tau_trace : 1 (event-driven)
    """,
    on_pre="g += w; before += potentiation; w = clip(w + after, 0, w_max)",
    on_post="after += depression; w = clip(w + before, 0, w_max)",
    delay=2 * ms,
    name="plastic",
)
plastic.connect(p=in_degree / neurons)
plastic.w = "w_max * rand()"

spikes = SpikeMonitor(cells, name="spikes")
run(duration_s * second)
print(f"{spikes.num_spikes / len(cells) / duration_s:.2f} spikes per neuron and second")
print(f"The mean weight is {mean(plastic.w[:]) / w_max:.4f} of the largest.")
