"""The few operations that the harness needs on arrays of NumPy, torch and CuPy alike."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import dtype_name, is_discrete, memory_order, to_host


def placer(data: str, device_type: str) -> Callable[[NDArray[Any], str], Any]:
    """(values, dtype) -> an arm's own copy. Without a GPU, NumPy stands in for CuPy."""
    if data == "torch":
        torch = importlib.import_module("torch")
        return lambda values, dtype: torch.tensor(
            values, dtype=getattr(torch, dtype), device=device_type
        )
    library = importlib.import_module("cupy") if (data, device_type) == ("cupy", "cuda") else np

    def place(values: NDArray[Any], dtype: str) -> Any:
        order = memory_order(values)
        if order == sorted(order):
            return library.array(values)
        return library.array(values.transpose(order)).transpose(np.argsort(order).tolist())

    return place


def spread(values: NDArray[Any], strides: Sequence[int]) -> NDArray[Any]:
    """The memory behind a view with these strides. A gap holds NaN, or else zero."""
    span = 1 + sum(abs(step) * (n - 1) for step, n in zip(strides, values.shape, strict=True))
    memory = np.full(span, 0 if is_discrete(values) else np.nan, values.dtype)
    strided_view(memory, values.shape, strides)[...] = values
    return memory


def strided_view(memory: Any, shape: Sequence[int], strides: Sequence[int]) -> Any:
    if is_torch(memory):
        return memory.as_strided(shape, strides)
    library = importlib.import_module("cupy" if _is_cupy(memory) else "numpy")
    in_bytes = tuple(abs(step) * memory.itemsize for step in strides)
    view = library.lib.stride_tricks.as_strided(memory, tuple(shape), in_bytes)
    return view[tuple(slice(None, None, -1 if step < 0 else 1) for step in strides)]


def is_buffer(value: Any) -> bool:
    """Whether `value` is an array whose contents can change."""
    return isinstance(value, np.ndarray) or is_torch(value) or _is_cupy(value)


def clone(value: Any) -> Any:
    if not is_buffer(value):
        return value
    return value.detach().clone() if is_torch(value) else value.copy()


def equal(one: Any, other: Any) -> bool:
    """Tensors are compared on their device. CuPy would have to compile kernels for that."""
    if is_torch(one):
        return same_layout(one, other) and bool(one.equal(other))
    return np.array_equal(to_host(one), to_host(other))


def all_equal(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first.keys() == second.keys() and all(equal(x, second[k]) for k, x in first.items())


def overwrite(target: Any, source: Any) -> None:
    """On a GPU this is enqueued on the caller's stream, and nothing waits for it."""
    if is_torch(target):
        with importlib.import_module("torch").inference_mode(target.is_inference()):
            # Through `data` the tensor's version stays, as it does when a kernel writes to it.
            target.data.copy_(source.detach())
    else:
        target[...] = source


def same_layout(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    return bool((first.shape, first.dtype) == (second.shape, second.dtype))


def set_all_bits(value: Any) -> None:
    """That is NaN in every floating type, and -1 in the signed integers."""
    if not is_buffer(value) or dtype_name(value).startswith(("bool", "<U", "|S")):
        return
    if is_torch(value):
        torch = importlib.import_module("torch")
        with torch.inference_mode(value.is_inference()):
            # A lazily conjugated or negated view refuses another dtype, but shares this memory.
            bare = torch.empty(0, dtype=value.dtype, device=value.device)
            bare.set_(value.untyped_storage(), value.storage_offset(), value.shape, value.stride())
            bare = torch.view_as_real(bare) if bare.is_complex() else bare
            bare.view(getattr(torch, f"int{8 * bare.dtype.itemsize}")).fill_(-1)
    elif _is_cupy(value) or value.flags.writeable:
        for part in (value.real, value.imag) if value.dtype.kind == "c" else (value,):
            if part.itemsize <= 8:
                part.view(f"int{8 * part.itemsize}")[...] = -1


def address(value: Any) -> int:
    if is_torch(value):
        return int(value.data_ptr())
    return int(value.data.ptr if _is_cupy(value) else value.ctypes.data)


def is_torch(value: Any) -> bool:
    return hasattr(value, "data_ptr")


def _is_cupy(value: Any) -> bool:
    return type(value).__module__.startswith("cupy")
