"""The baselines: each of the stock methods as an autograd operation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.gpu_memory import require_gpu_memory
from fusebench.workloads.common.stock_currents import (
    Edges,
    Gather,
    Sparse,
    SpikeGradient,
    over_pairs,
    over_receptors,
    rounded,
)
from fusebench.workloads.currents.calls import Call, Operands, timed_call
from fusebench.workloads.currents.memory import StockArm, stock_peaks
from fusebench.workloads.currents.parameters import Parameters


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spikes: Tensor, weights: Tensor, method: Gather | Sparse) -> Tensor:
        currents, saved = method.forward(spikes)
        ctx.method = method
        ctx.save_for_backward(*saved)
        return currents.to(spikes.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return *ctx.method.backward(upstream.float(), ctx.saved_tensors), None


def prepare_gather(inputs: Arrays, parameters: Parameters) -> Call:
    return _prepare_event_driven(inputs, _operands("gather", inputs, parameters), over_pairs)


def prepare_per_receptor(inputs: Arrays, parameters: Parameters) -> Call:
    return _prepare_event_driven(
        inputs, _operands("per_receptor", inputs, parameters), over_receptors
    )


def prepare_sparse(inputs: Arrays, parameters: Parameters) -> Call:
    operands = _operands("sparse", inputs, parameters)
    wanted = (operands.spikes.requires_grad, operands.weights.requires_grad)
    return _call(operands, Sparse(_edges(inputs, operands), *wanted))


def _operands(arm: StockArm, inputs: Arrays, parameters: Parameters) -> Operands:
    operands = Operands(inputs, parameters)
    peaks = stock_peaks(arm, parameters, operands.neurons, len(operands.weights))
    require_gpu_memory(max(peaks), operands.spikes.device)
    return operands


def _prepare_event_driven(
    inputs: Arrays, operands: Operands, dense: Callable[[Edges], SpikeGradient]
) -> Call:
    edges = _edges(inputs, operands)
    spike_gradient = dense(edges) if operands.spikes.requires_grad else None
    return _call(operands, Gather(edges, spike_gradient, operands.weights.requires_grad))


def _edges(inputs: Arrays, operands: Operands) -> Edges:
    shape = (operands.neurons, operands.spikes.shape[1])
    edges = Edges(inputs["targets"], inputs["columns"], inputs["types"], operands.basis, shape)
    edges.weights.copy_(rounded(operands.weights, edges.ids, operands.spikes.dtype))
    return edges


def _call(operands: Operands, method: Gather | Sparse) -> Call:
    if operands.weights.requires_grad:
        return timed_call(
            operands, lambda: _Operation.apply(operands.spikes, operands.weights, method)
        )
    return timed_call(
        operands, lambda: method.forward(operands.spikes)[0].to(operands.spikes.dtype)
    )
