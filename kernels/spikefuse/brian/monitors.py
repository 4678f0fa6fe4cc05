"""Put what the engine records into Brian's monitors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p


def _length(monitor: Any) -> int:
    return int(monitor.variables["N"].get_value()[0])


def _resize(monitor: Any, length: int) -> None:
    monitor.resize(length)
    monitor.variables["N"].set_value(length)


class StateRows:
    """The engine writes straight into the monitor's arrays."""

    def __init__(self, monitor: Any, clock: p.Clock, fields: Mapping[str, str]) -> None:
        """`fields` has the monitor's name for each of the engine's."""
        self._monitor, self._clock, self._fields = monitor, clock, fields
        self._step = clock.first_step

    def grow(self, rows: int) -> Mapping[str, NDArray[Any]]:
        variables, before = self._monitor.variables, _length(self._monitor)
        _resize(self._monitor, before + rows)
        variables["t"].get_value()[before:] = self._clock.time_at(self._step + np.arange(rows))
        self._step += rows
        return {x: variables[name].get_value()[None, before:] for x, name in self._fields.items()}

    def shrink(self, rows: int) -> None:
        _resize(self._monitor, _length(self._monitor) - rows)
        self._step -= rows

    def settle(self) -> None:
        """Before anyone looks at the monitor."""


class RateRows(StateRows):
    def __init__(self, monitor: Any, clock: p.Clock, neurons: int) -> None:
        super().__init__(monitor, clock, {})
        self._neurons = neurons
        self._counts: NDArray[np.int32] = np.empty((1, 0, 1), np.int32)

    def grow(self, rows: int) -> Mapping[str, NDArray[Any]]:
        self.settle()
        super().grow(rows)
        self._counts = np.zeros((1, rows, 1), np.int32)
        return {"count": self._counts}

    def shrink(self, rows: int) -> None:
        super().shrink(rows)
        self._counts = self._counts[:, :-rows]

    def settle(self) -> None:
        if rows := math.prod(self._counts.shape):
            rates = self._counts.ravel() / (self._clock.dt * self._neurons)
            self._monitor.variables["rate"].get_value()[-rows:] = rates


class EventLog:
    def __init__(
        self, monitor: Any, clock: p.Clock, places: range, fields: Mapping[str, str]
    ) -> None:
        self._monitor, self._clock, self._places, self._fields = monitor, clock, places, fields

    def __call__(self, logged: p.Logged) -> None:
        variables, before = self._monitor.variables, _length(self._monitor)
        neurons = logged.neuron - self._places.start
        _resize(self._monitor, before + len(neurons))
        counts = variables["count"].get_value()
        counts += np.bincount(neurons, minlength=len(counts)).astype(counts.dtype)
        columns = {name: logged.fields[field] for field, name in self._fields.items()}
        for name in self._monitor.record_variables - columns.keys():
            columns[name] = neurons if name == "i" else self._clock.time_at(logged.step)
        for name, values in columns.items():
            variables[name].get_value()[before:] = values
