"""Spikes as the kernels record them: step << 32 | neuron, which sorts by time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Events = NDArray[np.int64]
LOW_HALF = 2**32 - 1


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """A copy of a single part would take about as long as a GPU took to find its spikes."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def steps_and_neurons(events: Events) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Views of the two halves."""
    neurons, steps = events.view("<i4").reshape(-1, 2).T
    return steps, neurons


def since(step: int, *ascending: Events) -> Events:
    return np.concatenate([part[np.searchsorted(part, step << 32) :] for part in ascending])
