"""A whole sequence as one node of autograd's graph."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from spikefuse.currents.backend import stored
from spikefuse.glif.launches import Passes, Tape, Upstream
from spikefuse.glif.state import Sequence, State, Totals
from spikefuse.glif.wiring import Wiring

_FIELDS = len(State._fields)


def run_fused(wiring: Wiring, weights: list[Tensor], sequence: Sequence, state: State) -> Totals:
    operands = (*state._replace(adaptation=state.adaptation.detach()), *weights)
    taping = torch.is_grad_enabled() and any(x.requires_grad for x in operands)
    spikes, voltages, counts, penalty, *end = _Sequence.apply(wiring, sequence, taping, *operands)
    return Totals(spikes, voltages, counts, penalty, State._make(end))


class _Sequence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, wiring: Wiring, sequence: Sequence, taping: bool, *operands: Tensor
    ) -> tuple[Tensor | None, ...]:
        start, weights = State._make(operands[:_FIELDS]), list(operands[_FIELDS:])
        # Not the passes: a graph that outlives `close` must not hold the edges.
        ctx.shape = (wiring, sequence.dtype, sequence.steps, len(start.voltage))
        passes = Passes(*ctx.shape)
        sequence = replace(sequence, counts=tuple(map(passes.as_read, sequence.counts)))
        with torch.cuda.device_of(start.voltage):
            totals, tape = passes.forward(weights, sequence, start, taping)
        if taping:
            inputs = zip(sequence.counts, weights[1:], strict=True)
            counts = (x if masters.requires_grad else None for x, masters in inputs)
            ctx.save_for_backward(weights[0], *tape, *counts)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(totals.state.adaptation, totals.state.refractory)
        return *totals[:-1], *totals.state

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("a fused Model has no second derivative; leave out `create_graph`")
        # Saved-tensor hooks may change the strides.
        saved: list[Any] = [x if x is None else stored(x) for x in ctx.saved_tensors]
        weights, fired, blocked, voltages, *counts = saved
        with torch.cuda.device_of(weights):
            gradients = Passes(*ctx.shape).backward(
                weights,
                tuple(counts),
                Tape(fired, blocked, voltages),
                Upstream._make(upstream[:-2]),
                ctx.needs_input_grad[3 + _FIELDS :],
            )
        return None, None, None, *gradients[:4], None, None, *gradients[4:]
