"""A network and a model on one device, and the choice among the ways to run their trials."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.arguments import require_seed, require_threads
from spikefuse.choices import Fused, choose
from spikefuse.connectome.experiment import Stimulus
from spikefuse.connectome.fused import circuit_of
from spikefuse.connectome.model import Model
from spikefuse.connectome.plain import PlainTrials
from spikefuse.connectome.silence import linear
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.circuits import Deliverer, Trials
from spikefuse.engine.subsets import Conditions, Counts, Launcher, Outcome, search
from spikefuse.engine.subsets.sets import keys_of
from spikefuse.engine.threads import default_threads
from spikefuse.io import Network
from spikefuse.stepping.events import LOW_HALF, Events
from spikefuse.stepping.precision import real_type

_STATE_BYTES_AT_ONCE = 256 << 20
_COUNTED_WORK = 5e10  # neurons times steps of the trials whose spikes are held only to count them
_LEAST_GPU_CELLS = 500_000  # fewer go through the whole network in the time of one search
# Up to this share of the neurons, or this number, a set is the quicker way.
_SHARE, _LEAST_MEMBERS = {"cuda": 1 / 6, "cpu": 1 / 20}, 256
_default_model = functools.lru_cache(Model.for_file)


def connectome_and_model(
    network: Network | Connectome, model: Model | None
) -> tuple[Connectome, Model]:
    connectome = network if isinstance(network, Connectome) else Connectome(network)
    model = _default_model(connectome.delay_ms) if model is None else model
    connectome.require_suited(model)
    return connectome, model


class Runner:
    def __init__(
        self,
        connectome: Connectome,
        model: Model,
        seed: int,
        precision: str,
        threads: int | None,
    ) -> None:
        real_type(precision)  # the cache would refuse a list less clearly
        self.connectome, self.model, self.precision = connectome, model, precision
        self.seed, self._threads = require_seed(seed), require_threads(threads)
        self._circuit = circuit_of(connectome, model, precision)
        self._linear = linear(connectome.in_units(model), precision)
        self.where = "plain"

    def place(self, device: str, fused: Fused, runs: int, from_rest: bool) -> None:
        """Only the kernel that so many runs begin with is tried."""

        def sources(where: str) -> list[runtime.Source]:
            if from_rest and self._searches(where, runs):
                return [Launcher.source_for(self._circuit.shape, where == "cuda")]
            return [self._deliverer(where, runs).source]

        self.where = choose(sources, device, fused)

    @property
    def device(self) -> str:
        return "cuda" if self.where == "cuda" else "cpu"

    def at_rest(self, runs: Sequence[tuple[Stimulus, int]]) -> Trials | PlainTrials:
        """Trials of the whole network."""
        if self.where == "plain":
            setup = self.connectome, self.model, self.precision
            return PlainTrials(*setup, runs, self.seed, self._threads)
        return Trials(self._circuit, self._deliverer(self.where, len(runs)), runs, self.seed)

    def from_rest(
        self,
        conditions: Conditions,
        trials: int,
        steps: int,
        counts: bool,
        records: bool,
        guess: Any = (),
    ) -> Outcome:
        """Trials with their counts, their events or both. `left` took the whole network."""
        runs, neurons = conditions.count * trials, self.connectome.neurons
        if self._linear and self._searches(self.where, runs):
            gpu = _gpu(self.where)
            # A trial of the whole network can use all threads, and that of a set only one.
            spare = 1 if gpu else max((self._threads or default_threads()) // runs, 1)
            most = max(int(neurons * _SHARE[self.where] / spare), _LEAST_MEMBERS)
            launcher = Launcher(self._circuit, self._linear, gpu, self._threads, self.seed)
            guess = guess if len(guess) <= most // 2 else ()
            found = search(launcher, conditions, trials, steps, most, guess, records)
        else:
            found = Outcome(left=list(range(runs)))
        at_once = max(_STATE_BYTES_AT_ONCE // (neurons * self._circuit.code.state_bytes), 1)
        if not records:
            at_once = min(at_once, max(int(_COUNTED_WORK / neurons / steps), 1))
        stimulus = functools.lru_cache(1)(lambda number: Stimulus(**vars(conditions[number])))
        left = sorted(found.left)
        for some in (left[first : first + at_once] for first in range(0, len(left), at_once)):
            whole = self.at_rest([(stimulus(run // trials), run % trials) for run in some])
            events, lengths = whole.advance(range(steps))
            each = list(zip(some, np.split(events, lengths.cumsum()[:-1]), strict=True))
            found.events |= each if records else ()
            if counts:
                found.counts.append(Counts.summed([_counts(run // trials, x) for run, x in each]))
        return found

    def _searches(self, where: str, runs: int) -> bool:
        is_few = where == "cuda" and runs * self.connectome.neurons < _LEAST_GPU_CELLS
        return bool(self._linear) and where != "plain" and not is_few

    def _deliverer(self, where: str, runs: int) -> Deliverer:
        return self._circuit.deliverer(_gpu(where), runs, threads=self._threads)


def _gpu(where: str) -> runtime.Gpu | None:
    return runtime.find_gpu(0) if where == "cuda" else None


def _counts(condition: int, events: Events) -> Counts:
    """Of one trial."""
    counts: NDArray[np.int64] = np.bincount(events & LOW_HALF)
    fired = np.flatnonzero(counts)
    return Counts(keys_of(condition, fired), counts[fired], counts[fired].astype(float) ** 2)
