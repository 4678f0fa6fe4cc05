"""The spikes of a simulation, and the tables that are made from them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spikefuse.io.network import Ids


@dataclass(frozen=True)
class Spikes:
    """An entry for each spike, ordered by experiment, trial, step and neuron."""

    experiment: NDArray[np.int32]  # a place in `names`
    trial: NDArray[np.int32]
    step: NDArray[np.int32]
    neuron: NDArray[np.int32]  # a place in `ids`
    names: tuple[str, ...]
    trials: int
    steps: range  # that were simulated
    ids: Ids
    dt_s: float

    def __len__(self) -> int:
        return len(self.step)

    @property
    def duration_s(self) -> float:
        return len(self.steps) * self.dt_s

    def table(self) -> pa.Table:
        """The columns of Shiu et al., ordered by experiment, trial, neuron and time."""
        run = self.experiment.astype(np.int64) * self.trials + self.trial
        order = np.argsort(run << 32 | self.neuron, kind="stable")
        return pa.table(
            {
                "t": self.step[order] * self.dt_s,
                "trial": self.trial[order].astype(np.int64),
                "flywire_id": pa.array(self.ids).take(self.neuron[order]),
                "exp_name": self._named(self.experiment[order]),
            }
        )

    def rates(self) -> pa.Table:
        """Mean and spread over the trials of each neuron that fired, the fastest first."""
        cell = self.experiment.astype(np.int64) * len(self.ids) + self.neuron
        in_trial, counts = np.unique(cell * self.trials + self.trial, return_counts=True)
        cells, places = np.unique(in_trial // self.trials, return_inverse=True)
        totals, squares = (np.bincount(places, counts.astype(float) ** power) for power in (1, 2))
        spread = np.sqrt(np.maximum(squares / self.trials - (totals / self.trials) ** 2, 0))
        experiment, neuron = np.divmod(cells, len(self.ids))
        table = pa.table(
            {
                "exp_name": self._named(experiment),
                "flywire_id": pa.array(self.ids).take(neuron),
                "spikes": totals.astype(np.int64),
                "rate_hz": totals / self.trials / self.duration_s,
                "rate_sd_hz": spread / self.duration_s,
            }
        )
        return table.take(np.lexsort((-totals, experiment)))

    def _named(self, experiments: NDArray[np.integer]) -> pa.ChunkedArray:
        """In chunks, since one array of strings ends at 2 GiB."""
        names = pa.array(self.names, pa.string())
        parts = np.array_split(experiments, 1 + len(experiments) // 2**20)
        return pa.chunked_array([names.take(part) for part in parts])
