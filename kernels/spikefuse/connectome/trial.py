"""Trials, which every simulator advances in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome.experiment import Stimulus
from spikefuse.connectome.model import Coefficients, Model
from spikefuse.connectome.wiring import Connectome
from spikefuse.errors import InputError

Events = NDArray[np.int64]  # spikes as step << 32 | neuron
Run = tuple[Stimulus, int]  # an experiment, and the number of a trial


@dataclass(frozen=True)
class Setup:
    """What all the trials of a simulation share."""

    connectome: Connectome
    model: Model
    coefficients: Coefficients
    precision: str
    seed: int


class Trials(Protocol):
    """Runs that start from rest, on one device."""

    def advance(self, steps: range) -> list[Events]:
        """Each run's spikes, in order."""

    def state(self, name: str) -> NDArray[Any]:
        """A copy of `v` or `g`, as [run, neuron]."""


@dataclass
class Trial:
    stimulus: Stimulus
    number: int
    v: NDArray[Any]
    g: NDArray[Any]
    wake: NDArray[np.int32]  # the first step on which each neuron is no longer refractory
    in_flight: Events  # ascending: the spikes that have not arrived yet

    def record(self, events: Events, stop: int, delay_steps: int) -> None:
        """Takes the ascending spikes of the steps just before `stop`."""
        both = np.concatenate([self.in_flight, events])
        self.in_flight = both[both >> 32 >= stop - delay_steps]


def joined(parts: Sequence[Events]) -> Events:
    """A copy of a single part would take about as long as a GPU took to find its spikes."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def stretches(steps: range, length: int) -> Iterator[range]:
    """Ctrl-C is seen only between calls of a kernel."""
    return (steps[at : at + length] for at in range(0, len(steps), length))


def require_memory(runs: int, needed_bytes: int, memory_bytes: int, holder: str) -> None:
    if needed_bytes > memory_bytes:
        raise InputError(
            f"the state of {runs:,} trial(s) needs {needed_bytes / 2**30:,.1f} GiB; "
            f"this {holder} has {memory_bytes / 2**30:.1f}"
        )
