"""Synapses alone: a few sources fire in every step, and each synapse has a delay of its own."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

from brian2 import *

neurons = 10_000  # the targets
duration_s = 1.0
rate_hz = 10.0  # the sources fire as often as `neurons` cells at this rate would; sparse: 1
connection_probability = 1.0  # sparse: 0.2

longest_delay = 4 * ms
source_count = max(1, round(neurons * rate_hz * float(defaultclock.dt)))

sources = NeuronGroup(source_count, "", threshold="True", reset="", name="sources")
targets = NeuronGroup(neurons, "arrived : 1", name="targets")
pathway = Synapses(sources, targets, on_pre="arrived += 1", name="pathway")
pathway.connect(p=connection_probability)
pathway.delay = "longest_delay * rand()"

trace = StateMonitor(targets, "arrived", record=range(min(neurons, 32)), name="trace")
run(duration_s * second)
print(f"{mean(targets.arrived[:]):.1f} spikes arrived at each target")
