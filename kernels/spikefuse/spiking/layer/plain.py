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
    def fire(charged: Tensor) -> tuple[Tensor, Tensor]:
        """The spikes, as the next layer and as the reset see them."""
        spike = _Spike if torch.compiler.is_compiling() else _SpikeWithTangent
        spikes = spike.apply(charged - threshold, rule.surrogate, rule.slope)
        return spikes, spikes.detach() if rule.detach_reset else spikes

    charged = decay * (0.0 if voltage is None else voltage) + current.to(decay.dtype)
    if rule.reset == "subtract_late" and voltage is not None:
        charged = charged - fire(voltage)[1] * threshold
    spikes, resets = fire(charged)
    if rule.reset == "value":
        voltage = torch.where(resets > 0, rule.reset_voltage, charged)
        if not rule.detach_reset:  # adds zero, even if a 16-bit current has overflowed
            drop = (rule.reset_voltage - charged.detach()).nan_to_num()
            voltage = voltage + (resets - resets.detach()) * drop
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
    """For derivatives in forward mode. `torch.compile` refuses a function that has them."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, str, float], output: Tensor) -> None:
        _Spike.setup_context(ctx, inputs, output)
        ctx.save_for_forward(inputs[0])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return tangents[0] * _derivative(ctx.saved_tensors[0], ctx.surrogate, ctx.slope)


def _derivative(excess: Tensor, surrogate: str, slope: float) -> Tensor:
    x = slope * excess
    if surrogate == "sigmoid":
        return slope * x.sigmoid() * (-x).sigmoid()
    if surrogate == "arctan":
        return slope / 2 * (1 + (math.pi / 2 * x).square()).reciprocal()
    return (1 + x.abs()).square().reciprocal()
