"""Trials whose state stays on the GPU, and the choice between its two kernels."""

import itertools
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
from spikefuse.stepping.memory import address, host_copy, require_memory

_SILENCED, _DRIVEN = 1, 2  # as in cell.cuh
_CELLS_AT_ONCE = 450_000  # more would push the arrivals of scatter.cu out of L2
_STEPS_AT_ONCE = 10_000
_STATE_BYTES_AT_ONCE = 256 << 20


def kernel_source(precision: str) -> runtime.Source:
    return broadcast.kernel_source(precision)


def trials_at_once(setup: Setup) -> int:
    return max(1, _STATE_BYTES_AT_ONCE // _state_bytes(setup))


@dataclass
class _Batch:
    """The runs of one launch. A cell is run * neurons + neuron, and a spike step << 32 | cell."""

    runs: int
    state: list[Any]  # its part of v, g and status
    driven: Any
    in_flight: Events = field(default_factory=lambda: np.zeros(0, np.int64))


class GpuTrials:
    """On the first visible GPU, in batches."""

    def __init__(self, setup: Setup, runs: Sequence[Run]) -> None:
        self._setup, connectome, k = setup, setup.connectome, setup.coefficients
        size = min(len(runs), max(1, _CELLS_AT_ONCE // connectome.neurons))
        layout = broadcast.layout_of(setup, size, runtime.find_gpu(0))
        self._delivery = broadcast.Broadcast(setup, layout) if layout else scatter.Scatter(setup)
        self._device = device = self._delivery.device
        needed = len(runs) * _state_bytes(setup) + size * _launch_bytes(setup)
        needed += self._delivery.needed_bytes(size) + 24 * sum(len(x.driven) for x, _ in runs)
        require_memory(f"the state of {len(runs):,} trial(s)", needed, device.gpu)
        with device.current():
            cupy = device.arrays
            self._delivery.allocate(size)
            self._coefficients = cupy.asarray(np.array(k))
            cells = len(runs) * connectome.neurons
            self._state = {
                "v": cupy.full(cells, k.rest, setup.precision),
                "g": cupy.zeros(cells, setup.precision),
                "status": cupy.zeros(cells, np.int32),
            }
            firsts = range(0, len(runs), size)
            self._batches = [self._batch(at, runs[at : at + size]) for at in firsts]

    def state(self, name: str) -> NDArray[Any]:
        with self._device.current():
            values = host_copy(self._state[name])
        return values.reshape(-1, self._setup.connectome.neurons)

    def advance(self, steps: range) -> list[Events]:
        found = []
        with self._device.current():
            for batch in self._batches:
                parts = [self._stretch(batch, part) for part in stretches(steps, _STEPS_AT_ONCE)]
                found += _by_run(joined(parts), batch.runs, self._setup.connectome.neurons)
        return found

    def _batch(self, first_run: int, runs: Sequence[Run]) -> _Batch:
        neurons = self._setup.connectome.neurons
        cells = slice(first_run * neurons, (first_run + len(runs)) * neurons)
        v, g, status = (values[cells] for values in self._state.values())
        driven, flagged, flags = map(self._device.arrays.asarray, _tables(runs, neurons))
        status[flagged] = flags
        return _Batch(len(runs), [v, g, status], driven)

    def _stretch(self, batch: _Batch, steps: range) -> Events:
        setup, model, cells = self._setup, self._setup.model, len(batch.state[0])
        in_flight = self._device.arrays.asarray(batch.in_flight)
        arguments = (
            *map(address, (self._coefficients, batch.driven, *batch.state, in_flight)),
            *(setup.connectome.neurons, cells, len(batch.driven), len(in_flight)),
            *(steps.start, steps.stop, model.delay_steps, model.refractory_steps, setup.seed),
        )

        def launch(*log: int) -> None:
            self._delivery.launch(batch.runs, (*arguments, *log))

        events = self._device.log.record(launch, batch.state, expected=cells * len(steps) // 1000)
        batch.in_flight = since(steps.stop - model.delay_steps, batch.in_flight, events)
        return events


def _state_bytes(setup: Setup) -> int:
    return setup.connectome.neurons * (2 * np.dtype(setup.precision).itemsize + 4)


def _launch_bytes(setup: Setup) -> int:
    """For each of its trials: a copy of the state, and the first log."""
    return _state_bytes(setup) + setup.connectome.neurons * 8 * _STEPS_AT_ONCE // 1000


def _tables(runs: Sequence[Run], neurons: int) -> list[NDArray[Any]]:
    """Each driven cell with its trial and odds; the cells that have flags; and those flags."""
    parts = []
    for _, group in itertools.groupby(enumerate(runs), lambda entry: id(entry[1][0])):
        places, same = zip(*group, strict=True)
        stimulus, firsts = same[0][0], neurons * np.array(places)[:, None]
        trials = np.array([number for _, number in same])[:, None]
        columns = np.broadcast_arrays(firsts + stimulus.driven, trials, stimulus.odds)
        either = np.union1d(stimulus.driven, stimulus.silenced)
        flags = np.zeros((len(same), len(either)), np.int32)
        flags[:, either.searchsorted(stimulus.driven)] = _DRIVEN
        flags[:, either.searchsorted(stimulus.silenced)] |= _SILENCED
        parts.append(
            (np.stack(columns, -1).reshape(-1, 3), (firsts + either).ravel(), flags.ravel())
        )
    return [np.concatenate(table) for table in zip(*parts, strict=True)]


def _by_run(events: Events, runs: int, neurons: int) -> list[Events]:
    if runs == 1:
        return [events]
    run = events.astype(np.uint32) // neurons
    order = np.argsort(run.astype(np.min_scalar_type(runs)), kind="stable")
    return np.split((events - run * neurons)[order], np.bincount(run, minlength=runs).cumsum()[:-1])
