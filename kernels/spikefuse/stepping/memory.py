"""Arrays of NumPy or CuPy, and whether they fit."""

from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from spikefuse.errors import InputError
from spikefuse.runtime import Gpu


def address(values: Any) -> int:
    return int(values.ctypes.data if isinstance(values, np.ndarray) else values.data.ptr)


def host_copy(values: Any) -> NDArray[Any]:
    copy: NDArray[Any] = values.copy() if isinstance(values, np.ndarray) else values.get()
    return copy


def require_memory(what: str, needed_bytes: float, gpu: Gpu | None = None) -> None:
    """Without a GPU, it is the host's memory that counts."""
    holder, total = ("GPU", gpu.memory_bytes) if gpu else ("host", psutil.virtual_memory().total)
    if needed_bytes > total:
        raise InputError(
            f"{what} needs {needed_bytes / 2**30:,.1f} GiB; this {holder} has {total / 2**30:.1f}"
        )
