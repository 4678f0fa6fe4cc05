"""The working type of a simulation."""

from pathlib import Path
from typing import Any

import numpy as np

from spikefuse.errors import InputError
from spikefuse.runtime import Source


def real_type(precision: str) -> Any:
    if precision not in ("float32", "float64"):
        raise InputError(f"`precision` is `float32` or `float64`, not {precision!r}")
    return np.dtype(precision).type


def strict_source(path: Path, precision: str) -> Source:
    """A kernel in that precision, which rounds each operation as NumPy does."""
    real = "float" if real_type(precision) is np.float32 else "double"
    return Source(path, strict=True).specialised(REAL=real)
