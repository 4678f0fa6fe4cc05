"""Recording alone: a StateMonitor reads many neurons of a very large group in every step."""
# ruff: noqa: F403, F405
# mypy: ignore-errors

from brian2 import *

neurons = 1_000_000
duration_s = 1.0
recorded = 1000
stride = 1  # with 32, no two threads of a GPU's warp read adjacent addresses

cells = NeuronGroup(neurons, "v : 1", name="cells")
cells.v = "i"

trace = StateMonitor(cells, "v", record=stride * arange(recorded), name="trace")
run(duration_s * second)
print(f"{trace.v.size} values were recorded")
