"""What the harness needs to know of an array of NumPy, torch or CuPy."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.blocks import BLOCK, mapped
from fusebench.api.nesting import flatten
from fusebench.errors import InputError

PLAIN = ""  # the dtype of a Python number or string
NONE = "None"  # and that of None
_UPLOADED = 1 << 24  # values at once, so that a comparison takes little of the GPU's memory


def by_name(result: Any) -> dict[str, Any]:
    """The fields of what a reference or an arm returned: a mapping, a tuple, or one array."""
    if result is None:
        raise InputError("it returned None; return the outputs, even those written in place")
    if isinstance(result, tuple) or (
        isinstance(result, list) and any(x is None or hasattr(x, "shape") for x in result)
    ):
        result = {f"output_{place}": value for place, value in enumerate(result)}
    return flatten(result if isinstance(result, Mapping) else {"output": result})[0]


def dtype_name(value: Any) -> str:
    if value is None:
        return NONE
    return str(value.dtype).removeprefix("torch.") if hasattr(value, "dtype") else PLAIN


def is_numeric(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "biufc"


def is_discrete(values: NDArray[Any]) -> bool:
    return values.dtype.kind not in "fc"


def is_continuous(values: NDArray[Any]) -> bool:
    """Floating values, unless they stand for spikes, a mask or signs."""
    if is_discrete(values):
        return False
    if not np.isin(np.abs(values.flat[:64]), (0, 1)).all():  # which spares most a whole pass
        return True
    zeros = values == 0
    return bool(zeros.all() or not (zeros.any() and (zeros | (np.abs(values) == 1)).all()))


def is_sorted(values: NDArray[Any]) -> bool:
    flat = values.ravel()
    return not (flat[1:] < flat[:-1]).any()


def to_host(value: Any) -> NDArray[Any]:
    """Floating types that NumPy lacks become float32, which holds them exactly."""
    narrow = _is_narrow(value)
    if value is None:
        return np.empty(0, bool)
    if isinstance(value, tuple | list) and any(hasattr(x, "shape") for x in value):
        value = list(map(to_host, value))
    elif hasattr(value, "detach"):
        value = _from_torch(value.float() if narrow else value)
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        order = memory_order(value)  # which `get` would lose
        value = value.transpose(order).get().transpose(np.argsort(order))
    array: NDArray[Any] = np.asarray(value, np.float32 if narrow else None)
    if array.dtype.hasobject:
        raise InputError(f"expected an array or a number, not {type(value).__name__}")
    return array


def is_on_gpu_with_bits_of(value: Any, array: NDArray[Any]) -> bool:
    """Whether `to_host` would give this array, if that can be told without bringing it there."""
    if not (_is_plain_on_gpu(value) and array.flags.c_contiguous and array.shape == value.shape):
        return False
    if ("float32" if _is_narrow(value) else dtype_name(value)) != array.dtype.name:
        return False
    torch, flat, theirs = sys.modules["torch"], value.detach().reshape(-1), array.reshape(-1)

    def is_equal(part: slice) -> bool:
        own = flat[part].float() if _is_narrow(value) else flat[part]
        uploaded = torch.tensor(theirs[part].view(np.uint8), device=own.device)
        return bool(own.view(torch.uint8).equal(uploaded))

    return all(is_equal(slice(at, at + _UPLOADED)) for at in range(0, array.size, _UPLOADED))


def _is_narrow(value: Any) -> bool:
    return dtype_name(value).startswith(("bfloat", "float8"))


def _is_plain_on_gpu(value: Any) -> bool:
    """A large, contiguous tensor, whose memory holds its values as they are."""
    if not (getattr(value, "is_cuda", False) and str(value.layout) == "torch.strided"):
        return False
    is_lazy = value.is_conj() or value.is_neg()
    return bool(value.numel() >= BLOCK and value.is_contiguous() and not is_lazy)


def _from_torch(tensor: Any) -> Any:
    if not _is_plain_on_gpu(tensor):
        return tensor.numpy(force=True)
    # NumPy asks for huge pages, which fill three times as fast as torch's memory.
    array = np.empty(tuple(tensor.shape), dtype_name(tensor))
    sys.modules["torch"].from_numpy(array).copy_(tensor.detach())
    return array


def converted(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The nearest values of `dtype`, ties to even. Those that NumPy lacks are held in float32."""
    if dtype.startswith("float8"):
        import torch

        return to_host(torch.tensor(values).to(getattr(torch, dtype)))
    if dtype != "bfloat16":
        return values.astype(dtype, copy=False)
    return mapped(_nearest_bfloat16, values, np.float32)


def _nearest_bfloat16(values: NDArray[Any]) -> NDArray[Any]:
    bits = values.astype(np.float32).view(np.uint32)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) & np.uint32(0xFFFF0000)).view(np.float32)
    return np.where(np.isnan(values), np.float32("nan"), rounded)


def memory_order(array: NDArray[Any]) -> list[int]:
    """Its axes, outermost first. Channels-last or a transpose is part of what is timed."""
    if array.flags.c_contiguous or 0 in array.strides:
        return list(range(array.ndim))
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def sparse_strides(value: Any) -> list[int] | None:
    """In elements, unless the array fills a block of memory exactly, in some order of its axes."""
    if hasattr(value, "stride"):
        strides = list(value.stride())
    elif hasattr(value, "strides") and value.itemsize:
        strides = [step / value.itemsize for step in value.strides]
    else:
        return None
    if 0 in value.shape or any(step % 1 for step in strides):
        return None
    filled = 1
    for step, length in sorted(zip(strides, value.shape, strict=True)):
        if length > 1 and step != filled:
            return list(map(int, strides))
        filled *= length
    return None


def thinned(flat: Any, about: int) -> Any:
    """Evenly spaced values of a flat array or tensor. An odd step meets all columns of 2^n."""
    return flat[:: 1 + 2 * (len(flat) // about // 2)]


def mean_size(values: NDArray[Any], about: int) -> float:
    """Over about that many evenly spaced values. One that is not finite counts as zero."""
    sizes = np.abs(values.ravel()[:: 1 + values.size // about])
    return float(np.sum(sizes, where=np.isfinite(sizes), dtype=float) / max(1, sizes.size))


def unequal(one: Any, other: Any) -> Any:
    """Value by value, for arrays or for tensors. NaN equals NaN."""
    return (one != other) & ((one == one) | (other == other))


def differs(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """It stops at the first block with a difference."""
    if one.shape != other.shape:
        return True
    pairs = np.nditer([one, other], ["external_loop", "buffered", "zerosize_ok"], buffersize=BLOCK)
    return any((x != y).any() and unequal(x, y).any() for x, y in pairs)


def difference(value: Any, before: NDArray[Any]) -> str:
    """In words, or empty if there is none."""
    if is_on_gpu_with_bits_of(value, before):
        return ""
    if (now := to_host(value)).shape != before.shape:
        return f"its shape went from {list(before.shape)} to {list(now.shape)}"
    if not differs(now, before):
        return ""
    changed = unequal(now, before)
    first = np.unravel_index(np.argmax(changed), now.shape)
    return (
        f"{np.count_nonzero(changed):,} of {now.size:,} values, first at {list(map(int, first))} "
        f"({before[first]!s} became {now[first]!s})"
    )
