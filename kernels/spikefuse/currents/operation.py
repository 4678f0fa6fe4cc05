"""The autograd operation. Eager calls skip the dispatcher, which costs more than a launch."""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch.autograd.function import once_differentiable
from torch.compiler import is_compiling

from spikefuse.choices import Fused, parse_fused
from spikefuse.currents import registered
from spikefuse.currents.backend import Operands, packed, stored
from spikefuse.currents.checks import check_kinds, check_shapes
from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.selection import select_backend
from spikefuse.currents.shadow import Shadow
from spikefuse.errors import InputError


def recurrent_currents(
    spikes: Tensor,
    weights: Tensor | Shadow,
    basis: Tensor,
    connectivity: Connectivity,
    *,
    fused: Fused = False,
) -> Tensor:
    """Currents [batch * neurons, receptors], with gradients for `spikes` and `weights`.

        currents[b * neurons + n, r] = sum over edges e into n of
            max(spikes[b, column_e], 0) * weights[e] * basis[type_e, r]

    `spikes` [batch, columns] and the constant `basis` [types, receptors] share the compute dtype.
    `weights` [edges] are rounded to it; sums are at least float32. The spike gradient is dense:
    silent columns get one too. `fused` is False (plain torch), True (the kernels, or an error)
    or "auto" (the kernels where they can run). Under autocast, the compute dtype is autocast's.
    """
    if not isinstance(connectivity, Connectivity):
        raise InputError(
            f"`connectivity` must be a Connectivity, not {type(connectivity).__name__}"
        )
    shadow = None
    if isinstance(weights, Shadow):
        shadow, weights = weights, weights.weights
        if shadow.connectivity is not connectivity:
            raise InputError("`weights` is a Shadow of another Connectivity")
    if _is_any_autocast_enabled():
        spikes = _autocast(spikes, connectivity.device.type)
        basis = _autocast(basis, connectivity.device.type)
    check_kinds(spikes, weights, basis, connectivity.device)
    if basis.requires_grad and is_grad_enabled():
        raise InputError("`basis` is a constant, and can get no gradient; detach it")
    mode = parse_fused(fused)
    currents: Tensor
    if is_compiling():
        handles = (connectivity.handle, None if shadow is None else shadow.handle)
        options = (connectivity.neuron_count, None if mode == "auto" else mode)
        currents = registered.currents(spikes, weights, basis, *handles, *options)
        return currents
    if _on_another_gpu(spikes):
        with torch.cuda.device(connectivity.device):
            return recurrent_currents(spikes, shadow or weights, basis, connectivity, fused=fused)

    receptors = check_shapes(spikes, weights, basis, connectivity)
    choice = (connectivity, mode, spikes.dtype, weights.dtype, receptors)
    basis = packed(basis)
    spikes, weights = stored(spikes), stored(weights)
    if is_grad_enabled() and (spikes.requires_grad or weights.requires_grad):
        currents = _Currents.apply(spikes, weights, basis, shadow, choice)
        return currents
    return select_backend(*choice).forward(Operands(spikes, weights, basis, shadow))


def input_currents(
    counts: Tensor,
    weights: Tensor | Shadow,
    basis: Tensor,
    connectivity: Connectivity,
    *,
    fused: Fused = False,
) -> Tensor:
    """As `recurrent_currents`, for an input population's spike counts."""
    return recurrent_currents(counts, weights, basis, connectivity, fused=fused)


class _Currents(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, spikes: Tensor, weights: Tensor, basis: Tensor, shadow: Shadow | None, choice: Any
    ) -> Tensor:
        # The choice, not the backend: a graph that outlives `close` must not hold the memory.
        ctx.choice, ctx.shadow = choice, shadow
        ctx.save_for_backward(spikes, weights, basis)
        return select_backend(*choice).forward(Operands(spikes, weights, basis, shadow))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        # The wrapper costs as much as a launch, and matters only under create_graph.
        gradients = once_differentiable(_gradients) if is_grad_enabled() else _gradients
        return *gradients(ctx, upstream), None, None, None


def _gradients(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None]:
    if _on_another_gpu(upstream):
        with torch.cuda.device(upstream.device):
            return _gradients(ctx, upstream)
    spikes, weights, basis = ctx.saved_tensors  # saved-tensor hooks may change the strides
    operands = Operands(spikes.contiguous(), weights.contiguous(), packed(basis), ctx.shadow)
    backend = select_backend(*ctx.choice)
    return backend.backward(operands, packed(upstream), *ctx.needs_input_grad[:2])


def _on_another_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda and tensor.get_device() != torch._C._cuda_getDevice()


def _autocast(tensor: Tensor, device_type: str) -> Tensor:
    """As torch treats the operands of a matrix product, which leaves float64 alone."""
    if (
        isinstance(tensor, Tensor)
        and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and torch.is_autocast_enabled(device_type)
    ):
        return tensor.to(torch.get_autocast_dtype(device_type))
    return tensor
