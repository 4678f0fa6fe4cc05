"""Trials of a circuit on one device, which are advanced in batches, launch by launch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine.circuits.circuit import Circuit
from spikefuse.engine.circuits.delivery import SCRATCH_WORDS, Deliverer
from spikefuse.engine.description import MOST_NEURONS
from spikefuse.engine.execution import LAUNCH_SECONDS
from spikefuse.engine.memory import Memory
from spikefuse.stepping.events import Events, joined
from spikefuse.stepping.memory import address, host_copy, require_memory

_CELLS_AT_ONCE = 450_000  # more would push the sums of scatter.cu out of L2
_MOST_TRIALS, _MOST_STEPS = 8192, 10_000  # of a launch, whose log must tell them all apart
_FIRST_WORK = {True: 1e12, False: 1e10}  # of a launch on a GPU, and of a CPU's thread
_SPARE_EVENTS, _STEPS_PER_SPIKE = 1 << 20, 1000
_CONDITION_WORDS = 4  # as in job.h


def _none() -> NDArray[Any]:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Condition:
    """What sets some trials of a circuit with kicks apart. Each list of neurons ascends."""

    driven: NDArray[Any] = field(default_factory=_none)  # get kicks, and are never refractory
    odds: NDArray[np.int64] = field(default_factory=_none)  # of each one's kick, out of 2**32
    silenced: NDArray[Any] = field(default_factory=_none)  # still fire, but reach nobody


Run = tuple[Condition, int]  # trials with the same number have the same noise


@dataclass
class _Batch:
    trials: slice
    conditions: Any
    most_listed: int
    constants: Any
    state: Any  # until the first launch, it may be that of one trial for all
    in_flight: Events = field(default_factory=_none)

    @property
    def count(self) -> int:
        return int(self.trials.stop - self.trials.start)


class Trials:
    def __init__(
        self, circuit: Circuit, deliverer: Deliverer, runs: Sequence[Run], seed: int
    ) -> None:
        self._circuit, self._seed, self._deliverer = circuit, seed, deliverer
        shape, self._count = circuit.shape, len(runs)
        size = deliverer.most_trials(min(_CELLS_AT_ONCE // shape.pitch, _MOST_TRIALS))
        size = min(size, len(runs), MOST_NEURONS // shape.pitch)
        state_bytes = (len(runs) + size) * shape.pitch * circuit.code.state_bytes
        log_bytes = 8 * size * shape.neurons * _MOST_STEPS // _STEPS_PER_SPIKE
        what = f"the state of {len(runs):,} trials" if len(runs) > 1 else "a simulation"
        require_memory(
            f"{what} of {shape.neurons:,} neurons",
            state_bytes + log_bytes + deliverer.needed_bytes(size),
            deliverer.gpu,
        )
        work = shape.work * size / deliverer.at_once(size)
        self._length = int(min(max(_FIRST_WORK[bool(deliverer.gpu)] // work, 1), _MOST_STEPS))
        self._load()
        with self._memory.current():
            self._normals, *self._common = circuit.common(self._memory)
            self._batches = [
                self._batch(runs, slice(at, min(at + size, len(runs))))
                for at in range(0, len(runs), size)
            ]

    def _load(self) -> None:
        self._memory = Memory(self._deliverer.gpu)
        self._spare: Any = None  # room for a batch's next state
        with self._memory.current():
            self._launch = self._deliverer.prepare(self._memory.arrays)

    def __getstate__(self) -> dict[str, Any]:
        return {k: x for k, x in vars(self).items() if k not in ("_memory", "_spare", "_launch")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()

    def advance(self, steps: range) -> tuple[Events, NDArray[np.int64]]:
        """The spikes in the order of trial, step and neuron, and how many each trial has."""
        with self._memory.current():
            events, counts = zip(*(self._advance(x, steps) for x in self._batches), strict=True)
        return joined(events), joined(counts)

    def get(self, name: str) -> NDArray[Any]:
        """A copy, as [trial, neuron]."""
        array, shape = self._circuit.variables[name].array, self._circuit.shape
        values = np.empty((self._count, shape.pitch), array.values.dtype)
        with self._memory.current():
            for batch in self._batches:
                row = self._circuit.row(batch.state, array).reshape(-1, shape.pitch)
                if len(row) == batch.count:
                    self._memory.read_into(row, values[batch.trials])
                else:
                    values[batch.trials] = self._memory.read(row)
        return values[:, : shape.neurons]  # closing the gaps would take as long again

    def send(self, name: str) -> None:
        """After the host has changed that variable's array."""
        circuit, arrays = self._circuit, self._memory.arrays
        variable, shape = circuit.variables[name], circuit.shape
        with self._memory.current():
            for batch in self._batches:
                if variable.is_scalar:
                    batch.constants = arrays.asarray(circuit.constants(batch.trials))
                    continue
                state = host_copy(batch.state)
                values = np.atleast_2d(variable.array.values)
                row = circuit.row(state, variable.array).reshape(-1, shape.pitch)
                row[:, : shape.neurons] = values if len(values) == 1 else values[batch.trials]
                batch.state = arrays.asarray(state)

    def _batch(self, runs: Sequence[Run], trials: slice) -> _Batch:
        circuit, arrays = self._circuit, self._memory.arrays
        constants, state = self._common
        if state is None:
            constants = arrays.asarray(circuit.constants(trials))
            state = arrays.asarray(circuit.first_state(trials))
        table, most_listed = _conditions(runs[trials])
        return _Batch(trials, arrays.asarray(table), most_listed, constants, state)

    def _advance(self, batch: _Batch, steps: range) -> tuple[Events, NDArray[np.int64]]:
        parts = []
        while steps:
            part, began = steps[: self._length], time.monotonic()
            events, share = self._attempt(batch, part)
            seconds = time.monotonic() - began
            # Launches stay short for Ctrl-C and a display's watchdog, and within their log.
            if events is None or (seconds > LAUNCH_SECONDS and len(part) > 1):
                self._length = max(len(part) // (4 if events is None else 2), 1)
            elif seconds < LAUNCH_SECONDS / 4 and share < 1 / 4 and len(part) == self._length:
                self._length = min(3 * self._length, _MOST_STEPS)
            if events is not None:
                parts.append(self._by_trial(batch, events, part))
                steps = steps[len(part) :]
        if len(parts) == 1:
            return parts[0]
        pieces = zip(*(np.split(x, counts.cumsum()[:-1]) for x, counts in parts), strict=True)
        totals = np.sum([counts for _, counts in parts], axis=0)
        return np.concatenate([x for own in pieces for x in own]), totals

    def _attempt(self, batch: _Batch, steps: range) -> tuple[Events | None, float]:
        """The sorted log, unless it was too short, and the share of its room that it took."""
        shape, code, arrays = self._circuit.shape, self._circuit.code, self._memory.arrays
        cells, before_cells = batch.count * shape.pitch, len(batch.state) // code.state_bytes
        room = max(cells * len(steps) // _STEPS_PER_SPIKE + _SPARE_EVENTS, cells)
        scratch = arrays.zeros(SCRATCH_WORDS + self._deliverer.scratch_words(batch.count), np.int64)
        log, after = arrays.empty(room, np.int64), self._spare
        if after is None or len(after) != cells * code.state_bytes:
            after = arrays.empty(cells * code.state_bytes, np.uint8)
        in_flight = arrays.asarray(batch.in_flight) if len(batch.in_flight) else scratch
        self._launch(
            shape.job
            | {
                "constants": address(batch.constants),
                "constants_pitch": batch.constants.shape[1] * (len(batch.constants) > 1),
                "normals": address(self._normals),
                "conditions": address(batch.conditions),
                "most_listed": batch.most_listed,
                "before": address(batch.state),
                "before_cells": before_cells,
                "before_pitch": shape.pitch * (before_cells == cells),
                "after": address(after),
                "cells": cells,
                "in_flight": address(in_flight),
                "pending": len(batch.in_flight),
                "log": address(log),
                "logged": address(scratch),
                "capacity": room,
                "trials": batch.count,
                "start": steps.start,
                "stop": steps.stop,
                "seed": self._seed,
            }
        )
        if (count := int(self._memory.read(scratch[:1])[0])) > room:
            return None, 1
        # Fresh pages would cost a short run on a CPU more than its steps.
        self._spare = None if batch.state is self._common[1] else batch.state
        batch.state, found = after, log[:count]
        if count:
            found.sort()
        return host_copy(found), count / room

    def _by_trial(self, batch: _Batch, log: Events, steps: range) -> tuple[Events, NDArray[Any]]:
        """Takes the trials out of a launch's log, and keeps the spikes that are still in flight."""
        longest, length = self._circuit.shape.longest, len(steps)
        old, recent = batch.in_flight, max(steps.start, steps.stop - longest)
        if batch.count == 1:
            new = log[log.searchsorted(recent << 32) :] - (steps.stop - longest << 32)
            counts = np.array([len(log)])
        else:
            origins = np.arange(batch.count) * length << 32
            counts = np.diff(log.searchsorted(origins + (steps.stop << 32)), prepend=0)
            log -= origins.repeat(counts)
            late = np.flatnonzero(log >= recent << 32)
            trials = counts.cumsum().searchsorted(late, "right")
            new = log[late] + (trials * (longest + 1) + longest - steps.stop << 32)
        if len(old) and length < longest:
            kept = old[(old >> 32) % (longest + 1) >= length] - (length << 32)
            new = np.sort(np.concatenate([kept, new]))
        batch.in_flight = new
        return log, counts


def _conditions(runs: Sequence[Run]) -> tuple[NDArray[np.int64], int]:
    """The table of job.h, and the length of its longest pair of lists."""
    end, rows, lists = _CONDITION_WORDS * len(runs), [], []
    places: dict[int, tuple[int, int, int]] = {}
    for condition, number in runs:
        if id(condition) not in places:
            lists += [condition.driven.astype(np.int64) << 33 | condition.odds, condition.silenced]
            middle = end + len(condition.driven)
            places[id(condition)] = end, middle, (end := middle + len(condition.silenced))
        rows.append((number, *places[id(condition)]))
    longest = max(last - first for first, _, last in places.values())
    return np.concatenate([np.array(rows, np.int64).ravel(), *lists]), longest
