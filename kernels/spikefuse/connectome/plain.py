"""One step at a time in NumPy: the reference for the fused kernel."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome.experiment import Stimulus
from spikefuse.connectome.model import Model
from spikefuse.connectome.wiring import Connectome
from spikefuse.stepping.clock import stretches
from spikefuse.stepping.events import LOW_HALF, Events, since
from spikefuse.stepping.memory import require_memory
from spikefuse.stepping.rows import members

_DRAWN_AT_ONCE, _STEPS_AT_ONCE = 64, 5_000


class _Delays(NamedTuple):
    steps: NDArray[np.int32]  # of each connection
    shortest: int
    longest: int


class PlainTrials:
    """As the engine's `Trials`. Threads take whole trials."""

    def __init__(
        self,
        connectome: Connectome,
        model: Model,
        precision: str,
        runs: Sequence[tuple[Stimulus, int]],
        seed: int,
        threads: int,
    ) -> None:
        needed = len(runs) * connectome.neurons * (2 * np.dtype(precision).itemsize + 4)
        require_memory(f"the state of {len(runs):,} trial(s)", needed)
        steps = connectome.delay_steps(model)
        some = steps if connectome.delays_ms is not None and len(steps) else [model.delay_steps]
        delays = _Delays(steps, int(np.min(some)), int(np.max(some)))
        self._trials = [_Trial(connectome, model, precision, delays, *run, seed) for run in runs]
        self._threads = max(threads, 1)

    def get(self, name: str) -> NDArray[Any]:
        return np.stack([getattr(trial, name) for trial in self._trials])

    def stimulate(self, stimulus: Stimulus) -> None:
        """From now on, in every trial."""
        for trial in self._trials:
            trial.stimulus = stimulus

    def advance(self, steps: range) -> tuple[Events, NDArray[np.int64]]:
        with ThreadPoolExecutor(self._threads) as pool:
            each = pool.map if self._threads > 1 else map
            parts = [
                list(each(_Trial.advance, self._trials, [part] * len(self._trials)))
                for part in stretches(steps, _STEPS_AT_ONCE)
            ]
        found = [np.concatenate(own) for own in zip(*parts, strict=True)]
        return np.concatenate(found), np.array([len(x) for x in found])


class _Trial:
    def __init__(
        self,
        connectome: Connectome,
        model: Model,
        precision: str,
        delays: _Delays,
        stimulus: Stimulus,
        number: int,
        seed: int,
    ) -> None:
        self._connectome, self._model, self._delays = connectome, model, delays
        self._k = connectome.in_units(model).coefficients(precision)
        self.stimulus, self._noise = stimulus, (seed, number)
        self.v = np.full(connectome.neurons, self._k.rest)
        self.g = np.zeros_like(self.v)
        self._wake = np.zeros(len(self.v), np.int32)  # the first step after the refractory period
        self._in_flight: Events = np.zeros(0, np.int64)

    def advance(self, steps: range) -> Events:
        k, model, stimulus = self._k, self._model, self.stimulus
        v, g, wake = self.v, self.g, self._wake
        silenced = stimulus.mask(len(v), "silenced")
        # Whatever the refractory period, input on the step of a spike is lost.
        pause = np.where(stimulus.mask(len(v), "driven"), 1, max(1, model.refractory_steps))
        found, scratch = [], np.empty_like(v)
        for step in steps:
            if (step - steps.start) % _DRAWN_AT_ONCE == 0:
                drawn = iter(stimulus.kicks(*self._noise, step, step + _DRAWN_AT_ONCE))
                # As in the CPU's kernel: subnormals cannot move v, and some cores crawl on them.
                g[np.abs(g) < np.finfo(g.dtype).tiny] = 0

            resting = np.flatnonzero(wake > step)
            frozen = v[resting], g[resting]
            v *= k.cv
            v += np.multiply(k.cg, g, out=scratch)
            v += k.c0
            g *= k.gd
            v[resting], g[resting] = frozen

            fired = np.flatnonzero(v > k.threshold)
            fired = fired[wake[fired] <= step]
            wake[fired] = step + pause[fired]

            found.append(step << 32 | fired)
            self._in_flight = since(step - self._delays.longest, self._in_flight, found[-1])
            reached, counts = self._arrivals(step, silenced)
            awake = wake[reached] <= step
            g[reached[awake]] += counts[awake].astype(g.dtype) * k.synapse

            kicked = stimulus.driven[next(drawn)]
            v[kicked[wake[kicked] <= step]] += k.kick

            v[fired], g[fired] = k.reset, 0
        return np.concatenate(found)

    def _arrivals(
        self, step: int, silenced: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The neurons that spikes reach now, and the sum of the signed counts that each gets."""
        connectome, (delays, shortest, _) = self._connectome, self._delays
        ages, sources = step - (self._in_flight >> 32), self._in_flight & LOW_HALF
        may_arrive = (ages >= shortest) & ~silenced[sources]
        ages, sources = ages[may_arrive], sources[may_arrive]
        edges = members(connectome.starts, sources)
        degrees = connectome.starts[sources + 1] - connectome.starts[sources]
        edges = edges[delays[edges] == ages.repeat(degrees)]
        reached, places = np.unique(connectome.targets[edges], return_inverse=True)
        return reached, np.bincount(places, connectome.counts[edges]).astype(np.int64)
