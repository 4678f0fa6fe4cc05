"""The library's model, called as a user would call it."""

from torch import nn

from fusebench.workload import Arrays
from fusebench.workloads.training.fields import INPUTS, TRAINED
from fusebench.workloads.training.parameters import RECEPTORS, Parameters
from fusebench.workloads.training.step import Step, network_of, timed_step
from spikefuse import glif
from spikefuse.runtime import Source


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return glif.kernel_sources(device, parameters.dtype, RECEPTORS)


def prepare_fused(inputs: Arrays, parameters: Parameters) -> Step:
    counts = {name: inputs[name] for name in INPUTS}
    model = glif.Model(network_of(inputs), fused=True).to(counts["lgn"].device)
    recurrent, background = (nn.Parameter(inputs[name]) for name in TRAINED)
    model.recurrent_weights, model.input_weights["background"] = recurrent, background
    return timed_step(
        [recurrent, background],
        lambda forced: model(counts, record=(), forced=forced),
        model.constrain_signs,
        parameters,
        model.network.cells.count,
    )
