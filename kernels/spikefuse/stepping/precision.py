"""The working type of a simulation."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_choice
from spikefuse.errors import InputError
from spikefuse.runtime import Source


def real_type(precision: str) -> Any:
    require_choice("precision", precision, ("float32", "float64"))
    return np.dtype(precision).type


def rounded(constants: ArrayLike, precision: str) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        values: NDArray[Any] = np.array(constants, real_type(precision))
    if not np.isfinite(values).all():
        raise InputError(f"the model's constants overflow {precision}")
    return values


def strict_source(path: Path, precision: str) -> Source:
    """A kernel in that precision, which rounds each operation as NumPy does."""
    real = "float" if real_type(precision) is np.float32 else "double"
    return Source(path, strict=True).specialised(REAL=real)
