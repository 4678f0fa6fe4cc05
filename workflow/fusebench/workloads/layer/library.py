"""The library's layer, called as a user would call it."""

import functools

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call, compiled
from fusebench.workloads.layer.parameters import SLOPE, Parameters
from fusebench.workloads.layer.training import Neurons, stepped, training
from spikefuse.runtime import Source
from spikefuse.spiking import LifLayer


def prepare_fused(inputs: Arrays, compile: bool = False) -> Call:
    run = compiled(_run) if compile else _run

    def neurons(device: torch.device) -> Neurons:
        layer = _layer().to(device)
        return Neurons(functools.partial(run, layer), layer.decay_logit)

    return training(inputs, neurons)


def kernels(parameters: Parameters, device: str) -> list[Source]:
    return _layer().kernel_sources(device, parameters.batch * parameters.hidden)


def _layer() -> LifLayer:
    return LifLayer(
        0.5, learn_decay=True, detach_reset=True, surrogate="arctan", slope=SLOPE, fused=True
    )


def _run(layer: LifLayer, currents: Tensor, recurrent: Tensor | None) -> Tensor:
    return layer(currents) if recurrent is None else stepped(layer.step, currents, recurrent)
