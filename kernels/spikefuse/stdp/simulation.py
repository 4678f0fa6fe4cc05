"""Run a network."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_instance, require_seed
from spikefuse.runtime import Source
from spikefuse.stdp.device import Device
from spikefuse.stdp.fused import FusedStepper, kernel_sources
from spikefuse.stdp.inputs import Trains
from spikefuse.stdp.model import Model
from spikefuse.stdp.network import Network
from spikefuse.stdp.plain import PlainStepper
from spikefuse.stepping.clock import MILLI, next_steps
from spikefuse.stepping.events import steps_and_neurons
from spikefuse.stepping.memory import require_memory
from spikefuse.stepping.running import Running, SpikeTrains


class Simulation(Running[Network, Model]):
    _network, _model, _plain = Network, Model, PlainStepper

    def _sources(self, where: str) -> list[Source]:
        return kernel_sources(where, self._setup[2])

    def _fused(self, where: str, seed: int) -> FusedStepper:
        return FusedStepper(*self._setup, seed, Device(self._sources(where)[0], self._threads))

    @property
    def g(self) -> NDArray[Any]:
        """A read-only copy of the neurons' conductances, relative to the leak's."""
        return self._state("g")

    @property
    def weights(self) -> NDArray[Any]:
        """A read-only copy, in the order of the network's `edges()`."""
        return self._state("weights")


def input_spikes(
    network: Network, duration_s: float, model: Model | None = None, *, seed: int = 0
) -> SpikeTrains:
    """What the inputs send from the start of a Simulation with that model and seed."""
    model = Model() if model is None else model
    require_instance("network", network, Network)
    require_instance("model", model, Model)
    steps = next_steps(0, duration_s, network.dt_ms)
    chance, count = model.input_chance(network.dt_ms), network.inputs
    require_memory(f"the spikes of {count:,} inputs", count * (120 + 24 * chance * len(steps)))
    inputs, delays = np.arange(count, dtype=np.int32), np.zeros(count, np.uint8)
    events = Trains(inputs, delays, chance, require_seed(seed)).before(steps.stop)
    return SpikeTrains(*steps_and_neurons(events), count, steps, network.dt_ms * MILLI)
