"""Tensors as kernels need them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

FLOAT32 = (torch.float32,)
FLOATS = (torch.float32, torch.float16, torch.bfloat16)
C_TYPES = {
    torch.float32: "float",
    torch.float16: "__half",
    torch.bfloat16: "__nv_bfloat16",
    torch.int32: "int",
    torch.uint8: "Byte",
    torch.bool: "Byte",
}


def dense(tensor: Tensor) -> Tensor:
    """Contiguous and aligned for 16-byte loads; a copy only if it is not.

    Keep the result in a variable until the launch, or its memory may be handed out again.
    """
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0 and not tensor.is_neg():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def apart(tensor: Tensor, *written: Tensor) -> Tensor:
    """A copy if it may share memory with a tensor that the call updates in place."""
    storage = tensor.untyped_storage().data_ptr()
    shared = any(storage == other.untyped_storage().data_ptr() for other in written)
    return tensor.clone() if shared else tensor


@contextmanager
def updated(tensor: Tensor) -> Iterator[Tensor]:
    """A dense form that a kernel may write, whose values end up in `tensor`."""
    yield (working := dense(tensor))
    if working is tensor:
        torch.autograd.graph.increment_version(tensor)
    else:
        tensor.copy_(working)
