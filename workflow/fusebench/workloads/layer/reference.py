"""The task, the initial weights, and the run with the textbook form of a surrogate gradient."""

import math

import numpy as np
import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.layer.parameters import CLASSES, LAYERS, SLOPE, Parameters
from fusebench.workloads.layer.training import Neurons, stepped, training

# Weights are multiples of this, so that the first update's currents are exact in any order of
# summation. A decay of 0.5 is exact too, and every arm therefore fires the same spikes in it.
_QUANTUM = 2.0**-10


def make_fixture(parameters: Parameters) -> Arrays:
    """Each class has its own spike probability, of up to 0.4, for each channel."""
    p, random = parameters, np.random.default_rng(parameters.seed)

    def weights(gain: float, *shape: int) -> np.ndarray:
        drawn = random.normal(0, gain / math.sqrt(shape[-2]), shape)
        return (np.round(drawn / _QUANTUM) * _QUANTUM).astype(np.float32)

    patterns = 0.4 * random.random((CLASSES, p.channels))
    labels = random.integers(CLASSES, size=(p.updates, p.batch))
    draws = random.random((p.updates, p.steps, p.batch, p.channels), np.float32)
    inputs = {
        "spikes": draws < patterns[labels][:, None],
        "labels": labels,
        "first": weights(1.5, p.channels, p.hidden),
        "second": weights(2, p.hidden, p.hidden),
        "readout": weights(1, p.hidden, CLASSES),
    }
    return inputs | ({"recurrent": weights(0.5, LAYERS, p.hidden, p.hidden)} if p.recurrent else {})


def compute_reference(inputs: Arrays) -> Arrays:
    return training({name: torch.tensor(x) for name, x in inputs.items()}, _neurons)()


def _neurons(device: torch.device) -> Neurons:
    logit = torch.zeros((), requires_grad=True)

    def step(current: Tensor, voltage: Tensor) -> tuple[Tensor, Tensor]:
        charged = logit.sigmoid() * voltage + current
        smooth, fired = torch.atan(math.pi / 2 * SLOPE * (charged - 1)) / math.pi, charged >= 1
        return fired + (smooth - smooth.detach()), torch.where(fired, 0, charged)

    return Neurons(lambda *given: stepped(step, *given), logit)
