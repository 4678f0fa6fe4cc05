"""The layer's launches as custom operators, which `torch.compile` keeps in its graph.

Calling an operator loads the compiler and takes longer than a small layer, so eager calls avoid it.
"""

from typing import Any

import torch
from torch import Tensor

from spikefuse.spiking.layer import fused
from spikefuse.spiking.layer.rule import Rule
from spikefuse.tensors import Launch

_OPERANDS = "Tensor currents, Tensor? voltage, Tensor decay, Tensor threshold"
_RULE = "str reset, str surrogate, bool detach_reset, float reset_voltage, float slope"


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def has_kernels(
    device: torch.device, dtype: torch.dtype, choice: Any, reset: str, surrogate: str, detach: bool
) -> bool:
    """The sizes may be symbolic, so the module for whole quads answers for both."""
    return (
        fused.launcher(Rule(reset, surrogate, detach, 0, 1), device, dtype, 4, choice) is not None
    )


def run(rule: Rule, operands: fused.Operands) -> tuple[Tensor, Tensor]:
    spikes, voltage, _ = _forward(*operands, *rule)
    return spikes, voltage


@torch.library.custom_op(
    "spikefuse::lif_layer",
    mutates_args=(),
    schema=f"({_OPERANDS}, {_RULE}) -> (Tensor, Tensor, Tensor)",
)
def _forward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    rule = Rule(*arguments[4:])
    return fused.forward(_launcher(rule, arguments[0]), rule, arguments[:4], True)


@torch.library.custom_op(
    "spikefuse::lif_layer_backward",
    mutates_args=(),
    schema=f"({_OPERANDS}, Tensor checkpoints, Tensor? by_spikes, Tensor? by_voltage, "
    f"bool[] wanted, {_RULE}) -> Tensor[]",
)
def _backward(*arguments: Any) -> list[Tensor]:
    rule, (checkpoints, by_spikes, by_voltage, wanted) = Rule(*arguments[8:]), arguments[4:8]
    launch, upstream = _launcher(rule, arguments[0]), (by_spikes, by_voltage)
    gradients = fused.backward(launch, rule, arguments[:4], checkpoints, upstream, wanted)
    return [x for x in gradients if x is not None]


def _launcher(rule: Rule, currents: Tensor) -> Launch:
    launch = fused.launcher(rule, currents.device, currents.dtype, currents.shape[1:].numel(), True)
    assert launch
    return launch


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.rule = inputs[4:]
    ctx.save_for_backward(*inputs[:4], output[2])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, by_spikes: Tensor | None, by_voltage: Tensor | None, _: object) -> Any:
    wanted = ctx.needs_input_grad
    found = iter(_backward(*ctx.saved_tensors, by_spikes, by_voltage, wanted[:4], *ctx.rule))
    return tuple(next(found) if want else None for want in wanted)


_forward.register_fake(lambda currents, *_: fused.empty_outputs(currents, True))
_backward.register_fake(lambda *x: [y for y in fused.empty_gradients(x[0], x[7]) if y is not None])
_forward.register_autograd(_gradients, setup_context=_keep)
