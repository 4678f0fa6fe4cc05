"""The state of one trial, which every simulator advances in the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome.experiment import Stimulus
from spikefuse.connectome.model import Coefficients, Model
from spikefuse.connectome.wiring import Connectome

Events = NDArray[np.int64]  # spikes as step << 32 | neuron


@dataclass(frozen=True)
class Setup:
    """What all the trials of a simulation share."""

    connectome: Connectome
    model: Model
    coefficients: Coefficients
    seed: int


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
