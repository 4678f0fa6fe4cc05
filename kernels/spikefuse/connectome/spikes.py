"""The spikes of a simulation, and the tables that are made from them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spikefuse import __version__
from spikefuse.connectome.experiment import Experiment
from spikefuse.connectome.files import FORMAT_VERSION
from spikefuse.connectome.model import Model
from spikefuse.connectome.runner import Runner
from spikefuse.io.labels import Shown, chunked_take, shown_columns
from spikefuse.io.network import Ids
from spikefuse.stepping.events import Events, steps_and_neurons
from spikefuse.stepping.memory import require_memory


class Origin(NamedTuple):
    """All else that the spikes follow from."""

    experiments: tuple[Experiment, ...]
    model: Model
    seed: int
    precision: str
    network_sha256: str
    has_own_delays: bool
    labels: Shown

    @classmethod
    def of(cls, experiments: Sequence[Experiment], runner: Runner) -> "Origin":
        connectome = runner.connectome
        settings = runner.model, runner.seed, runner.precision
        network = connectome.sha256, connectome.delays_ms is not None, connectome.labels.shown
        return cls(tuple(experiments), *settings, *network)

    def metadata(self, steps: range, trials: int, **more: object) -> dict[str, str]:
        values = {
            "format_version": FORMAT_VERSION,
            "spikefuse_version": __version__,
            "seed": self.seed,
            "start_s": round(steps.start * self.model.dt_s, 12),
            "duration_s": round(len(steps) * self.model.dt_s, 12),
            "trials": trials,
            "precision": self.precision,
            "model": asdict(self.model) | ({"delay_ms": None} if self.has_own_delays else {}),
            "network_sha256": self.network_sha256,
            "experiments": [vars(experiment) for experiment in self.experiments],
        }
        return {name: json.dumps(x, default=float) for name, x in (values | more).items()}


def rate_columns(spikes: Any, squares: Any, trials: int, duration_s: float) -> dict[str, Any]:
    """From the sums over the trials of a neuron's spikes, and of their squares."""
    spread = np.sqrt(np.maximum(squares / trials - (spikes / trials) ** 2, 0))
    return {
        "spikes": spikes.astype(np.int64),
        "rate_hz": spikes / trials / duration_s,
        "rate_sd_hz": spread / duration_s,
    }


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
    device: str  # `cpu` or `cuda`
    whole_trials: int  # that stepped every neuron

    def __len__(self) -> int:
        return len(self.step)

    @classmethod
    def of(cls, found: tuple[Events, NDArray[np.int64]], runner: Runner, **others: Any) -> "Spikes":
        """From the events of all trials in their order, and how many each has."""
        events, counts = found
        runs = np.divmod(np.arange(len(counts), dtype=np.int32), others["trials"])
        # Zeros cost nothing until they are read.
        experiment, trial = (
            x.repeat(counts) if x.any() else np.zeros(len(events), np.int32) for x in runs
        )
        others |= {"ids": runner.connectome.ids, "dt_s": runner.model.dt_s, "device": runner.device}
        return cls(experiment, trial, *steps_and_neurons(events), **others)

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
                **shown_columns(self.origin.labels, self.neuron[order]),
            },
            metadata=self.origin.metadata(self.steps, self.trials),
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
        experiment = np.arange(len(self.names)).repeat(len(fired))
        neurons = np.tile(fired, len(self.names))
        table = pa.table(
            {
                "exp_name": self._named(experiment),
                "flywire_id": pa.array(self.ids).take(neurons),
                **rate_columns(totals, squares, self.trials, self.duration_s),
                **shown_columns(self.origin.labels, neurons),
            },
            metadata=self.origin.metadata(self.steps, self.trials),
        )
        return table.take(np.lexsort((-totals, experiment)))

    def _named(self, experiments: NDArray[np.integer]) -> pa.ChunkedArray:
        return chunked_take(pa.array(self.names, pa.string()), experiments)
