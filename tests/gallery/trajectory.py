"""A small recurrent spiking network, gated on its exact spikes."""

import numpy as np

from fusebench import Arm, Gate, Workload


def fixture(neurons=64, steps=200, seed=0):
    random = np.random.default_rng(seed)
    return {
        "weights": random.normal(0, 0.05, (neurons, neurons)).astype(np.float32),
        "drive": random.uniform(0, 0.4, (steps, neurons)).astype(np.float32),
    }


def simulate(weights, drive, delay=1, gain=1.0):
    voltage, spikes = np.zeros_like(drive), np.zeros(drive.shape, bool)
    v = np.zeros_like(drive[0])
    for t, row in enumerate(drive):
        arrivals = gain * weights[spikes[t - delay]].sum(0) if t >= delay else 0
        v = 0.9 * v + row + arrivals
        spikes[t] = v > 1
        voltage[t] = v = np.where(spikes[t], 0, v)
    return {"spikes": spikes, "voltage": voltage}


def reference(weights, drive, replicate):
    return with_own_noise(weights, drive, replicate) if replicate else simulate(weights, drive)


def with_own_noise(weights, drive, stream=1000, strength=1.0):
    noise = np.random.default_rng([1, stream]).uniform(0, 0.4 * strength, drive.shape)
    return simulate(weights, noise.astype(drive.dtype))


WORKLOAD = Workload(
    fixture=fixture,
    reference=reference,
    gate=Gate("trajectory", statistics=lambda spikes: {"rate": spikes.mean()}),
    arms={
        "stock": Arm("baseline", simulate),
        "peer": Arm("peer", with_own_noise, own_noise=True),
    },
)
