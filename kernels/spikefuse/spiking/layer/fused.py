"""The layer's two launches, and the autograd function that joins them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from spikefuse.runtime import struct_packer
from spikefuse.spiking.layer import plain
from spikefuse.spiking.layer.rule import FOLDER, Rule, layer_source
from spikefuse.spiking.sources import blocks_for_quads
from spikefuse.tensors import Fused, Launch, dense, launch_for, on_cpu

# The currents, the voltage before them, and the decay and threshold in the shape of the last axes.
Operands = tuple[Tensor, Tensor | None, Tensor, Tensor]

_CHUNK = 16  # as in neuron.h
_THREADS = 128  # as in lif.cu

_Setting, _Layer, _Forward, _Backward = (
    struct_packer(FOLDER / "neuron.h", x) for x in ("Setting", "Layer", "Forward", "Backward")
)


def launcher(
    rule: Rule, device: torch.device, dtype: torch.dtype, neurons: int, fused: Fused
) -> Launch | None:
    """None stands for the plain reference."""
    return launch_for(layer_source(rule, on_cpu(device), dtype, neurons), device, fused)


def run(launch: Launch, rule: Rule, operands: Operands) -> tuple[Tensor, Tensor]:
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands):
        outputs: tuple[Tensor, Tensor] = _Tracked.apply(launch, rule, *operands)
        return outputs
    return forward(launch, rule, operands, False)[:2]


def empty_outputs(currents: Tensor, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The spikes, the last voltage, and the checkpoints that `keep` asks for."""
    steps, *shape = currents.shape
    later_chunks = (steps - 1) // _CHUNK if keep else 0
    return (
        currents.new_empty(currents.shape),
        currents.new_empty(shape, dtype=torch.float32),
        currents.new_empty(later_chunks, *shape, dtype=torch.float32),
    )


def empty_gradients(currents: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
    """One for each wanted operand. Those of the settings have a value for each neuron."""
    return [currents.new_empty(currents.shape) if wanted[0] else None] + [
        currents.new_empty(currents.shape[1:], dtype=torch.float32) if x else None
        for x in wanted[1:]
    ]


def forward(
    launch: Launch, rule: Rule, operands: Operands, keep: bool
) -> tuple[Tensor, Tensor, Tensor]:
    given = _dense(*operands)
    spikes, voltage, checkpoints = empty_outputs(operands[0], keep)
    layer = _packed(rule, checkpoints if keep else None, *given)
    job = _Forward(layer=layer, spikes=spikes, voltage=voltage)
    launch("layer_forward", _blocks(operands[0]), _THREADS, job)
    return spikes, voltage, checkpoints


def backward(
    launch: Launch,
    rule: Rule,
    operands: Operands,
    checkpoints: Tensor,
    upstream: tuple[Tensor | None, Tensor | None],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    *given, kept, by_spikes, by_voltage = _dense(*operands, checkpoints, *upstream)
    gradients = empty_gradients(operands[0], wanted)
    job = _Backward(
        layer=_packed(rule, kept, *given),
        by_spikes=by_spikes,
        by_voltage=by_voltage,
        of_currents=gradients[0],
        of_voltage=gradients[1],
        of_decay=gradients[2],
        of_threshold=gradients[3],
    )
    launch("layer_backward", _blocks(operands[0]), _THREADS, job)
    return gradients


class _Tracked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, launch: Launch, rule: Rule, *operands: Any) -> tuple[Tensor, Tensor]:
        spikes, voltage, checkpoints = forward(launch, rule, operands, True)
        ctx.launch, ctx.rule = launch, rule
        ctx.save_for_backward(*operands, checkpoints)
        ctx.set_materialize_grads(False)
        return spikes, voltage

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:]
        # A kernel would cut the graph of `create_graph`, and cannot read gradients in a batch.
        if torch.is_grad_enabled() or not all(
            x is None or torch._C._has_storage(x) for x in upstream
        ):
            return None, None, *_plain_backward(ctx.rule, saved[:4], upstream, wanted)
        # Autograd sums the gradient of a setting over the neurons that share it.
        return None, None, *backward(ctx.launch, ctx.rule, saved[:4], saved[4], upstream, wanted)


def _plain_backward(
    rule: Rule, operands: Operands, upstream: Sequence[Tensor | None], wanted: Sequence[bool]
) -> list[Tensor | None]:
    with torch.enable_grad():
        # Views, so that no gradient reaches one operand by way of another that depends on it.
        own: Any = [x if x is None else x.view_as(x) for x in operands]
        currents, voltage, decay, threshold = own
        spikes, voltage = plain.run(currents, voltage, decay, threshold, rule)
    used = [x for x in zip((spikes, voltage), upstream, strict=True) if x[1] is not None]
    outputs, given = zip(*used, strict=True)
    asked = [x for x, want in zip(own, wanted, strict=True) if want]
    again = torch.is_grad_enabled()
    found = iter(torch.autograd.grad(outputs, asked, given, create_graph=again, allow_unused=True))
    return [next(found) if want else None for want in wanted]


def _blocks(currents: Tensor) -> int:
    return blocks_for_quads(currents.numel() // currents.shape[0], _THREADS)


def _dense(*tensors: Tensor | None) -> list[Any]:
    return [x if x is None else dense(x) for x in tensors]


def _packed(rule: Rule, checkpoints: Tensor | None, *operands: Any) -> bytes:
    currents, voltage, decay, threshold = operands
    return _Layer(
        currents=currents,
        steps=currents.shape[0],
        neurons=currents.shape[1:].numel(),
        voltage=voltage,
        checkpoints=checkpoints,
        decay=_Setting(values=decay, span=decay.numel()),
        threshold=_Setting(values=threshold, span=threshold.numel()),
        reset=rule.reset_voltage,
        slope=rule.slope,
    )
