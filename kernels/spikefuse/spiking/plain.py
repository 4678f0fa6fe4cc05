"""The neurons in stock torch: the reference, and the path where there is no kernel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikefuse.spiking.model import Lif, Poisson, State, Surrogate
from spikefuse.stepping.philox import philox

_QUADS_AT_ONCE = 1 << 13  # so that the generator's temporaries stay in cache


def fma(a: Tensor | float, b: Tensor, c: Tensor) -> Tensor:
    """a * b + c in float32. The product is exact, and the sum is rounded through float64."""
    factor = a.double() if isinstance(a, Tensor) else float(np.float32(a))
    return (factor * b.double() + c.double()).float()


def encode(probability: Tensor, seed: int, step: int) -> Tensor:
    quads = np.arange(-(-probability.numel() // 4))
    draws = np.empty((len(quads), 4))
    for start in range(0, len(quads), _QUADS_AT_ONCE):
        part = quads[start : start + _QUADS_AT_ONCE]
        words = philox((part & 0xFFFFFFFF, part >> 32, step & 0xFFFFFFFF, step >> 32), seed)
        draws[start : start + len(part)] = words.T
    uniform = torch.from_numpy(draws).flatten()[: probability.numel()] * 2**-32
    return ~(uniform.view(probability.shape).to(probability.device) >= probability.double())


def step(
    voltage: Tensor, refractory: Tensor, current: Tensor, neuron: Lif, surrogate: Surrogate
) -> tuple[Tensor, Tensor, Tensor]:
    """The spikes in float32, and the new voltage and refractory count."""
    held = refractory > 0
    charged = fma(neuron.decay, voltage, current)
    fired = (charged >= neuron.threshold) & ~held
    spikes, voltage = fired.float(), torch.where(fired | held, neuron.reset, charged)
    if charged.requires_grad:
        spikes, voltage = _Fire.apply(charged, spikes, voltage.detach(), held, neuron, surrogate)
    count = torch.where(fired, neuron.refractory_steps, refractory.clamp(min=1) - 1)
    return spikes, voltage, count.clamp(min=0)


def weighted_sum(weights: Tensor, inputs: Tensor) -> Tensor:
    """A chain of fused multiply-adds over the active inputs, in rising order."""
    sums = weights.new_zeros(*inputs.shape[:-1], len(weights), dtype=torch.float32)
    for column in (inputs != 0).nonzero()[:, -1].unique().tolist():
        amount = inputs[..., column, None].float()
        sums = torch.where(amount != 0, fma(amount, weights[:, column], sums), sums)
    return sums


def smoothed(rate: Tensor, spikes: Tensor, smoothing: float) -> Tensor:
    return fma(smoothing, rate, spikes.float() * float(1 - np.float32(smoothing)))


def run(
    inputs: Tensor,
    state: State,
    neuron: Lif,
    encoder: Poisson | None,
    smoothing: float,
    surrogate: Surrogate,
    spike_dtype: torch.dtype,
) -> tuple[Tensor, State]:
    voltage, refractory, rate = state
    trains = []
    for number, given in enumerate(inputs):
        current = given.float()
        if encoder:
            drawn = encode(given.detach(), encoder.seed, (encoder.first_step or 0) + number)
            if current.requires_grad:  # straight through, where the probability is not clamped
                inside = torch.where((current >= 0) & (current <= 1), current, 0)
                drawn = drawn + (inside - inside.detach())
            current = drawn.float() * encoder.gain
        spikes, voltage, refractory = step(voltage, refractory, current, neuron, surrogate)
        rate = smoothed(rate, spikes, smoothing)
        trains.append(spikes.to(spike_dtype))
    return torch.stack(trains), State(voltage, refractory, rate)


class _Fire(torch.autograd.Function):
    """Gives the spikes and the voltage after them their gradient."""

    @staticmethod
    def forward(
        ctx: Any,
        charged: Tensor,
        spikes: Tensor,
        voltage: Tensor,
        held: Tensor,
        neuron: Lif,
        surrogate: Surrogate,
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(charged, spikes, held, *neuron.tensors())
        ctx.neuron, ctx.surrogate = neuron, surrogate
        return spikes.clone(), voltage.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_spikes: Tensor, by_voltage: Tensor) -> tuple[Tensor | None, ...]:
        charged, spikes, held, *_ = ctx.saved_tensors
        smooth = torch.sigmoid(ctx.surrogate.slope * (charged - ctx.neuron.threshold))
        if not ctx.surrogate.detach_reset:
            by_spikes = by_spikes + by_voltage * (ctx.neuron.reset - charged)
        through_spike = by_spikes * (ctx.surrogate.slope * smooth * (1 - smooth))
        gradient = through_spike + torch.where(spikes > 0, 0, by_voltage)
        return torch.where(held, 0, gradient), None, None, None, None, None
