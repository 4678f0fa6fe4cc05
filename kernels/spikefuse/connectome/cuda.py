"""Trials whose state stays on the GPU, and the choice between its two kernels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.connectome import broadcast, scatter
from spikefuse.connectome.trial import Run, Setup
from spikefuse.stepping.clock import stretches
from spikefuse.stepping.events import Events, joined, since
from spikefuse.stepping.memory import address, require_memory

_COEFFICIENT_WORDS, _REST_BLOCK = 10, 256
_CELLS_AT_ONCE = 450_000  # more would push the arrivals of scatter.cu out of L2
_STEPS_AT_ONCE = 10_000
_STATE_BYTES_AT_ONCE = 256 << 20


def kernel_sources(precision: str) -> list[runtime.Source]:
    return [broadcast.kernel_source(precision), scatter.kernel_source(precision)]


def trials_at_once(setup: Setup) -> int:
    return max(1, _STATE_BYTES_AT_ONCE // _state_bytes(setup))


@dataclass
class _Batch:
    """The runs of one launch. A cell is run * neurons + neuron, and a spike step << 32 | cell."""

    runs: int
    state: Any  # rows of v, g and status, the last as int32
    tables: Any  # the coefficients, the driven cells, and the silenced ones
    addresses: tuple[int, ...]  # of the first two tables, and of the rows
    driven_count: int
    in_flight: Events = field(default_factory=lambda: np.zeros(0, np.int64))


class GpuTrials:
    """On the first visible GPU, in batches."""

    def __init__(self, setup: Setup, runs: Sequence[Run]) -> None:
        self._setup, connectome = setup, setup.connectome
        size = min(len(runs), max(1, _CELLS_AT_ONCE // connectome.neurons))
        layout = broadcast.layout_of(setup, size, runtime.find_gpu(0))
        self._delivery = broadcast.Broadcast(setup, layout) if layout else scatter.Scatter(setup)
        self._device = device = self._delivery.device
        needed = len(runs) * _state_bytes(setup) + size * _launch_bytes(setup)
        needed += self._delivery.needed_bytes(size) + 24 * sum(len(x.driven) for x, _ in runs)
        require_memory(f"the state of {len(runs):,} trial(s)", needed, device.gpu)
        with device.current():
            self._delivery.allocate(size)
            self._batches = [
                self._at_rest(runs[at : at + size]) for at in range(0, len(runs), size)
            ]

    def state(self, name: str) -> NDArray[Any]:
        setup, first = self._setup, 0
        runs = sum(batch.runs for batch in self._batches)
        values = np.empty((runs, setup.connectome.neurons), setup.precision)
        with self._device.current():
            for batch in self._batches:
                part = values[first : (first := first + batch.runs)]
                batch.state["vg".index(name)].get(out=part.reshape(-1))
        return values

    def advance(self, steps: range) -> list[Events]:
        found = []
        with self._device.current():
            for batch in self._batches:
                parts = [self._stretch(batch, part) for part in stretches(steps, _STEPS_AT_ONCE)]
                found += _by_run(joined(parts), batch.runs, self._setup.connectome.neurons)
        return found

    def _at_rest(self, runs: Sequence[Run]) -> _Batch:
        """One upload and one launch, since each costs the host as long as a hundred steps."""
        setup, device = self._setup, self._device
        cells = len(runs) * setup.connectome.neurons
        head = np.zeros(_COEFFICIENT_WORDS, np.int64)
        head.view(setup.precision)[: len(setup.coefficients)] = setup.coefficients
        driven, silenced = _tables(runs, setup.connectome.neurons)
        tables = device.arrays.asarray(np.concatenate([head, *driven, *silenced], axis=None))
        counts = (sum(x.size for x in driven) // 3, sum(x.size for x in silenced))

        state = device.arrays.empty((3, cells), setup.precision)
        rows = range(address(state), address(state) + state.nbytes, state.nbytes // 3)
        addresses = (address(tables), address(tables) + head.nbytes, *rows)
        grid = (math.ceil(cells / _REST_BLOCK), 1, 1)
        rest = device.module.kernel("rest")
        rest.launch(grid, _REST_BLOCK, (*addresses, cells, *counts), device.stream)
        return _Batch(len(runs), state, tables, addresses, counts[0])

    def _stretch(self, batch: _Batch, steps: range) -> Events:
        setup, model = self._setup, self._setup.model
        cells, pending = batch.runs * setup.connectome.neurons, len(batch.in_flight)
        in_flight = self._device.arrays.asarray(batch.in_flight) if pending else batch.tables
        arguments = (
            *(*batch.addresses, address(in_flight)),
            *(setup.connectome.neurons, cells, batch.driven_count, pending),
            *(steps.start, steps.stop, model.delay_steps, model.refractory_steps, setup.seed),
        )

        def launch(*log: int) -> None:
            self._delivery.launch(batch.runs, (*arguments, *log))

        events = self._device.log.record(launch, [batch.state], cells * len(steps) // 1000)
        batch.in_flight = since(steps.stop - model.delay_steps, batch.in_flight, events)
        return events


def _state_bytes(setup: Setup) -> int:
    return setup.connectome.neurons * 3 * np.dtype(setup.precision).itemsize


def _launch_bytes(setup: Setup) -> int:
    """For each of its trials: a copy of the state, and the first log."""
    return _state_bytes(setup) + setup.connectome.neurons * 8 * _STEPS_AT_ONCE // 1000


def _tables(runs: Sequence[Run], neurons: int) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
    """By experiment: each driven cell with its trial and odds, and the silenced cells."""
    driven, silenced, first = [], [], 0
    for _, group in itertools.groupby(runs, lambda run: id(run[0])):
        stimuli, trials = zip(*group, strict=True)
        firsts = np.arange(first, (first := first + len(trials) * neurons), neurons)[:, None]
        rows = np.empty((len(trials), len(stimuli[0].driven), 3), np.int64)
        rows[..., 0], rows[..., 2] = firsts + stimuli[0].driven, stimuli[0].odds
        rows[..., 1].T[:] = trials
        driven.append(rows)
        silenced.append(firsts + stimuli[0].silenced)
    return driven, silenced


def _by_run(events: Events, runs: int, neurons: int) -> list[Events]:
    if runs == 1:
        return [events]
    run = events.astype(np.uint32) // neurons
    order = np.argsort(run.astype(np.min_scalar_type(runs)), kind="stable")
    return np.split((events - run * neurons)[order], np.bincount(run, minlength=runs).cumsum()[:-1])
