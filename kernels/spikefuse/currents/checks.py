"""The checks that precede every launch, since the kernels read raw memory."""

import torch
from torch import Tensor, strided

from spikefuse.currents.connectivity import Connectivity
from spikefuse.errors import InputError

_FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})


def check_kinds(spikes: Tensor, weights: Tensor, basis: Tensor, device: torch.device) -> None:
    """All that can be told without sizes, which are symbols while a compiler traces."""
    for name, tensor in (("spikes", spikes), ("weights", weights), ("basis", basis)):
        if not isinstance(tensor, Tensor) or tensor.layout is not strided:
            raise InputError(f"`{name}` must be a dense tensor, not {type(tensor).__name__}")
        if tensor.device != device:
            raise InputError(f"`{name}` is on {tensor.device}, but `connectivity` is on {device}")
        if tensor.dtype not in _FLOATS:
            raise InputError(f"`{name}` must be floating point, not {tensor.dtype}")
    if basis.dtype != spikes.dtype:
        raise InputError(
            f"`basis` is {basis.dtype} but `spikes` is {spikes.dtype}; they must agree"
        )


def check_shapes(spikes: Tensor, weights: Tensor, basis: Tensor, connectivity: Connectivity) -> int:
    """Returns the number of receptors."""
    shape = spikes.shape
    if len(shape) != 2 or shape[1] != connectivity.column_count:
        raise wrong_shape("spikes", spikes, f"[batch, {connectivity.column_count}]")
    if weights.shape != (connectivity.edge_count,):
        raise wrong_shape("weights", weights, f"[{connectivity.edge_count}]")
    shape = basis.shape
    if len(shape) != 2 or shape[0] != connectivity.type_count or not shape[1]:
        raise wrong_shape("basis", basis, f"[{connectivity.type_count}, receptors > 0]")
    return shape[1]


def wrong_shape(name: str, tensor: Tensor, expected: str) -> InputError:
    return InputError(f"`{name}` must have shape {expected}, not {list(tensor.shape)}")
