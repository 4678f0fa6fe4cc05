"""Where the work is done, and how the caller's arrays get there and back."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse import runtime
from spikefuse.choices import is_gpu
from spikefuse.errors import InputError

# Page-locked memory takes a large result faster, but the system cannot swap it out.
_LEAST_LOCKED_BYTES, _MOST_LOCKED_BYTES, _ALL_LOCKED_BYTES = 256 << 10, 64 << 20, 256 << 20
_locked: "weakref.WeakValueDictionary[int, NDArray[Any]]" = weakref.WeakValueDictionary()


def library_of(values: Any) -> Any:
    return np if isinstance(values, np.ndarray | np.generic) else sys.modules["cupy"]


def on_host(values: Any) -> NDArray[Any]:
    copy: NDArray[Any] = values if library_of(values) is np else values.get()
    return copy


@dataclass(frozen=True)
class Place:
    xp: Any  # NumPy, or CuPy with the GPU and the caller's stream made current
    gpu: runtime.Gpu | None
    from_gpu: bool  # where the caller's arrays are, and so where results go
    from_torch: bool

    @property
    def name(self) -> str:
        return f"cuda:{self.gpu.index}" if self.gpu else "cpu"

    def array(self, name: str, values: Any) -> Any:
        """Real numbers in a NumPy or CuPy array, still on their own device."""
        if _holds_masks(values):
            raise InputError(
                f"`{name}` holds a masked array; pass its `data`, and the opposite of its mask "
                "as `mask`, which here is true for the pixels to use"
            )
        if (on_gpu := is_on_gpu(values)) and not self.gpu:
            raise InputError(f"`{name}` is on a GPU, but the work is to be done on the CPU")
        if _is_tensor(values):
            values = values.detach()
            values = values.double() if "bfloat16" in str(values.dtype) else values
            values = self.xp.from_dlpack(values) if on_gpu else values.numpy(force=True)
        try:
            array = (self.xp if on_gpu else np).asarray(values)
        except ValueError as error:
            raise InputError(f"`{name}` is not an array: {error}") from None
        if array.dtype.kind not in "biuf":
            raise InputError(f"`{name}` must hold real numbers, not {array.dtype}")
        return array

    def moved(self, array: Any, dtype: Any) -> Any:
        """Here, and without gaps."""
        return self.xp.asarray(library_of(array).asarray(array, dtype, order="C"))

    def fetched(self, array: Any) -> Any:
        """On the device that the caller's arrays are on."""
        if not self.gpu or self.from_gpu:
            return array
        size = 1 << (array.nbytes - 1).bit_length()  # as CuPy's pool rounds it
        suits = _LEAST_LOCKED_BYTES <= size <= _MOST_LOCKED_BYTES
        if not (suits and size + _locked_bytes() <= _ALL_LOCKED_BYTES):
            return array.get()
        room = np.frombuffer(self.xp.cuda.alloc_pinned_memory(size), np.uint8, size)
        _locked[id(room)] = room  # every view keeps it alive
        return array.get(out=room[: array.nbytes].view(array.dtype).reshape(array.shape))

    def returned(self, fetched: Any) -> Any:
        return sys.modules["torch"].from_dlpack(fetched) if self.from_torch else fetched


@contextmanager
def placed(values: Any, device: str) -> Iterator[Place]:
    """Arrays on a GPU choose that GPU, and their library's current stream."""
    from_gpu, from_torch = is_on_gpu(values), _is_tensor(values)
    device = "cuda" if from_gpu and device == "auto" else device
    with np.errstate(all="ignore"), ExitStack() as stack:
        if not is_gpu(device):
            yield Place(np, None, from_gpu, from_torch)
            return
        index = 0 if not from_gpu else values.device.index if from_torch else values.device.id
        gpu = runtime.find_gpu(index)
        import cupy

        stack.enter_context(cupy.cuda.Device(index))
        if from_gpu and from_torch:
            stream = sys.modules["torch"].cuda.current_stream(index)
            stack.enter_context(cupy.cuda.Stream.from_external(stream))
        yield Place(cupy, gpu, from_gpu, from_torch)


def _locked_bytes() -> int:
    rooms = (reference() for reference in _locked.valuerefs())
    return sum(room.nbytes for room in rooms if room is not None)


def _holds_masks(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_holds_masks, values))
    return isinstance(values, np.ma.MaskedArray)


def _is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def is_on_gpu(values: Any) -> bool:
    if _is_tensor(values):
        return bool(values.is_cuda)
    return "cupy" in sys.modules and isinstance(values, sys.modules["cupy"].ndarray)
