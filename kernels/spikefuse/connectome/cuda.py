"""Trials whose state stays on the GPU, and the driver of the fused CUDA kernel."""

import math
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.connectome.model import strict_source
from spikefuse.connectome.trial import Events, Run, Setup, joined, require_memory, stretches
from spikefuse.connectome.wiring import Connectome
from spikefuse.errors import InputError

BLOCK = 576  # two of these take a fly's brain through a window in one pass, on 132 multiprocessors
RESIDENT = {"float32": 2, "float64": 1}  # blocks on a multiprocessor, as its registers allow
_MAX_WINDOW, _COUNTS = 18, 20  # kWindow and 4 * kQuads of arrivals.cuh
_MAX_CELLS = 2**31 - 1
_SILENCED, _DRIVEN = 1, 2  # as in windows.cu
_BATCH_BYTES = 2 << 30
_SPARE_EVENTS = 1 << 20
_CELL_STEPS_AT_ONCE, _LEAST_STEPS, _MOST_STEPS = 1 << 32, 1_000, 50_000
_uploaded: "weakref.WeakKeyDictionary[Connectome, list[Any]]" = weakref.WeakKeyDictionary()


def kernel_source(precision: str) -> runtime.Source:
    source = strict_source(Path(__file__).with_name("windows.cu"), precision)
    return source.specialised(BLOCK=BLOCK, RESIDENT=RESIDENT[precision])


def trials_at_once(setup: Setup) -> int:
    return max(1, _BATCH_BYTES // _bytes_per_trial(setup))


class GpuTrials:
    """On the first visible GPU. A cell is run * neurons + neuron, and a spike step << 32 | cell."""

    def __init__(self, setup: Setup, runs: Sequence[Run]) -> None:
        self._module = runtime.load_cuda(kernel_source(setup.precision))
        self._setup, self._runs, connectome = setup, len(runs), setup.connectome
        self._cells = cells = len(runs) * connectome.neurons
        wiring = (connectome.starts, connectome.targets, connectome.counts)
        needed = len(runs) * _bytes_per_trial(setup) + sum(x.nbytes for x in wiring)
        require_memory(len(runs), needed, self._module.gpu.memory_bytes, "GPU")
        if cells > _MAX_CELLS:
            raise InputError(f"trials x neurons is {cells:,}; the limit is {_MAX_CELLS:,}")
        self._in_flight: Events = np.zeros(0, np.int64)
        self._spike_room = 0

        import cupy

        self._device = cupy.cuda.Device(self._module.gpu.index)
        with self._device:
            if connectome not in _uploaded:
                _uploaded[connectome] = [cupy.asarray(x) for x in wiring]
            k = setup.coefficients
            driven, flagged, flags = _tables(runs, connectome.neurons)
            self._constants = [cupy.asarray(np.array(k)), *_uploaded[connectome]]
            self._driven = cupy.asarray(driven)
            self._state = {
                "v": cupy.full(cells, k.rest, setup.precision),
                "g": cupy.zeros(cells, setup.precision),
                "status": cupy.zeros(cells, np.int32),
            }
            self._state["status"][cupy.asarray(flagged)] = cupy.asarray(flags)
            places = _ring(setup)[1] * cells
            self._arrivals = [cupy.zeros(places * x, np.int32) for x in (_COUNTS, 1)]

    def state(self, name: str) -> NDArray[Any]:
        with self._device:
            values: NDArray[Any] = self._state[name].get()
        return values.reshape(self._runs, -1)

    def advance(self, steps: range) -> list[Events]:
        length = min(max(_CELL_STEPS_AT_ONCE // self._cells, _LEAST_STEPS), _MOST_STEPS)
        with self._device:
            events = joined([self._stretch(part) for part in stretches(steps, length)])
        if self._runs == 1:
            return [events]
        neurons = self._setup.connectome.neurons
        run = events.astype(np.uint32) // neurons
        order = np.argsort(run.astype(np.min_scalar_type(self._runs)), kind="stable")
        ends = np.bincount(run, minlength=self._runs).cumsum()
        return np.split((events - run * neurons)[order], ends[:-1])

    def _stretch(self, steps: range) -> Events:
        """Where the log was too short, the same steps run again, with room for their spikes."""
        import cupy

        in_flight = cupy.asarray(self._in_flight)
        room = max(self._spike_room, self._cells * len(steps) // 1000 + _SPARE_EVENTS)
        state, log, count = self._attempt(steps, in_flight, room)
        if count > room:
            del state, log
            self._spike_room = count + count // 4
            state, log, count = self._attempt(steps, in_flight, self._spike_room)
        self._state, found = state, log[:count]
        if count:
            found.sort()
        events: Events = found.get()
        oldest = steps.stop - self._setup.model.delay_steps << 32
        self._in_flight = np.concatenate(
            [x[np.searchsorted(x, oldest) :] for x in (self._in_flight, events)]
        )
        return events

    def _attempt(self, steps: range, in_flight: Any, room: int) -> tuple[dict[str, Any], Any, int]:
        """Advances a copy of the state. Returns it, the log, and how many spikes there were."""
        import cupy

        setup, model = self._setup, self._setup.model
        state = {name: values.copy() for name, values in self._state.items()}
        log, logged = cupy.empty(room, np.int64), cupy.zeros(1, np.int64)
        kept = (*self._constants, self._driven, *state.values(), *self._arrivals)
        arguments = (
            *(x.data.ptr for x in (*kept, in_flight, log, logged)),
            *(setup.connectome.neurons, self._cells, len(self._driven), len(in_flight), room),
            *(steps.start, steps.stop, *_ring(setup)),
            *(model.delay_steps, model.refractory_steps, setup.seed),
        )
        resident = self._module.gpu.multiprocessors * RESIDENT[setup.precision]
        blocks = min(resident, math.ceil(self._cells / BLOCK))
        stream = cupy.cuda.get_current_stream().ptr
        self._module.kernel("advance").launch_cooperative(blocks, BLOCK, arguments, stream)
        return state, log, int(logged.get()[0])


def _ring(setup: Setup) -> tuple[int, int]:
    """The steps of a window, and how many windows are being read or filled at one time."""
    window = min(setup.model.delay_steps, _MAX_WINDOW)
    return window, math.ceil(setup.model.delay_steps / window) + 1


def _bytes_per_trial(setup: Setup) -> int:
    """Two copies of the state, the ring, and the first log."""
    state = 2 * np.dtype(setup.precision).itemsize + 4
    return setup.connectome.neurons * (2 * state + 4 * (_COUNTS + 1) * _ring(setup)[1] + 8)


def _tables(
    runs: Sequence[Run], neurons: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    """The driven cells with their trial and odds, and the cells with flags, and those flags."""
    driven, flagged, flags = [], [], []
    for run, (stimulus, number) in enumerate(runs):
        first, trials = np.int64(run * neurons), np.full(len(stimulus.driven), number)
        driven.append(np.stack([first + stimulus.driven, trials, stimulus.odds], axis=1))
        either = np.union1d(stimulus.driven, stimulus.silenced)
        own = np.zeros(len(either), np.int32)
        own[either.searchsorted(stimulus.driven)] = _DRIVEN
        own[either.searchsorted(stimulus.silenced)] |= _SILENCED
        flagged.append(first + either)
        flags.append(own)
    return np.concatenate(driven), np.concatenate(flagged), np.concatenate(flags)
