"""Run trials of one or many experiments."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from spikefuse.arguments import require_integer
from spikefuse.connectome import cpu, plain
from spikefuse.connectome.experiment import Experiment, Stimulus, stimuli
from spikefuse.connectome.model import MAX_STEPS, Model, real_type
from spikefuse.connectome.spikes import Spikes
from spikefuse.connectome.trial import Events, Setup, Trial
from spikefuse.connectome.wiring import Connectome
from spikefuse.errors import InputError
from spikefuse.io import Network

MAX_TRIALS = 1_000_000  # of all experiments together
_STEPS_AT_ONCE = 5_000  # Ctrl-C is seen between calls of the kernel


class Simulation:
    """Trials from rest, which each `run` continues.

    The spikes depend on the seed, the trial's number and the precision. They do not depend on
    `fused`, on `threads`, on the other experiments, or on how the time is cut into runs.
    """

    def __init__(
        self,
        network: Network | Connectome,
        experiments: Experiment | Sequence[Experiment],
        *,
        trials: int = 1,
        model: Model | None = None,
        seed: int = 0,
        precision: str = "float32",
        threads: int | None = None,
        fused: bool = True,
    ) -> None:
        model = model or Model()
        connectome = network if isinstance(network, Connectome) else Connectome(network)
        listed = [experiments] if isinstance(experiments, Experiment) else list(experiments)
        seed = require_integer("seed", seed, 0, 2**64 - 1)
        self._setup = Setup(connectome, model, model.coefficients(precision), seed)
        self._names = tuple(experiment.name for experiment in listed)
        self._stimuli = stimuli(listed, connectome, model)
        self._trial_count = require_integer("trials", trials, 1, MAX_TRIALS // len(listed))
        self._precision, self._fused = precision, fused
        if threads is None:
            threads = cpu.default_threads(precision) if fused else 1
        self._threads = require_integer("threads", threads, 1, 1024)
        self._trials: list[Trial] = []
        self._step = 0
        self._interrupted = False

    @property
    def v(self) -> NDArray[Any]:
        """A copy of the membrane potentials in volts, as [experiment, trial, neuron]."""
        return self._stacked([trial.v for trial in self._kept_trials()])

    @property
    def g(self) -> NDArray[Any]:
        """A copy of the synaptic inputs in volts, as [experiment, trial, neuron]."""
        return self._stacked([trial.g for trial in self._kept_trials()])

    def run(self, duration_s: float) -> Spikes:
        steps = self._next_steps(duration_s)
        trials = self._kept_trials()
        self._interrupted = True
        events = self._advance(trials, steps)
        self._step, self._interrupted = steps.stop, False
        return self._spikes(events, steps)

    def _run_and_forget(self, duration_s: float) -> Spikes:
        """Holds the state of a few trials at a time."""
        steps, runs, at_once = self._next_steps(duration_s), self._runs(), 16 * self._threads
        events = []
        for first in range(0, len(runs), at_once):
            events += self._advance(self._at_rest(runs[first : first + at_once]), steps)
        return self._spikes(events, steps)

    def _next_steps(self, duration_s: float) -> range:
        stop = self._step + self._setup.model.steps(duration_s)
        if stop > MAX_STEPS:
            raise InputError(f"a simulation may have {MAX_STEPS:,} steps in all")
        return range(self._step, stop)

    def _runs(self) -> list[tuple[Stimulus, int]]:
        return [(x, number) for x in self._stimuli for number in range(self._trial_count)]

    def _kept_trials(self) -> list[Trial]:
        if self._interrupted:
            raise InputError("a run was interrupted, which left the trials at different steps")
        self._trials = self._trials or self._at_rest(self._runs())
        return self._trials

    def _at_rest(self, runs: Sequence[tuple[Stimulus, int]]) -> list[Trial]:
        neurons, real = self._setup.connectome.neurons, real_type(self._precision)
        needed = len(runs) * neurons * (2 * np.dtype(real).itemsize + 4)
        if needed > (memory := psutil.virtual_memory().total):
            raise InputError(
                f"the state of {len(runs):,} trials needs {needed / 2**30:,.0f} GiB; "
                f"this host has {memory / 2**30:.0f}"
            )
        return [
            Trial(
                stimulus,
                number,
                v=np.full(neurons, self._setup.coefficients.rest, real),
                g=np.zeros(neurons, real),
                wake=np.zeros(neurons, np.int32),
                in_flight=np.zeros(0, np.int64),
            )
            for stimulus, number in runs
        ]

    def _advance(self, trials: Sequence[Trial], steps: range) -> list[Events]:
        """Threads take whole trials first, and share a trial only where there are too few."""
        workers = min(self._threads, len(trials))
        advance: Callable[..., Events] = plain.advance
        if self._fused:
            advance = functools.partial(cpu.advance, threads=self._threads // workers)
        stretches = []
        with ThreadPoolExecutor(workers) as pool:
            for start in steps[::_STEPS_AT_ONCE]:
                stop = min(start + _STEPS_AT_ONCE, steps.stop)
                one = functools.partial(advance, self._setup, start=start, stop=stop)
                stretches.append(list(pool.map(one, trials) if workers > 1 else map(one, trials)))
        return [np.concatenate(parts) for parts in zip(*stretches, strict=True)]

    def _spikes(self, events: Sequence[Events], steps: range) -> Spikes:
        runs = np.divmod(np.arange(len(events), dtype=np.int32), self._trial_count)
        experiment, trial = (np.repeat(x, [len(part) for part in events]) for x in runs)
        joined = np.concatenate(events)
        return Spikes(
            experiment,
            trial,
            step=(joined >> 32).astype(np.int32),
            neuron=joined.astype(np.int32),
            names=self._names,
            trials=self._trial_count,
            steps=steps,
            ids=self._setup.connectome.ids,
            dt_s=self._setup.model.dt_s,
        )

    def _stacked(self, states: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.stack(states).reshape(len(self._names), self._trial_count, -1)


def simulate(
    network: Network | Connectome,
    experiments: Experiment | Sequence[Experiment],
    duration_s: float = 1,
    **options: Any,
) -> Spikes:
    """One run from rest, with the options of Simulation. Memory does not limit the trials."""
    return Simulation(network, experiments, **options)._run_and_forget(duration_s)
