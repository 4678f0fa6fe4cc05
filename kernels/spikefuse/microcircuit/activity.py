"""What a run of the microcircuit returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikefuse.microcircuit.model import Model
from spikefuse.stepping.clock import MILLI


@dataclass(frozen=True, eq=False)
class Activity:
    """How often each neuron fired in the `steps` of one run."""

    model: Model
    steps: range
    counts: NDArray[np.int64]

    @property
    def duration_s(self) -> float:
        return len(self.steps) * self.model.dt_ms * MILLI

    @property
    def population_counts(self) -> NDArray[np.int64]:
        return np.add.reduceat(self.counts, self.model.starts[:-1])

    @property
    def rates_hz(self) -> NDArray[np.float64]:
        """Of each population's mean neuron."""
        return self.population_counts / self.model.sizes / self.duration_s


@dataclass(frozen=True, eq=False)
class Spikes(Activity):
    """With every spike, in the order of step and neuron."""

    step: NDArray[np.int64]
    neuron: NDArray[np.int32]

    @classmethod
    def of(
        cls, model: Model, steps: range, step: NDArray[np.int64], neuron: NDArray[np.int32]
    ) -> "Spikes":
        return cls(model, steps, np.bincount(neuron, minlength=model.neurons), step, neuron)

    def __len__(self) -> int:
        return len(self.step)

    @property
    def t_ms(self) -> NDArray[np.float64]:
        """The start of each spike's step. NEST gives its end."""
        return self.step.astype(np.float64) * self.model.dt_ms

    @property
    def population(self) -> NDArray[np.intp]:
        """Of each spike, as an index into `model.populations`."""
        return np.searchsorted(self.model.starts, self.neuron, side="right") - 1
