"""Run trials of one or many experiments."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.arguments import require_instance, require_integer, require_seed, require_threads
from spikefuse.choices import Fused, choose
from spikefuse.connectome.experiment import Experiment, Stimulus, stimuli
from spikefuse.connectome.fused import circuit_of
from spikefuse.connectome.model import Model
from spikefuse.connectome.plain import PlainTrials
from spikefuse.connectome.spikes import Origin, Spikes
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.circuits import Deliverer, Trials
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.stepping.clock import next_steps
from spikefuse.stepping.events import Events, joined, steps_and_neurons
from spikefuse.stepping.memory import read_only
from spikefuse.stepping.precision import real_type

MAX_TRIALS = 1_000_000  # of all experiments together
_STATE_BYTES_AT_ONCE = 256 << 20
_default_model = functools.lru_cache(Model.for_file)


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
        self._connectome, self._model = connectome, model
        self._precision, self._seed = precision, seed
        self._circuit = circuit_of(connectome, model, precision)
        self._names = tuple(experiment.name for experiment in listed)
        self._origin = Origin(tuple(listed), model, seed, precision, connectome.sha256)
        self._stimuli = stimuli(listed, connectome, model)
        self._trial_count = require_integer("trials", trials, 1, MAX_TRIALS // len(listed))
        self._threads = require_threads(threads)
        self._where = choose(lambda x: [self._deliverer(x).source], device, fused)
        self._trials: Trials | PlainTrials | None = None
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
        steps = next_steps(self._step, duration_s, self._model.dt_ms)
        trials = self._kept_trials()
        self._interrupted = True
        found = trials.advance(steps)
        self._step, self._interrupted = steps.stop, False
        return self._spikes(*found, steps)

    def _run_and_forget(self, duration_s: float) -> Spikes:
        """Holds the state of a few trials at a time."""
        steps, runs = next_steps(self._step, duration_s, self._model.dt_ms), self._runs()
        state_bytes = self._connectome.neurons * self._circuit.code.state_bytes
        at_once = max(_STATE_BYTES_AT_ONCE // state_bytes, 1)
        parts = (runs[first : first + at_once] for first in range(0, len(runs), at_once))
        events, counts = zip(*(self._at_rest(x).advance(steps) for x in parts), strict=True)
        return self._spikes(joined(events), joined(counts), steps)

    def _runs(self) -> list[tuple[Stimulus, int]]:
        return [(x, number) for x in self._stimuli for number in range(self._trial_count)]

    def _deliverer(self, where: str) -> Deliverer:
        gpu = runtime.find_gpu(0) if where == "cuda" else None
        trials = len(self._stimuli) * self._trial_count
        return self._circuit.deliverer(gpu, trials, threads=self._threads)

    def _kept_trials(self) -> Trials | PlainTrials:
        if self._interrupted:
            raise InputError("a run was interrupted, which left the trials at different steps")
        self._trials = self._trials or self._at_rest(self._runs())
        return self._trials

    def _at_rest(self, runs: Sequence[tuple[Stimulus, int]]) -> Trials | PlainTrials:
        if self._where == "plain":
            setup = self._connectome, self._model, self._precision
            return PlainTrials(*setup, runs, self._seed, self._threads)
        return Trials(self._circuit, self._deliverer(self._where), runs, self._seed)

    def _spikes(self, events: Events, counts: NDArray[np.int64], steps: range) -> Spikes:
        runs = np.divmod(np.arange(len(counts), dtype=np.int32), self._trial_count)
        experiment, trial = (x.repeat(counts) for x in runs)
        return Spikes(
            experiment,
            trial,
            *steps_and_neurons(events),
            names=self._names,
            trials=self._trial_count,
            steps=steps,
            ids=self._connectome.ids,
            dt_s=self._model.dt_s,
            origin=self._origin,
        )

    def _state(self, name: str) -> NDArray[Any]:
        values = read_only(self._kept_trials().get(name))
        return values.reshape(len(self._names), self._trial_count, -1)


def simulate(
    network: Network | Connectome,
    experiments: Experiment | Sequence[Experiment],
    duration_s: float = 1,
    **options: Any,
) -> Spikes:
    """One run from rest, with the options of Simulation. Memory does not limit the trials."""
    return Simulation(network, experiments, **options)._run_and_forget(duration_s)
