"""The library's model, called as a user would call it."""

import torch
from torch import nn

from fusebench.api.workload import Arrays
from fusebench.workloads.training.fields import INPUTS, TRAINED
from fusebench.workloads.training.parameters import RECEPTORS, Parameters
from fusebench.workloads.training.step import Step, timed_step, wired_network
from spikefuse import glif
from spikefuse.runtime import Source


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return glif.kernel_sources(device, getattr(torch, parameters.dtype), RECEPTORS)


def prepare_fused(inputs: Arrays, parameters: Parameters, recompute: bool = False) -> Step:
    counts = {name: inputs[name] for name in INPUTS}
    model = glif.Model(wired_network(inputs), fused=True, recompute=recompute)
    model.to(counts["lgn"].device)
    recurrent, background = (nn.Parameter(inputs[name]) for name in TRAINED)
    model.recurrent_weights, model.input_weights["background"] = recurrent, background
    return timed_step(
        [recurrent, background],
        lambda forced: model(counts, record=(), forced=forced),
        model.constrain_signs,
        parameters,
        model.network.cells.count,
    )
