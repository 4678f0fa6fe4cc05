"""The model as a circuit of the engine. plain.py is its reference."""

import weakref
from typing import Any, get_args

from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.brunel.model import Model
from spikefuse.brunel.network import Network
from spikefuse.choices import is_gpu
from spikefuse.engine import Population
from spikefuse.engine.circuits import Circuit, Condition, Deliverer, Trials, Wiring, kept_circuit
from spikefuse.stepping.delays import DelayKind, Delays
from spikefuse.stepping.events import Events
from spikefuse.stepping.precision import real_type

_DELAY_BITS, _DT_MS = 8, 0.1
_UNDISTURBED = Condition()
_wirings: "weakref.WeakKeyDictionary[Network, Wiring]" = weakref.WeakKeyDictionary()


def neurons(size: int, model: Model, dt_ms: float, precision: str) -> Population:
    k = model.coefficients(dt_ms, precision)
    return Population(
        size,
        state={"v": k.reset},
        parameters=k._asdict(),
        update="v = (keep * v + drive) + noise * normal();",
        threshold="v > threshold",
        inputs=["arrived"],
        receive="v += synapse * arrived;",
        reset="v = reset;",
        refractory_ms=model.refractory_ms,
        name="brunel",
    )


def kernel_sources(
    device: str, precision: str = "float32", delay_range: tuple[int, int] | None = None
) -> list[runtime.Source]:
    """For a network with that `delay_range`, or else for each kind of the default delay."""
    usual = (Delays.around(2, kind, _DT_MS).span for kind in get_args(DelayKind))
    population, real = neurons(1, Model(), _DT_MS, precision), real_type(precision)
    spans = [delay_range] if delay_range else usual
    circuits = (Circuit(population, Wiring.none(x), dt_ms=_DT_MS, real=real) for x in spans)
    return list(dict.fromkeys(x for circuit in circuits for x in circuit.sources(is_gpu(device))))


def circuit_of(network: Network, model: Model, precision: str) -> Circuit:
    def make() -> Circuit:
        given = network.starts, network.synapses, None, _DELAY_BITS, network.delay_range
        wiring = _wirings.setdefault(network, Wiring(*given))
        population = neurons(network.neurons, model, network.dt_ms, precision)
        return Circuit(population, wiring, dt_ms=network.dt_ms, real=real_type(precision))

    return kept_circuit(network, (model, precision), make)


class FusedStepper:
    def __init__(self, circuit: Circuit, deliverer: Deliverer, seed: int) -> None:
        self._trials = Trials(circuit, deliverer, [(_UNDISTURBED, 0)], seed)

    def advance(self, steps: range) -> Events:
        return self._trials.advance(steps)[0]

    def state(self, name: str) -> NDArray[Any]:
        return self._trials.get(name).ravel()
