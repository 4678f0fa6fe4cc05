"""A single network's way through time, and the spikes that it leaves."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_instance, require_seed, require_threads
from spikefuse.choices import Fused, choose
from spikefuse.errors import InputError
from spikefuse.runtime import Source
from spikefuse.stepping.clock import MILLI, next_steps
from spikefuse.stepping.events import Events, steps_and_neurons
from spikefuse.stepping.memory import read_only
from spikefuse.stepping.precision import real_type


@dataclass(frozen=True, eq=False)
class SpikeTrains:
    """The spikes of one run, ordered by step and neuron."""

    step: NDArray[np.int32]
    neuron: NDArray[np.int32]
    neurons: int
    steps: range
    dt_s: float

    def __len__(self) -> int:
        return len(self.step)

    @property
    def t(self) -> NDArray[np.float64]:
        """In seconds."""
        return self.step.astype(np.float64) * self.dt_s

    @property
    def rate_hz(self) -> float:
        """The mean over all neurons."""
        return len(self) / (self.neurons * len(self.steps) * self.dt_s)


class Stepper(Protocol):
    def advance(self, steps: range) -> Events:
        """Their spikes, in order."""

    def state(self, name: str) -> NDArray[Any]:
        """A copy."""


class Wired(Protocol):
    @property
    def neurons(self) -> int: ...

    @property
    def dt_ms(self) -> float: ...


Network = TypeVar("Network", bound=Wired)
Model = TypeVar("Model")


class Running(ABC, Generic[Network, Model]):
    """Spikes and states follow from the network, the model, the seed and the precision.

    They do not depend on `device`, `fused` or `threads`, or on how the time is cut into runs.
    """

    _network: type[Network]
    _model: type[Model]
    _plain: Callable[[Network, Model, str, int], Stepper]

    def __init__(
        self,
        network: Network,
        model: Model | None = None,
        *,
        seed: int = 0,
        precision: str = "float32",
        device: str = "auto",
        threads: int | None = None,
        fused: Fused = "auto",
    ) -> None:
        model = self._model() if model is None else model
        require_instance("network", network, self._network)
        require_instance("model", model, self._model)
        real_type(precision)
        self._setup, seed = (network, model, precision), require_seed(seed)
        self._threads = require_threads(threads)
        where = choose(self._sources, device, fused)
        plain = where == "plain"
        self._stepper = self._plain(*self._setup, seed) if plain else self._fused(where, seed)
        self._neurons, self._dt_ms = network.neurons, network.dt_ms
        self._step, self._interrupted = 0, False

    @abstractmethod
    def _sources(self, where: str) -> list[Source]: ...

    @abstractmethod
    def _fused(self, where: str, seed: int) -> Stepper: ...

    @property
    def v(self) -> NDArray[Any]:
        """A read-only copy of the membrane potentials, in volts."""
        return self._state("v")

    def run(self, duration_s: float) -> SpikeTrains:
        """Goes on from where the last run ended."""
        steps, stepper = next_steps(self._step, duration_s, self._dt_ms), self._whole_stepper()
        self._interrupted = True
        events = stepper.advance(steps)
        self._step, self._interrupted = steps.stop, False
        return SpikeTrains(*steps_and_neurons(events), self._neurons, steps, self._dt_ms * MILLI)

    def _state(self, name: str) -> NDArray[Any]:
        return read_only(self._whole_stepper().state(name))

    def _whole_stepper(self) -> Stepper:
        if self._interrupted:
            raise InputError(
                "a run was interrupted, so its spikes are lost; start a new Simulation"
            )
        return self._stepper
