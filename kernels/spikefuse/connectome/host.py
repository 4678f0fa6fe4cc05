"""Trials whose state lies in the host's memory, shared among threads."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome import cpu, plain
from spikefuse.connectome.trial import Run, Setup, Trial
from spikefuse.stepping.clock import stretches
from spikefuse.stepping.events import Events
from spikefuse.stepping.memory import require_memory

_STEPS_AT_ONCE = 5_000


class HostTrials:
    def __init__(self, setup: Setup, runs: Sequence[Run], threads: int, fused: bool) -> None:
        self._setup, self._threads, self._fused = setup, threads, fused
        neurons, real = setup.connectome.neurons, np.dtype(setup.precision)
        needed = len(runs) * neurons * (2 * real.itemsize + 4)
        require_memory(f"the state of {len(runs):,} trial(s)", needed)
        self._trials = [
            Trial(
                stimulus,
                number,
                v=np.full(neurons, setup.coefficients.rest, real),
                g=np.zeros(neurons, real),
                wake=np.zeros(neurons, np.int32),
                in_flight=np.zeros(0, np.int64),
            )
            for stimulus, number in runs
        ]

    def state(self, name: str) -> NDArray[Any]:
        return np.stack([getattr(trial, name) for trial in self._trials])

    def advance(self, steps: range) -> list[Events]:
        """Threads take whole trials first, and share a trial only where there are too few."""
        trials, workers = self._trials, min(self._threads, len(self._trials))
        advance: Callable[..., Events] = plain.advance
        if self._fused:
            advance = functools.partial(cpu.advance, threads=self._threads // workers)
        found = []
        with ThreadPoolExecutor(workers) as pool:
            for part in stretches(steps, _STEPS_AT_ONCE):
                one = functools.partial(advance, self._setup, start=part.start, stop=part.stop)
                found.append(list(pool.map(one, trials) if workers > 1 else map(one, trials)))
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]
