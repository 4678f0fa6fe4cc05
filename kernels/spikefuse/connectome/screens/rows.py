"""The tables of a screen's rates and spikes; docs/spikefuse/screens.md describes their columns."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spikefuse.connectome.experiment import rate_ending, shortest
from spikefuse.connectome.files import EXACT_IDS
from spikefuse.connectome.model import Model
from spikefuse.connectome.spikes import rate_columns
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.subsets import Counts
from spikefuse.engine.subsets.sets import Integers, keys_of
from spikefuse.io.labels import chunked_take, shown_columns
from spikefuse.stepping.events import LOW_HALF, Events


class Setting(NamedTuple):
    """What the conditions of one control share."""

    model: Model
    varied: dict[str, float]
    rate_hz: float


class Batch(NamedTuple):
    stop: int  # the conditions that are done with it
    rates: pa.Table
    spikes: pa.Table | None


class Rows:
    def __init__(
        self,
        connectome: Connectome,
        kind: str,
        trials: int,
        names_rates: bool,
        kept: Integers | None,
        metadata: dict[str, str],
    ) -> None:
        self._ids, self._labels = pa.array(connectome.ids), connectome.labels.shown
        self._kind, self._trials, self._names_rates, self._kept = kind, trials, names_rates, kept
        self._duration_s = json.loads(metadata["duration_s"])
        self._metadata = metadata | (EXACT_IDS if self._ids.type == pa.int64() else {})

    def batch(
        self,
        stop: int,
        setting: Setting,
        perturbed: Integers,
        counts: Counts,
        found: tuple[Events, Integers] | None,
    ) -> Batch:
        """A control's `perturbed` is -1."""
        numbers = np.arange(len(perturbed))
        listed = keys_of(numbers, perturbed)[perturbed >= 0]
        if self._kept is not None:
            listed = np.append(listed, keys_of(numbers[:, None], self._kept))
            counts = counts.where(np.isin(counts.keys, listed))
        counts = Counts.summed([counts, Counts(listed, 0 * listed, np.zeros(len(listed)))])
        of_conditions = self._of_conditions(setting, perturbed)
        own, neurons = _taken(of_conditions, counts.keys >> 32), counts.keys & LOW_HALF
        duration_s = setting.model.steps(self._duration_s) * setting.model.dt_s
        rates = {
            **{name: own.pop(name) for name in ("exp_name", "perturbed", "stimulus_hz")},
            "flywire_id": chunked_take(self._ids, neurons),
            **rate_columns(counts.spikes, counts.squares, self._trials, duration_s),
            **shown_columns(self._labels, neurons),
            **own,
        }
        spikes = None if found is None else self._spikes(setting, of_conditions, *found)
        return Batch(stop, pa.table(rates, metadata=self._metadata), spikes)

    def _of_conditions(self, setting: Setting, perturbed: Integers) -> dict[str, Any]:
        places = pa.array(perturbed, mask=perturbed < 0)
        ids, count = self._ids.take(places), len(perturbed)
        ending = rate_ending(setting.rate_hz) * self._names_rates
        ending += "".join(f", {name}={shortest(x)}" for name, x in setting.varied.items())
        names = ("control" if x is None else f"{self._kind} {x}" for x in ids.to_pylist())
        return {
            "exp_name": pa.array([name + ending for name in names], pa.string()),
            "perturbed": ids,
            "stimulus_hz": pa.array(np.full(count, setting.rate_hz)),
            **{f"perturbed_{key}": x.take(places) for key, x in self._labels.items()},
            **{name: pa.array(np.full(count, x)) for name, x in setting.varied.items()},
        }

    def _spikes(
        self, setting: Setting, of_conditions: dict[str, Any], events: Events, counts: Integers
    ) -> pa.Table:
        runs = np.arange(len(counts)).repeat(counts)
        order = np.argsort(keys_of(runs, events & LOW_HALF), kind="stable")
        if self._kept is not None:
            order = order[np.isin(events[order] & LOW_HALF, self._kept)]
        (conditions, trials), neurons = (
            np.divmod(runs[order], self._trials),
            events[order] & LOW_HALF,
        )
        columns = {
            "t": (events[order] >> 32) * setting.model.dt_s,
            "trial": trials,
            "flywire_id": chunked_take(self._ids, neurons),
            **_taken(of_conditions, conditions),
            **shown_columns(self._labels, neurons),
        }
        return pa.table(columns, metadata=self._metadata)


def _taken(columns: dict[str, Any], rows: Integers) -> dict[str, Any]:
    return {name: chunked_take(values, rows) for name, values in columns.items()}
