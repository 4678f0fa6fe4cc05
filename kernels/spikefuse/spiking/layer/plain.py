"""The layer in stock torch: the reference, and what tracers and function transforms see."""

import math
from typing import Any

import torch
from torch import Tensor

from spikefuse.spiking.layer.rule import Rule


def run(
    currents: Tensor, voltage: Tensor | None, decay: Tensor, threshold: Tensor, rule: Rule
) -> tuple[Tensor, Tensor]:
    if not currents.shape[0]:
        rest = currents.new_zeros(currents.shape[1:], dtype=decay.dtype)
        return currents.clone(), rest if voltage is None else voltage.clone()
    trains = []
    for current in currents.unbind():
        spikes, voltage = _step(current, voltage, decay, threshold, rule)
        trains.append(spikes)
    assert voltage is not None
    return torch.stack(trains), voltage


def _step(
    current: Tensor, voltage: Tensor | None, decay: Tensor, threshold: Tensor, rule: Rule
) -> tuple[Tensor, Tensor]:
    # `torch.compile` refuses a function that has a derivative in forward mode.
    compiling = torch.compiler.is_compiling()
    spike, reset = (_Spike, _Reset) if compiling else (_SpikeWithTangent, _ResetWithTangent)

    def fire(charged: Tensor) -> tuple[Tensor, Tensor]:
        """The spikes, as the next layer and as the reset see them."""
        spikes = spike.apply(charged - threshold, rule.surrogate, rule.slope)
        return spikes, spikes.detach() if rule.detach_reset else spikes

    charged = decay * (0.0 if voltage is None else voltage) + current.to(decay.dtype)
    if rule.reset == "subtract_late" and voltage is not None:
        charged = charged - fire(voltage)[1] * threshold
    spikes, resets = fire(charged)
    if rule.reset == "value":
        voltage = reset.apply(charged, resets, rule.reset_voltage)
    else:
        voltage = charged - resets * threshold if rule.reset == "subtract" else charged
    return spikes.to(current.dtype), voltage


class _Spike(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(excess: Tensor, surrogate: str, slope: float) -> Tensor:
        return (excess >= 0).to(excess.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, str, float], output: Tensor) -> None:
        excess, ctx.surrogate, ctx.slope = inputs
        ctx.save_for_backward(excess)

    @staticmethod
    def backward(ctx: Any, by_spikes: Tensor) -> tuple[Tensor, None, None]:
        return by_spikes * _derivative(ctx.saved_tensors[0], ctx.surrogate, ctx.slope), None, None


class _SpikeWithTangent(_Spike):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, str, float], output: Tensor) -> None:
        _Spike.setup_context(ctx, inputs, output)
        ctx.save_for_forward(inputs[0])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return tangents[0] * _derivative(ctx.saved_tensors[0], ctx.surrogate, ctx.slope)


class _Reset(torch.autograd.Function):
    """charged + spikes * (voltage - charged), which also resets a current that has overflowed."""

    generate_vmap_rule = True

    @staticmethod
    def forward(charged: Tensor, spikes: Tensor, voltage: float) -> Tensor:
        return torch.where(spikes > 0, voltage, charged)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, float], output: Tensor) -> None:
        ctx.voltage = inputs[2]
        ctx.save_for_backward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, by_voltage: Tensor) -> tuple[Tensor, Tensor | None, None]:
        charged, spikes = ctx.saved_tensors
        of_spikes = by_voltage * (ctx.voltage - charged) if ctx.needs_input_grad[1] else None
        return by_voltage * (1 - spikes), of_spikes, None


class _ResetWithTangent(_Reset):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, float], output: Tensor) -> None:
        _Reset.setup_context(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        charged, spikes = ctx.saved_tensors
        tangent: Tensor = tangents[0] * (1 - spikes) + tangents[1] * (ctx.voltage - charged)
        return tangent


def _derivative(excess: Tensor, surrogate: str, slope: float) -> Tensor:
    x = slope * excess
    if surrogate == "sigmoid":
        return slope * x.sigmoid() * (-x).sigmoid()
    if surrogate == "arctan":
        return slope / 2 * (1 + (math.pi / 2 * x).square()).reciprocal()
    return (1 + x.abs()).square().reciprocal()
