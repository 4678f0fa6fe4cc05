"""Workers that start their use of the GPU together, and then sleep until each has its turn.

A context and cuBLAS take half a second to start, but several take little longer than one.
"""

import os
import signal
import sys
from collections.abc import Callable

from fusebench.measure.supervisor import fork


class Spares:
    """Those of a fork server. `work` gets the request that one of them is handed."""

    def __init__(self, work: Callable[[bytes], None]) -> None:
        self._work = work
        self._requests: dict[int, int] = {}  # the pipe to each, by its pid

    @property
    def pids(self) -> list[int]:
        return list(self._requests)

    def fill(self, count: int) -> None:
        """Returns once that many sleep, less those that failed, as on an exclusive GPU."""
        while len(self._requests) > count:
            self._end(self.pids[-1])
        for pid, ready in [self._start() for _ in range(count - len(self._requests))]:
            with os.fdopen(ready, "rb") as pipe:
                if not pipe.read(1):
                    self._end(pid)

    def hand(self, request: bytes) -> int | None:
        """The pid of the one that now works on it, if any was left."""
        for pid in self.pids:
            try:
                os.write(self._requests[pid], request)
            except BrokenPipeError:
                self._end(pid)
            else:
                os.close(self._requests.pop(pid))
                return pid
        return None

    def _start(self) -> tuple[int, int]:
        (request, to_spare), (ready, from_spare) = os.pipe(), os.pipe()

        def wait_and_work() -> None:
            for pipe in (to_spare, ready, *self._requests.values()):
                os.close(pipe)
            try:
                _start_gpu()
            except (RuntimeError, OSError):  # a worker that meets this too will report it
                return
            os.write(from_spare, b"1")
            os.close(from_spare)
            with os.fdopen(request, "rb") as lines:
                line = lines.readline()
            if line:  # or the server has ended
                self._work(line)

        pid = fork(wait_and_work)
        os.close(request)
        os.close(from_spare)
        self._requests[pid] = to_spare
        return pid, ready

    def _end(self, pid: int) -> None:
        os.close(self._requests.pop(pid))
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _start_gpu() -> None:
    from fusebench.measure.worker.driver import Driver
    from fusebench.measure.worker.warm_up import warm_up_torch

    Driver()
    if "torch" in sys.modules:
        warm_up_torch("cuda")
