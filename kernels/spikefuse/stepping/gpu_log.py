"""The host's side of log.cuh, which never loses a spike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spikefuse.stepping.events import Events

_SPARE_EVENTS = 1 << 20


class GpuLog:
    def __init__(self) -> None:
        self._room = 0

    def record(self, launch: Callable[..., None], state: Sequence[Any], expected: int) -> Events:
        """The sorted spikes of `launch(spikes, count, capacity)`.

        Where the log was too short, `state` is put back and the launch repeated with more room.
        """
        before = [values.copy() for values in state]
        log, count = _attempt(launch, max(self._room, expected + _SPARE_EVENTS))
        if count > len(log):
            del log
            for values, kept in zip(state, before, strict=True):
                values[:] = kept
            self._room = count + count // 4
            log, count = _attempt(launch, self._room)
        found = log[:count]
        if count:
            found.sort()
        events: Events = found.get()
        return events


def _attempt(launch: Callable[..., None], room: int) -> tuple[Any, int]:
    import cupy

    log, count = cupy.empty(room, np.int64), cupy.zeros(1, np.int64)
    launch(log.data.ptr, count.data.ptr, room)
    return log, int(count.get()[0])
