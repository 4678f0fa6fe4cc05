"""Integrate-and-fire neurons with current-based synapses (Vogels and Abbott 2005)."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

from brian2 import *

neurons = 4000
duration_s = 1.0
in_degree = 80

tau_membrane, tau_excitation, tau_inhibition = 20 * ms, 5 * ms, 10 * ms
v_rest, v_threshold, v_reset = -49 * mV, -50 * mV, -60 * mV
excitation, inhibition = 1.62 * mV, -9 * mV

cells = NeuronGroup(
    neurons,
    """
    dv/dt = (v_rest - v + ge + gi) / tau_membrane : volt (unless refractory)
    dge/dt = -ge / tau_excitation : volt (unless refractory)
    dgi/dt = -gi / tau_inhibition : volt (unless refractory)
    """,
    threshold="v > v_threshold",
    reset="v = v_reset",
    refractory=5 * ms,
    method="exact",
    name="cells",
)
cells.v = "v_reset + (v_threshold - v_reset) * rand()"

split = neurons * 4 // 5
excitatory = Synapses(cells[:split], cells, on_pre="ge += excitation", name="excitatory")
inhibitory = Synapses(cells[split:], cells, on_pre="gi += inhibition", name="inhibitory")
excitatory.connect(p=in_degree / neurons)
inhibitory.connect(p=in_degree / neurons)

spikes = SpikeMonitor(cells, name="spikes")
run(duration_s * second)
print(f"{spikes.num_spikes / neurons / duration_s:.2f} spikes per neuron and second")
