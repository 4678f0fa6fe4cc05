"""The call of threads.cpp. Threads take whole trials first, and share one only if need be."""

from collections.abc import Callable
from typing import Any

from spikefuse import runtime
from spikefuse.engine.circuits.delivery import SCRATCH_WORDS, Job, Shape, packed
from spikefuse.engine.threads import call_on_threads, default_threads
from spikefuse.runtime import Gpu, Source

_LEAST_WORK = 100_000  # operations of a thread in a step, since fewer would not pay for a barrier
_REGION, _SPARSE = 16_384, 8  # as in thread_sums.h


class Threads:
    gpu: Gpu | None = None

    def __init__(self, shape: Shape, threads: int, workers: int) -> None:
        self.source, self._shape = self.source_for(shape), shape
        self._threads, self._workers = threads or default_threads(), workers
        self._slots = shape.window + shape.longest - shape.shortest

    @staticmethod
    def source_for(shape: Shape) -> Source:
        one_delay, weighted = shape.shortest == shape.longest, shape.wiring.is_weighted
        return shape.source("threads.cpp", {"ONE_DELAY": one_delay, "WEIGHTED": weighted})

    def most_trials(self, wanted: int) -> int:
        return self._threads * max(wanted // self._threads, 1)

    def at_once(self, trials: int) -> int:
        workers, groups = self._layout(trials)
        return workers * groups

    def needed_bytes(self, trials: int) -> int:
        shape, (workers, groups) = self._shape, self._layout(trials)
        lines = shape.neurons * shape.code.inputs
        held = (
            min(lines, workers * max(_REGION, lines // _SPARSE))
            if shape.shortest == shape.longest
            else lines
        )
        return 4 * groups * held * self._slots + shape.wiring.needed_bytes(None)

    def scratch_words(self, trials: int) -> int:
        return SCRATCH_WORDS * max(self._threads, self._workers)

    def prepare(self, arrays: Any) -> Callable[[Job], None]:
        kernel = runtime.load_cpu(self.source).kernel("advance")
        own = self._shape.wiring.addresses(None, arrays)

        def launch(job: Job) -> None:
            workers, groups = self._layout(job["trials"])
            slots = min(self._slots, max(self._shape.window, job["stop"] - job["start"] + 1))
            job |= own | {"slots": slots, "workers": workers, "groups": groups}
            if (given := call_on_threads(kernel, packed(job))) < workers * groups:
                self._threads, self._workers = given, 0  # as OMP_THREAD_LIMIT may have it
                launch(job)

        return launch

    def _layout(self, trials: int) -> tuple[int, int]:
        """The threads of a trial, and the trials that run at once."""
        useful = int(self._shape.work * min(self._shape.window, 4) // _LEAST_WORK)
        workers = self._workers or max(1, min(self._threads // trials, useful))
        return workers, max(1, min(trials, self._threads // workers))
