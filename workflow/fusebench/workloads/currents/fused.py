"""The library's operation, called as a user would call it."""

from fusebench.workload import Arrays, Call
from fusebench.workloads.currents.calls import Inputs, timed_call
from fusebench.workloads.currents.parameters import Parameters
from spikefuse import currents
from spikefuse.runtime import Source


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return currents.kernel_sources(device, parameters.dtype, parameters.receptors)


def prepare_fused(fixture: Arrays, parameters: Parameters, device: str) -> Call:
    inputs = Inputs(fixture, parameters, device)
    connectivity = currents.Connectivity(
        fixture["targets"],
        fixture["columns"],
        fixture["types"],
        neuron_count=inputs.neurons,
        column_count=inputs.spikes.shape[1],
        type_count=len(inputs.basis),
        device=device,
    )
    shadow = currents.Shadow(inputs.weights, connectivity)
    recurrent = parameters.form == "recurrent"
    operation = currents.recurrent_currents if recurrent else currents.input_currents
    return timed_call(
        inputs, lambda: operation(inputs.spikes, shadow, inputs.basis, connectivity, fused=True)
    )
