"""The library's simulator, called as a user would call it."""

from collections.abc import Callable

from fusebench.api.workload import Arrays
from fusebench.workloads.microcircuit.parameters import WARM_UP_S, Parameters, model_of
from spikefuse.microcircuit import Activity, Simulation, Spikes, kernel_sources
from spikefuse.runtime import Source


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return kernel_sources(device, model=model_of(parameters))


def prepare(parameters: Parameters, device: str) -> Callable[[], Arrays]:
    options = parameters.model_dump(include={"seed", "record"})
    simulation = Simulation(model_of(parameters), device=device, **options)
    simulation.run(WARM_UP_S)
    return lambda: outputs_of(simulation.run(parameters.duration_s))


def outputs_of(activity: Activity) -> Arrays:
    if isinstance(activity, Spikes):
        return {"step": activity.step - activity.steps.start, "neuron": activity.neuron}
    return {"counts": activity.population_counts}
