"""The spikes of a simulation, and the tables that are made from them."""

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spikefuse import __version__
from spikefuse.connectome.experiment import Experiment
from spikefuse.connectome.files import FORMAT_VERSION
from spikefuse.connectome.model import Model
from spikefuse.io.network import Ids
from spikefuse.stepping.memory import require_memory


class Origin(NamedTuple):
    """All else that the spikes follow from."""

    experiments: tuple[Experiment, ...]
    model: Model
    seed: int
    precision: str
    network_sha256: str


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
    origin: Origin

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
            },
            metadata=self._metadata(),
        )

    def rates(self) -> pa.Table:
        """Mean and spread over the trials, the fastest first.

        Every experiment has a row for each neuron that fired in any of them.
        """
        fired, column = np.unique(self.neuron, return_inverse=True)
        rows = len(self.names) * len(fired)
        require_memory(f"a table of {rows:,} rates", 120 * rows)
        row = self.experiment.astype(np.int64) * len(fired) + column
        in_trial, counts = np.unique(row * self.trials + self.trial, return_counts=True)
        totals, squares = (
            np.bincount(in_trial // self.trials, counts.astype(float) ** power, rows)
            for power in (1, 2)
        )
        spread = np.sqrt(np.maximum(squares / self.trials - (totals / self.trials) ** 2, 0))
        experiment = np.arange(len(self.names)).repeat(len(fired))
        table = pa.table(
            {
                "exp_name": self._named(experiment),
                "flywire_id": pa.array(self.ids).take(np.tile(fired, len(self.names))),
                "spikes": totals.astype(np.int64),
                "rate_hz": totals / self.trials / self.duration_s,
                "rate_sd_hz": spread / self.duration_s,
            },
            metadata=self._metadata(),
        )
        return table.take(np.lexsort((-totals, experiment)))

    def _metadata(self) -> dict[str, str]:
        origin = self.origin
        values = {
            "format_version": FORMAT_VERSION,
            "spikefuse_version": __version__,
            "seed": origin.seed,
            "start_s": round(self.steps.start * self.dt_s, 12),
            "duration_s": round(self.duration_s, 12),
            "trials": self.trials,
            "precision": origin.precision,
            "model": asdict(origin.model),
            "network_sha256": origin.network_sha256,
            "experiments": [vars(experiment) for experiment in origin.experiments],
        }
        return {name: json.dumps(value, default=float) for name, value in values.items()}

    def _named(self, experiments: NDArray[np.integer]) -> pa.ChunkedArray:
        """In chunks, since one array of strings ends at 2 GiB."""
        names = pa.array(self.names, pa.string())
        parts = np.array_split(experiments, 1 + len(experiments) // 2**20)
        return pa.chunked_array([names.take(part) for part in parts])
