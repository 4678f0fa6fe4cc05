"""The library's simulator, called as a user would call it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.connectome import loop
from fusebench.workloads.connectome.model import model_of, wiring
from fusebench.workloads.connectome.parameters import DT_S, Parameters
from spikefuse.connectome import Experiment, Simulation, Spikes, kernel_sources, simulate
from spikefuse.runtime import Source


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return kernel_sources(device, parameters.precision)


def prepare_fused(inputs: Arrays, parameters: Parameters, device: str) -> Callable[..., Any]:
    if parameters.call == "closed-loop":
        return loop.prepare(inputs, parameters, device)
    if parameters.is_screen:
        from fusebench.workloads.connectome import screens  # the other calls need no pandas

        return screens.prepare(inputs, parameters, device)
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
        if parameters.call == "simulate":
            return _events(simulate(connectome, experiment, duration_s, fused=True, **options))
        simulation = Simulation(connectome, experiment, fused=True, **options)
        return {**_events(simulation.run(duration_s)), "v": simulation.v[0], "g": simulation.g[0]}

    return run


def _events(spikes: Spikes) -> Arrays:
    return {"spikes": np.stack([spikes.trial, spikes.step, spikes.neuron], axis=1)}
