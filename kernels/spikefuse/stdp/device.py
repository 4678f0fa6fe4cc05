"""Where a fused kernel runs, with its arrays and its log."""

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.stdp.log import Log
from spikefuse.stepping.events import Events, joined
from spikefuse.stepping.memory import current_stream

_MOST_STEPS, _FIRST_CPU_STEPS = 10_000, 128
_SHORT_SECONDS = 0.2
_uploaded: "weakref.WeakKeyDictionary[object, list[Any]]" = weakref.WeakKeyDictionary()


class Device:
    """The host or the first visible GPU, with the kernel `advance` of a source loaded."""

    def __init__(self, source: runtime.Source, threads: int) -> None:
        self.threads = threads  # for the kernel, 0 means OpenMP's default
        self.gpu: runtime.Gpu | None = None
        self.arrays: Any = np
        self.module: Any
        if source.is_cuda:
            self.module = runtime.load_cuda(source)
            import cupy

            self.gpu, self.arrays = self.module.gpu, cupy
        else:
            self.module = runtime.load_cpu(source)
        self.kernel = self.module.kernel("advance")
        self.log = Log(self.arrays, self.gpu)

    @property
    def stream(self) -> int:
        return current_stream(self.arrays)

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """Its arrays are made and read inside this."""
        return self.arrays.cuda.Device(self.gpu.index) if self.gpu else contextlib.nullcontext()

    def kept(self, owner: object, constants: Sequence[NDArray[Any]]) -> Sequence[Any]:
        """They go to a GPU once, and stay while `owner` lives."""
        if self.gpu and owner not in _uploaded:
            _uploaded[owner] = [self.arrays.asarray(x) for x in constants]
        return _uploaded[owner] if self.gpu else constants

    def upload_bytes(self, owner: object, constants: Sequence[NDArray[Any]]) -> int:
        """What `kept` would allocate now."""
        return sum(x.nbytes for x in constants) if self.gpu and owner not in _uploaded else 0

    def advance(
        self,
        launch: Callable[..., None],
        steps: range,
        state: Sequence[Any],
        spikes_per_step: float,
    ) -> Events:
        """The sorted spikes of `launch(start, stop, spikes, count, capacity)`.

        Ctrl-C is seen only between launches, so on a CPU their length follows their time.
        """
        found, length = [], _MOST_STEPS if self.gpu else _FIRST_CPU_STEPS
        with self.current():
            while steps:
                part, steps, began = steps[:length], steps[length:], time.monotonic()
                one = functools.partial(launch, part.start, part.stop)
                found.append(self.log.record(one, state, int(spikes_per_step * len(part))))
                if time.monotonic() - began < _SHORT_SECONDS:
                    length = min(4 * length, _MOST_STEPS)
        return joined(found)
