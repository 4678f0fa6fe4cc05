"""The library's simulator, called as a user would call it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.connectome.model import model_of
from fusebench.workloads.connectome.parameters import DT_S, Parameters
from spikefuse.connectome import Connectome, Experiment, Simulation, kernel_sources
from spikefuse.io import Network
from spikefuse.runtime import Source


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return kernel_sources(device, parameters.precision)


def prepare_fused(inputs: Arrays, parameters: Parameters, device: str) -> Callable[..., Arrays]:
    run = simulator(inputs, parameters)
    run(duration_s=DT_S, device=device)  # loads the kernel, and copies the wiring to a GPU

    def call(noise_seed: NDArray[np.int64]) -> Arrays:
        return run(seed=noise_seed[0], device=device)

    return call


def simulator(inputs: Arrays, parameters: Parameters) -> Callable[..., Arrays]:
    """Returns a function of the duration and of Simulation's other options."""
    connectome, model = wiring(inputs), model_of(inputs)
    experiment = Experiment(activate=inputs["driven"], rate_hz=parameters.rate_hz)

    def run(duration_s: float = parameters.duration_s, **options: Any) -> Arrays:
        options |= {"trials": parameters.trials, "precision": parameters.precision}
        options.setdefault("model", model)
        simulation = Simulation(connectome, experiment, fused=True, **options)
        spikes = simulation.run(duration_s)
        events = np.stack([spikes.trial, spikes.step, spikes.neuron], axis=1)
        return {"spikes": events, "v": simulation.v[0], "g": simulation.g[0]}

    return run


def wiring(inputs: Arrays) -> Connectome:
    edges = (inputs[name] for name in ("sources", "targets", "counts"))
    return Connectome(Network(inputs["neuron_count"], *edges))
