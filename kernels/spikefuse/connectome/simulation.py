"""Run trials of one or many experiments."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_instance, require_integer, require_seed
from spikefuse.choices import Fused, choose, is_gpu
from spikefuse.connectome import cpu, cuda
from spikefuse.connectome.experiment import Experiment, stimuli
from spikefuse.connectome.host import HostTrials
from spikefuse.connectome.model import Model
from spikefuse.connectome.spikes import Origin, Spikes
from spikefuse.connectome.trial import Run, Setup, Trials
from spikefuse.connectome.wiring import Connectome
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.runtime import Source
from spikefuse.stepping.clock import next_steps
from spikefuse.stepping.events import Events, joined, steps_and_neurons
from spikefuse.stepping.memory import read_only
from spikefuse.stepping.precision import real_type

MAX_TRIALS = 1_000_000  # of all experiments together
_default_model = functools.lru_cache(Model.for_file)
_coefficients = functools.lru_cache(Model.coefficients)


class Simulation:
    """Trials from rest, which each `run` continues.

    The spikes depend on the seed, the trial's number and the precision. They do not depend on
    `device`, `fused` or `threads`, on the other experiments, or on how the time is cut into runs.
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
        device: str = "auto",
        threads: int | None = None,
        fused: Fused = "auto",
    ) -> None:
        connectome = network if isinstance(network, Connectome) else Connectome(network)
        model = _default_model(connectome.delay_ms) if model is None else model
        require_instance("model", model, Model)
        if connectome.delay_ms not in (None, model.delay_ms):
            raise InputError(
                f"the file's delay is {connectome.delay_ms:g} ms, but `delay_ms` is "
                f"{model.delay_ms:g}; make them equal, or add `--delay none` to ignore the file's"
            )
        listed = list(experiments) if isinstance(experiments, Iterable) else [experiments]
        for experiment in listed:
            require_instance("experiments", experiment, Experiment)
        seed = require_seed(seed)
        real_type(precision)  # the cache would refuse a list less clearly
        self._setup = Setup(connectome, model, _coefficients(model, precision), precision, seed)
        self._names = tuple(experiment.name for experiment in listed)
        self._origin = Origin(tuple(listed), model, seed, precision, connectome.sha256)
        self._stimuli = stimuli(listed, connectome, model)
        self._trial_count = require_integer("trials", trials, 1, MAX_TRIALS // len(listed))
        where = choose(lambda x: kernel_sources(x, precision), device, fused)
        self._on_gpu, self._fused = where == "cuda", where != "plain"
        if threads is None:
            threads = cpu.default_threads(precision) if where == "cpu" else 1
        self._threads = require_integer("threads", threads, 1, 1024)
        self._trials: Trials | None = None
        self._step = 0
        self._interrupted = False

    @property
    def v(self) -> NDArray[Any]:
        """A read-only copy of the membrane potentials in volts, as [experiment, trial, neuron]."""
        return self._state("v")

    @property
    def g(self) -> NDArray[Any]:
        """A read-only copy of the synaptic inputs in volts, as [experiment, trial, neuron]."""
        return self._state("g")

    def run(self, duration_s: float) -> Spikes:
        steps = next_steps(self._step, duration_s, self._setup.model.dt_ms)
        trials = self._kept_trials()
        self._interrupted = True
        events = trials.advance(steps)
        self._step, self._interrupted = steps.stop, False
        return self._spikes(events, steps)

    def _run_and_forget(self, duration_s: float) -> Spikes:
        """Holds the state of a few trials at a time."""
        steps, runs = next_steps(self._step, duration_s, self._setup.model.dt_ms), self._runs()
        at_once = cuda.trials_at_once(self._setup) if self._on_gpu else 16 * self._threads
        events = []
        for first in range(0, len(runs), at_once):
            events += self._at_rest(runs[first : first + at_once]).advance(steps)
        return self._spikes(events, steps)

    def _runs(self) -> list[Run]:
        return [(x, number) for x in self._stimuli for number in range(self._trial_count)]

    def _kept_trials(self) -> Trials:
        if self._interrupted:
            raise InputError("a run was interrupted, which left the trials at different steps")
        self._trials = self._trials or self._at_rest(self._runs())
        return self._trials

    def _at_rest(self, runs: Sequence[Run]) -> Trials:
        if self._on_gpu:
            return cuda.GpuTrials(self._setup, runs)
        return HostTrials(self._setup, runs, self._threads, self._fused)

    def _spikes(self, events: Sequence[Events], steps: range) -> Spikes:
        runs = np.divmod(np.arange(len(events), dtype=np.int32), self._trial_count)
        experiment, trial = (np.repeat(x, [len(part) for part in events]) for x in runs)
        return Spikes(
            experiment,
            trial,
            *steps_and_neurons(joined(events)),
            names=self._names,
            trials=self._trial_count,
            steps=steps,
            ids=self._setup.connectome.ids,
            dt_s=self._setup.model.dt_s,
            origin=self._origin,
        )

    def _state(self, name: str) -> NDArray[Any]:
        values = read_only(self._kept_trials().state(name))
        return values.reshape(len(self._names), self._trial_count, -1)


def simulate(
    network: Network | Connectome,
    experiments: Experiment | Sequence[Experiment],
    duration_s: float = 1,
    **options: Any,
) -> Spikes:
    """One run from rest, with the options of Simulation. Memory does not limit the trials."""
    return Simulation(network, experiments, **options)._run_and_forget(duration_s)


def kernel_sources(device: str, precision: str = "float32") -> list[Source]:
    return cuda.kernel_sources(precision) if is_gpu(device) else [cpu.kernel_source(precision)]
