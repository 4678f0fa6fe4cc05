"""The caller's side of log.cuh and log.h, which never loses a spike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spikefuse.runtime import Gpu
from spikefuse.stepping.events import Events
from spikefuse.stepping.memory import address, host_copy, require_memory

_SPARE_EVENTS = 1 << 20


class Log:
    def __init__(self, arrays: Any, gpu: Gpu | None) -> None:
        """`arrays` is CuPy for a GPU, and otherwise NumPy."""
        self._arrays, self._gpu, self._room = arrays, gpu, 0

    def record(self, launch: Callable[..., None], state: Sequence[Any], expected: int) -> Events:
        """The sorted spikes of `launch(spikes, count, capacity)`.

        Where the log was too short, `state` is put back and the launch repeated with more room.
        """
        before = [values.copy() for values in state]
        log, count = self._attempt(launch, max(self._room, expected + _SPARE_EVENTS))
        if count > len(log):
            del log
            require_memory(f"a record of {count:,} spikes", 18 * count, self._gpu)  # with its copy
            for values, kept in zip(state, before, strict=True):
                values[:] = kept
            self._room = count + count // 4
            log, count = self._attempt(launch, self._room)
        found = log[:count]
        if count:
            found.sort()
        return host_copy(found)

    def _attempt(self, launch: Callable[..., None], room: int) -> tuple[Any, int]:
        log, count = self._arrays.empty(room, np.int64), self._arrays.zeros(1, np.int64)
        launch(address(log), address(count), room)
        return log, int(host_copy(count)[0])
