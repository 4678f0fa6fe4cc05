"""The Hodgkin-Huxley neurons of cobahh.py without synapses, so that only their update is timed."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

from brian2 import *

neurons = 4000
duration_s = 1.0

capacitance = 200 * pF
g_leak, g_sodium, g_potassium = 10 * nS, 20 * uS, 6 * uS
e_leak, e_sodium, e_potassium, v_shift = -60 * mV, 50 * mV, -90 * mV, -63 * mV
e_exc, e_inh, tau_exc, tau_inh = 0 * mV, -80 * mV, 5 * ms, 10 * ms

cells = NeuronGroup(
    neurons,
    """
    dv/dt = (leak + sodium + potassium + ge * (e_exc - v) + gi * (e_inh - v)) / capacitance : volt
    leak = g_leak * (e_leak - v) : amp
    sodium = g_sodium * m * m * m * h * (e_sodium - v) : amp
    potassium = g_potassium * n * n * n * n * (e_potassium - v) : amp
    u = (v - v_shift) / mV : 1
    dm/dt = (1.28 / exprel((13 - u) / 4) * (1 - m) - 1.4 / exprel((u - 40) / 5) * m) / ms : 1
    dh/dt = (0.128 * exp((17 - u) / 18) * (1 - h) - 4 / (1 + exp((40 - u) / 5)) * h) / ms : 1
    dn/dt = (0.16 / exprel((15 - u) / 5) * (1 - n) - 0.5 * exp((10 - u) / 40) * n) / ms : 1
    dge/dt = -ge / tau_exc : siemens
    dgi/dt = -gi / tau_inh : siemens
    """,
    threshold="v > -20 * mV",
    refractory=3 * ms,
    method="exponential_euler",
    name="cells",
)
cells.v = "e_leak + (5 * randn() - 5) * mV"
# A negative conductance would make the voltage overflow.
cells.ge = "clip(40 + 15 * randn(), 0, inf) * nS"
cells.gi = "clip(200 + 120 * randn(), 0, inf) * nS"

spikes = SpikeMonitor(cells, name="spikes")
run(duration_s * second)
print(f"{spikes.num_spikes / neurons / duration_s:.2f} spikes per neuron and second")
