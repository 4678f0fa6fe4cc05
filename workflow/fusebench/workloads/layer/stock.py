"""The neurons in stock torch."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call, compiled
from fusebench.workloads.layer.parameters import SLOPE
from fusebench.workloads.layer.training import Neurons, stepped, training


def prepare_eager(inputs: Arrays) -> Call:
    return training(inputs, functools.partial(_neurons, _run))


def prepare_compiled(inputs: Arrays) -> Call:
    return training(inputs, functools.partial(_neurons, compiled(_run)))


def _neurons(run: Callable[..., Tensor], device: torch.device) -> Neurons:
    logit = torch.zeros((), device=device, requires_grad=True)
    return Neurons(functools.partial(run, logit), logit)


def _run(logit: Tensor, currents: Tensor, recurrent: Tensor | None) -> Tensor:
    decay = logit.sigmoid()

    def step(current: Tensor, voltage: Tensor) -> tuple[Tensor, Tensor]:
        charged = torch.addcmul(current, decay, voltage)
        spikes = _Spike.apply(charged)
        return spikes, charged * (1 - spikes.detach())

    return stepped(step, currents, recurrent)


class _Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, charged: Tensor) -> Tensor:
        ctx.save_for_backward(charged)
        return (charged >= 1).float()

    @staticmethod
    def backward(ctx: Any, by_spikes: Tensor) -> Tensor:
        excess: Tensor = ctx.saved_tensors[0] - 1
        return by_spikes / excess.square_().mul_(math.pi**2 / 2 * SLOPE).add_(2 / SLOPE)
