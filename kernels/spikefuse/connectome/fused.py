"""The model as a circuit of the engine. plain.py is its reference."""

from spikefuse.choices import is_gpu
from spikefuse.connectome.model import Model
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine import Population
from spikefuse.engine.circuits import Circuit, Wiring, kept_circuit
from spikefuse.runtime import Source
from spikefuse.stepping.precision import real_type


def neurons(size: int, model: Model, precision: str) -> Population:
    k = model.coefficients(precision)
    return Population(
        size,
        state={"v": k.rest, "g": 0},
        parameters=k._asdict(),
        update="if (!refractory) v = c0 + (cg * g + cv * v), g *= gd;",
        threshold="v > threshold",
        inputs=["arrived", "kicked"],
        receive="if (arrived && !refractory) g += arrived * synapse; if (kicked) v += kick;",
        reset="v = reset; g = 0;",
        refractory_ms=model.refractory_ms,
        name="connectome",
    )


def circuit_of(connectome: Connectome, model: Model, precision: str) -> Circuit:
    setup = connectome.neurons, connectome.wiring, model, precision
    return kept_circuit(connectome, (model, precision), lambda: _circuit(*setup))


def kernel_sources(
    device: str, precision: str = "float32", model: Model | None = None
) -> list[Source]:
    """A GPU's kernels follow from the model's delay."""
    circuit = _circuit(1, Wiring.none(weighted=True), model or Model(), precision)
    return circuit.sources(is_gpu(device))


def _circuit(size: int, wiring: Wiring, model: Model, precision: str) -> Circuit:
    return Circuit(
        neurons(size, model, precision),
        wiring,
        dt_ms=model.dt_ms,
        real=real_type(precision),
        delay=model.delay_steps,
        kicks="kicked",
    )
