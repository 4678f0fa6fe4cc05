"""What a simulation hands over."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p
from spikefuse.stepping.events import joined


@dataclass(frozen=True, eq=False)
class Spikes:
    """In the order of trial, step and neuron."""

    trial: NDArray[np.int32]
    step: NDArray[np.int64]
    neuron: NDArray[np.int32]
    dt_ms: float

    def __len__(self) -> int:
        return len(self.step)

    @property
    def t_ms(self) -> NDArray[np.float64]:
        return self.step.astype(np.float64) * self.dt_ms


@dataclass(frozen=True, eq=False)
class Rates:
    t_ms: NDArray[np.float64]
    rate_hz: NDArray[np.float64]  # [trial, time], of the mean neuron


@dataclass(frozen=True, eq=False)
class Traces:
    t_ms: NDArray[np.float64]
    values: Mapping[str, NDArray[Any]]  # [trial, time, element]

    def __getitem__(self, variable: str) -> NDArray[Any]:
        return self.values[variable]


class Edges(NamedTuple):
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    delay_ms: NDArray[np.float64]


class SpikeLog:
    def __init__(self) -> None:
        self._parts: list[p.Logged] = []

    def __call__(self, logged: p.Logged) -> None:
        self._parts.append(logged)

    def take(self, dt_ms: float) -> Spikes:
        parts, self._parts = self._parts, []
        trial, step, neuron = (
            joined([getattr(x, name) for x in parts] or [np.empty(0, np.int32)])
            for name in ("trial", "step", "neuron")
        )
        order = np.argsort(trial, kind="stable") if trial.any() else slice(None)
        return Spikes(trial[order], step[order].astype(np.int64, copy=False), neuron[order], dt_ms)


class RowTable:
    """The rows of one run."""

    def __init__(
        self, trials: int, columns: int, fields: Mapping[str, Any], clock: p.Clock
    ) -> None:
        self._trials, self._columns, self._fields, self._clock = trials, columns, fields, clock
        self._first = 0
        self.grow(0)

    def grow(self, rows: int) -> Mapping[str, NDArray[Any]]:
        shape, self._rows = (self._trials, rows, self._columns), rows
        self._values = {name: np.zeros(shape, dtype) for name, dtype in self._fields.items()}
        return self._values

    def shrink(self, rows: int) -> None:
        self._rows -= rows

    def take(self) -> tuple[NDArray[np.float64], Mapping[str, NDArray[Any]]]:
        times = (self._first + np.arange(self._rows)) * self._clock.dt
        values = {name: x[:, : self._rows] for name, x in self._values.items()}
        self._first += self._rows
        self.grow(0)
        return times, values
