"""Fast oscillations in a sparse inhibitory network (Brunel and Hakim 1999), with varied delays."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

from brian2 import *

neurons = 5000
duration_s = 1.0
in_degree = 1000

tau, v_threshold, v_reset = 20 * ms, 20 * mV, 10 * mV
drive, noise = 27 * mV, 0.33 * mV
inhibition, longest_delay = -0.1 * mV, 4 * ms

cells = NeuronGroup(
    neurons,
    "dv/dt = (drive - v) / tau + noise * xi / sqrt(tau) : volt",
    threshold="v > v_threshold",
    reset="v = v_reset",
    refractory=2 * ms,
    method="euler",
    name="cells",
)
cells.v = v_reset

recurrent = Synapses(cells, cells, on_pre="v += inhibition", name="recurrent")
recurrent.connect(p=in_degree / neurons)
recurrent.delay = "longest_delay * rand()"

spikes = SpikeMonitor(cells, name="spikes")
run(duration_s * second)
print(f"{spikes.num_spikes / neurons / duration_s:.2f} spikes per neuron and second")
