"""The layer in stock torch: the reference, and what tracers and function transforms see."""

import math
from typing import Any

import torch
from torch import Tensor

from spikefuse.spiking.layer.rule import Rule


def run(
    currents: Tensor, voltage: Tensor | None, decay: Tensor, threshold: Tensor, rule: Rule
) -> tuple[Tensor, Tensor]:
    if voltage is None:
        voltage = currents.new_zeros(currents.shape[1:], dtype=decay.dtype)
    if not currents.shape[0]:
        return currents.clone(), voltage.clone()
    trains = []
    for current in currents.unbind():
        spikes, voltage = step(current, voltage, decay, threshold, rule)
        trains.append(spikes)
    return torch.stack(trains), voltage


def step(
    current: Tensor, voltage: Tensor, decay: Tensor, threshold: Tensor, rule: Rule
) -> tuple[Tensor, Tensor]:
    def fire(charged: Tensor) -> tuple[Tensor, Tensor]:
        """The spikes, as the next layer and as the reset see them."""
        spikes = _Spike.apply(charged - threshold, rule.surrogate, rule.slope)
        return spikes, spikes.detach() if rule.detach_reset else spikes

    charged = decay * voltage + current.to(voltage.dtype)
    if rule.reset == "subtract_late":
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
        x = ctx.slope * ctx.saved_tensors[0]
        if ctx.surrogate == "sigmoid":
            derivative = ctx.slope * x.sigmoid() * (-x).sigmoid()
        elif ctx.surrogate == "arctan":
            derivative = ctx.slope / 2 / (1 + (math.pi / 2 * x).square())
        else:
            derivative = 1 / (1 + x.abs()).square()
        return by_spikes * derivative, None, None
