"""Trials, which every simulator advances in the same way."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome.experiment import Stimulus
from spikefuse.connectome.model import Coefficients, Model
from spikefuse.connectome.wiring import Connectome
from spikefuse.stepping.events import Events, since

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
        self.in_flight = since(stop - delay_steps, self.in_flight, events)
