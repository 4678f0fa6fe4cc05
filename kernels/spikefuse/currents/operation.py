"""The autograd operation, and the checks that precede every launch."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from spikefuse.currents.backend import Operands, packed, stored
from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.selection import Fused, parse_fused, select_backend
from spikefuse.currents.shadow import Shadow
from spikefuse.runtime import UnsupportedDtypeError

_FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})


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
    or "auto" (the kernels where they can run).
    """
    shadow = None
    if isinstance(weights, Shadow):
        shadow, weights = weights, weights.weights
        if shadow.connectivity is not connectivity:
            raise ValueError("weights is a Shadow of another Connectivity")
    _check(spikes, weights, basis, connectivity)
    if _on_another_gpu(spikes):
        with torch.cuda.device(connectivity.device):
            return recurrent_currents(spikes, shadow or weights, basis, connectivity, fused=fused)

    choice = (connectivity, parse_fused(fused), spikes.dtype, weights.dtype, basis.shape[1])
    basis = packed(basis.detach() if basis.requires_grad else basis)
    spikes, weights = stored(spikes), stored(weights)
    if torch.is_grad_enabled() and (spikes.requires_grad or weights.requires_grad):
        currents: Tensor = _Currents.apply(spikes, weights, basis, shadow, choice)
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
    """As `recurrent_currents`, for an input population's spike counts, which get no gradient."""
    if isinstance(counts, Tensor) and counts.requires_grad:
        counts = counts.detach()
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
        gradients = once_differentiable(_gradients) if torch.is_grad_enabled() else _gradients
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


def _check(spikes: Tensor, weights: Tensor, basis: Tensor, connectivity: Connectivity) -> None:
    if not isinstance(connectivity, Connectivity):
        raise TypeError(f"connectivity must be a Connectivity, not {type(connectivity).__name__}")
    for name, tensor in (("spikes", spikes), ("weights", weights), ("basis", basis)):
        if not isinstance(tensor, Tensor) or tensor.layout is not torch.strided:
            raise TypeError(f"{name} must be a dense tensor, not {type(tensor).__name__}")
        if tensor.device != connectivity.device:
            raise ValueError(f"{name} is on {tensor.device}, connectivity on {connectivity.device}")
        if tensor.dtype not in _FLOATS:
            raise UnsupportedDtypeError(f"{name} must be floating point, not {tensor.dtype}")
    if basis.dtype != spikes.dtype:
        raise TypeError(f"basis is {basis.dtype} but spikes is {spikes.dtype}; they must agree")
    if spikes.ndim != 2 or spikes.shape[1] != connectivity.column_count:
        raise _wrong_shape("spikes", spikes, f"[batch, {connectivity.column_count}]")
    if weights.shape != (connectivity.edge_count,):
        raise _wrong_shape("weights", weights, f"[{connectivity.edge_count}]")
    if basis.ndim != 2 or basis.shape[0] != connectivity.type_count or not basis.shape[1]:
        raise _wrong_shape("basis", basis, f"[{connectivity.type_count}, receptors > 0]")


def _wrong_shape(name: str, tensor: Tensor, expected: str) -> ValueError:
    return ValueError(f"{name} must have shape {expected}, not {list(tensor.shape)}")
