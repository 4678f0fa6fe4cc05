"""Run trials of one or many experiments."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_instance, require_integer
from spikefuse.choices import Fused
from spikefuse.connectome.experiment import Experiment, stimuli
from spikefuse.connectome.model import Model
from spikefuse.connectome.plain import PlainTrials
from spikefuse.connectome.runner import Runner, connectome_and_model
from spikefuse.connectome.spikes import Origin, Spikes
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine.circuits import Trials
from spikefuse.engine.subsets import Conditions
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.stepping.clock import next_steps
from spikefuse.stepping.events import Events
from spikefuse.stepping.memory import read_only

MAX_TRIALS = 1_000_000  # of all experiments together


class _Experiments:
    _FROM_REST = False  # whether its trials run only once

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
        connectome, model = connectome_and_model(network, model)
        listed = list(experiments) if isinstance(experiments, Iterable) else [experiments]
        for experiment in listed:
            require_instance("experiments", experiment, Experiment)
        self._runner = Runner(connectome, model, seed, precision, threads)
        self._stimuli = stimuli(listed, connectome, model)
        self._trials = require_integer("trials", trials, 1, MAX_TRIALS // len(listed))
        self._origin = Origin.of(listed, self._runner)
        self._runner.place(device, fused, len(listed) * self._trials, self._FROM_REST)

    def _spikes(self, found: tuple[Events, NDArray[np.int64]], steps: range, whole: int) -> Spikes:
        names = tuple(x.name for x in self._origin.experiments)
        known = {"names": names, "trials": self._trials, "steps": steps, "origin": self._origin}
        return Spikes.of(found, self._runner, whole_trials=whole, **known)


class Simulation(_Experiments):
    """Trials of the whole network from rest, which each `run` continues.

    The spikes depend on the seed, the trial's number and the precision. They do not depend on
    `device`, `fused` or `threads`, on the other experiments, or on how the time is cut into runs.
    """

    _kept: Trials | PlainTrials | None = None
    _step, _interrupted = 0, False

    @property
    def v(self) -> NDArray[Any]:
        """A read-only copy of the membrane potentials in volts, as [experiment, trial, neuron]."""
        return self._state("v")

    @property
    def g(self) -> NDArray[Any]:
        """A read-only copy of the synaptic inputs in volts, as [experiment, trial, neuron]."""
        return self._state("g")

    def run(self, duration_s: float) -> Spikes:
        steps = next_steps(self._step, duration_s, self._runner.model.dt_ms)
        trials = self._kept_trials()
        self._interrupted = True
        found = trials.advance(steps)
        self._step, self._interrupted = steps.stop, False
        return self._spikes(found, steps, len(found[1]))

    def _kept_trials(self) -> Trials | PlainTrials:
        if self._interrupted:
            raise InputError("a run was interrupted, which left the trials at different steps")
        if self._kept is None:
            runs = [(x, number) for x in self._stimuli for number in range(self._trials)]
            self._kept = self._runner.at_rest(runs)
        return self._kept

    def _state(self, name: str) -> NDArray[Any]:
        values = read_only(self._kept_trials().get(name))
        return values.reshape(len(self._stimuli), self._trials, -1)


class _FromRest(_Experiments):
    _FROM_REST = True

    def run(self, duration_s: float) -> Spikes:
        steps = next_steps(0, duration_s, self._runner.model.dt_ms)
        conditions = Conditions.of(self._stimuli)
        found = self._runner.from_rest(conditions, self._trials, len(steps), False, True)
        return self._spikes(found.spikes(), steps, len(found.left))


def simulate(
    network: Network | Connectome,
    experiments: Experiment | Sequence[Experiment],
    duration_s: float = 1,
    **options: Any,
) -> Spikes:
    """One run from rest, with the options and the spikes of a Simulation.

    It steps only the neurons that may fire, and memory does not limit the trials.
    """
    return _FromRest(network, experiments, **options).run(duration_s)
