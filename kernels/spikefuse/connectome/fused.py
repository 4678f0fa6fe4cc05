"""The model as a circuit of the engine. plain.py is its reference."""

import numpy as np

from spikefuse.choices import is_gpu
from spikefuse.connectome.model import Model
from spikefuse.connectome.wiring import Connectome
from spikefuse.engine import Population
from spikefuse.engine.circuits import Circuit, Wiring, kept_circuit
from spikefuse.engine.steering import Steered
from spikefuse.engine.subsets import Launcher
from spikefuse.runtime import Source
from spikefuse.stepping.precision import real_type

STEERED, WATCHED = "c0", "v"  # a constant current moves the first


def neurons(size: int, model: Model, precision: str, steered: bool = False) -> Population:
    k = model.coefficients(precision)
    return Population(
        size,
        state={"v": k.rest, "g": 0},
        parameters=k._asdict() | ({STEERED: np.full(size, k.c0)} if steered else {}),
        update="if (!refractory) v = c0 + (cg * g + cv * v), g *= gd;",
        threshold="v > threshold",
        inputs=["arrived", "kicked"],
        receive="if (arrived && !refractory) g += arrived * synapse; if (kicked) v += kick;",
        reset="v = reset; g = 0;",
        refractory_ms=model.refractory_ms,
        name="connectome",
    )


def circuit_of(
    connectome: Connectome, model: Model, precision: str, steered: bool = False
) -> Circuit:
    def make() -> Circuit:
        cells = neurons(connectome.neurons, connectome.in_units(model), precision, steered)
        return _circuit(cells, *connectome.wiring(model), model, precision)

    return kept_circuit(connectome, (model, precision, steered), make)


def kernel_sources(
    device: str, precision: str = "float32", model: Model | None = None
) -> list[Source]:
    """A GPU's kernels follow from the model's delay."""
    model, on_gpu = model or Model(), is_gpu(device)
    setup = Wiring.none(weighted=True), model.delay_steps, model, precision
    usual, steered = (_circuit(neurons(1, model, precision, x), *setup) for x in (False, True))
    return [
        *usual.sources(on_gpu),
        Launcher.source_for(usual.shape, on_gpu),
        Steered.source_for(steered, STEERED, WATCHED, on_gpu),
    ]


def _circuit(
    cells: Population, wiring: Wiring, delay: int, model: Model, precision: str
) -> Circuit:
    real = real_type(precision)
    return Circuit(cells, wiring, dt_ms=model.dt_ms, real=real, delay=delay, kicks="kicked")
