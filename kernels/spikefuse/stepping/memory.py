"""Arrays of NumPy or CuPy, and whether they fit."""

import sys
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from spikefuse.errors import InputError
from spikefuse.runtime import Gpu

_UNCHECKED_BYTES = 16 << 20  # asking would add to a short call's time


def address(values: Any) -> int:
    return int(values.ctypes.data if isinstance(values, np.ndarray) else values.data.ptr)


def current_stream(cupy: Any) -> int:
    return int(cupy.cuda.get_current_stream().ptr)


def host_copy(values: Any) -> NDArray[Any]:
    copy: NDArray[Any] = values.copy() if isinstance(values, np.ndarray) else values.get()
    return copy


def read_only(copy: NDArray[Any]) -> NDArray[Any]:
    """For a copy of a state or of a model's values, since a write to it would change nothing."""
    copy.flags.writeable = False
    return copy


def free_bytes(gpu: Gpu | None, wanted_bytes: float) -> int:
    """Of the host without a GPU. If less than is wanted, the array libraries' caches go back."""
    if gpu is None:
        return int(psutil.virtual_memory().available)
    import cupy

    with cupy.cuda.Device(gpu.index) as device:
        if (free := int(device.mem_info[0])) >= wanted_bytes:
            return free
        cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        return int(device.mem_info[0])


def require_memory(what: str, needed_bytes: float, gpu: Gpu | None = None) -> None:
    """`needed_bytes` are those that are yet to be allocated."""
    if needed_bytes > _UNCHECKED_BYTES and needed_bytes > (free := free_bytes(gpu, needed_bytes)):
        raise InputError(
            f"{what} needs {needed_bytes / 2**30:,.1f} GiB; "
            f"this {'GPU' if gpu else 'host'} has {free / 2**30:.1f} free"
        )
