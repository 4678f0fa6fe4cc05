"""The checks that precede every launch, since kernels read raw memory."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from spikefuse.errors import InputError


def require_tensor(
    name: str,
    value: object,
    dtypes: Collection[torch.dtype],
    shape: Sequence[int | str] | None = None,
    device: torch.device | None = None,
    differentiable: bool = False,
) -> None:
    """In `shape`, a word such as "neurons" stands for any length."""
    if not isinstance(value, Tensor) or value.layout is not torch.strided:
        found = value.layout if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"`{name}` must be a dense torch tensor, not {found}")
    if value.dtype not in dtypes:
        wanted = " or ".join(map(str, dtypes))
        raise InputError(f"`{name}` must be {wanted}, not {value.dtype}".replace("torch.", ""))
    if shape is not None and not _fits(value.shape, shape):
        wanted = ", ".join(map(str, shape))
        raise InputError(f"`{name}` must have shape [{wanted}], not {list(value.shape)}")
    if device is not None and value.device != device:
        raise InputError(f"`{name}` is on {value.device}, but the other tensors are on {device}")
    if value.requires_grad and not differentiable and torch.is_grad_enabled():
        raise InputError(f"`{name}` can get no gradient here; detach it, or use torch.no_grad()")


def require_writable(name: str, value: Tensor) -> None:
    """Of a tensor that is updated in place."""
    if value.is_contiguous():
        return
    reach = 1
    for stride, length in sorted(zip(value.stride(), value.shape, strict=True)):
        if length > 1 and stride < reach:
            raise InputError(f"`{name}` is updated in place, but its elements share memory")
        reach += stride * (length - 1)


def _fits(found: Sequence[int], wanted: Sequence[int | str]) -> bool:
    if len(found) != len(wanted):
        return False
    for length, expected in zip(found, wanted, strict=True):
        if length != expected and not isinstance(expected, str):
            return False
    return True
