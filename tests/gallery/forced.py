"""A spiking layer whose float32 run may part from float64, so its spikes are replayed."""

import numpy as np

from fusebench import Arm, Gate, Workload


def fixture(neurons=64, steps=200):
    return {"drive": np.random.default_rng(0).uniform(0, 0.4, (steps, neurons)).astype(np.float32)}


def simulate(drive, forced=None, decay=0.9, threshold=1.0):
    voltage, spikes = np.zeros_like(drive), np.zeros(drive.shape, bool)
    v = np.zeros_like(drive[0])
    for t, row in enumerate(drive):
        v = decay * v + row
        spikes[t] = v > threshold if forced is None else forced["spikes"][t]
        voltage[t] = v = np.where(spikes[t], 0, v)
    return {"spikes": spikes, "voltage": voltage}


def reference(drive, replicate):
    return simulate(np.random.default_rng(replicate).permuted(drive) if replicate else drive)


WORKLOAD = Workload(
    fixture=fixture,
    reference=reference,
    gate=Gate("forced", forcing=["spikes"], statistics=lambda spikes: {"rate": spikes.mean()}),
    arms={"stock": Arm("baseline", simulate)},
)
