"""The network in plain torch, differentiated by autograd: any device, and float64 too."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from spikefuse.currents import input_currents, recurrent_currents
from spikefuse.glif.constants import Constants
from spikefuse.glif.options import PENALTIES, Options
from spikefuse.glif.state import Sequence, State, Totals
from spikefuse.glif.wiring import Wiring


def run_plain(wiring: Wiring, weights: list[Tensor], sequence: Sequence, state: State) -> Totals:
    constants, dtype = wiring.constants, sequence.dtype
    basis = constants.basis.to(dtype)
    inputs = list(zip(sequence.counts, weights[1:], wiring.pathways[1:], strict=True))

    def arrivals(step: int, spikes: Tensor) -> Tensor:
        total = recurrent_currents(spikes.to(dtype), weights[0], basis, wiring.pathways[0])
        total = total.to(wiring.dtype)
        for counts, masters, pathway in inputs:
            total = total + input_currents(counts[step].to(dtype), masters, basis, pathway)
        return total

    # As the kernels read it: anything above 0 is a spike.
    spikes = (state.spikes > 0) + (state.spikes - state.spikes.detach())
    return unroll(constants, sequence, state._replace(spikes=spikes), arrivals, advance)


def unroll(
    constants: Constants,
    sequence: Sequence,
    state: State,
    arrivals: Callable[[int, Tensor], Tensor],
    cells: Callable[..., tuple[State, Tensor, Tensor]],
) -> Totals:
    """`arrivals(step, spikes)` sums the pathways' currents, and `cells` does as `advance` does."""
    counts, penalty = torch.zeros_like(state.voltage), torch.zeros_like(state.voltage)
    spikes, voltages = [], []
    for step in range(sequence.steps):
        presynaptic = _keep(state.spikes, constants.options.recurrent_dampening_factor)
        forced = None if sequence.forced is None else sequence.forced[step]
        arrived = arrivals(step, presynaptic).view(state.rise.shape)
        state, fired, cost = cells(constants, state, arrived, forced)
        counts, penalty = counts + fired, penalty + cost
        if sequence.record_spikes:
            spikes.append(fired.to(sequence.dtype))
        if sequence.record_voltages:
            voltages.append(state.voltage.to(sequence.dtype))
    recorded = [torch.stack(steps) if steps else None for steps in (spikes, voltages)]
    return Totals(recorded[0], recorded[1], counts, penalty, state)


def advance(
    constants: Constants, old: State, arrivals: Tensor, forced: Tensor | None
) -> tuple[State, Tensor, Tensor]:
    """One step of every cell: the new state, its spikes, and its voltage penalty."""
    options, neurons = constants.options, old.voltage.shape[1]
    last_spikes = old.spikes[:, :neurons].detach()
    refractory = (old.refractory + last_spikes.int() * constants.refractory_steps - 1).clamp(min=0)
    ready = refractory == 0
    kept = _keep(old.voltage, 1 - options.voltage_gradient_dampening)
    before = old._replace(voltage=kept, adaptation=old.adaptation.detach())
    membrane = _nest_membrane if constants.nest else _dpointnet_membrane
    voltage, adaptation = membrane(constants, before, last_spikes, ready)
    fired = _Spike.apply(voltage, ready, forced, options)
    new = State(
        spikes=torch.cat([fired, old.spikes[:, :-neurons]], 1),
        voltage=voltage,
        rise=torch.addcmul(constants.receptor_decay * old.rise, constants.drive, arrivals),
        current=torch.addcmul(constants.receptor_decay * old.current, constants.transfer, old.rise),
        adaptation=adaptation,
        refractory=refractory,
    )
    excess = voltage - voltage.detach().clamp(*PENALTIES[options.voltage_penalty])
    return new, fired, excess.square()


def _dpointnet_membrane(
    constants: Constants, old: State, spikes: Tensor, ready: Tensor
) -> tuple[Tensor, Tensor]:
    """The new voltage and after-spike currents."""
    voltage = torch.addcmul(-spikes, constants.gain, old.current.sum(2) + old.adaptation.sum(2))
    voltage = torch.addcmul(voltage, constants.leak, old.voltage)
    if constants.options.hard_reset:
        voltage = torch.where(ready, voltage, 0)
    decayed = constants.asc_decay * old.adaptation
    return voltage, torch.addcmul(decayed, spikes[..., None], constants.asc_jump)


def _nest_membrane(
    constants: Constants, old: State, spikes: Tensor, ready: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for NEST's cells, whose reset of the last step is applied first."""
    nest = constants.nest
    assert nest
    jumped = torch.addcmul(constants.asc_jump, nest.asc_carry, old.adaptation)
    adaptation = torch.where(spikes[..., None] > 0, jumped, old.adaptation)
    voltage = constants.leak * torch.where(spikes > 0, nest.reset, old.voltage)
    voltage = voltage + (nest.asc_gain * adaptation).sum(2)
    voltage = voltage + (nest.from_rise * old.rise + nest.from_current * old.current).sum(2)
    decayed = torch.where(ready[..., None], constants.asc_decay * adaptation, adaptation)
    return torch.where(ready, voltage, nest.reset), decayed


class _Spike(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, voltage: Tensor, ready: Tensor, forced: Tensor | None, options: Options
    ) -> Tensor:
        ctx.options = options
        ctx.save_for_backward(voltage, ready)
        return ((voltage > 1) & ready if forced is None else forced).to(voltage.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (voltage, ready), options = ctx.saved_tensors, ctx.options
        if options.pseudo_gauss:
            slope = torch.exp((voltage - 1).square() / -(options.gauss_std**2))
        else:
            slope = (1 - (voltage - 1).abs()).clamp(min=0)
        return torch.where(ready, upstream * slope * options.dampening_factor, 0), None, None, None


class _Keep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, share: float) -> Tensor:
        ctx.share = share
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream * ctx.share, None


def _keep(values: Tensor, share: float) -> Tensor:
    """The same values, with that share of their gradient."""
    kept: Tensor = _Keep.apply(values, share)
    return kept
