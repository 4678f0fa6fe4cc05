"""Rounding to the compute dtype without torch, which the reference must not share with the arms."""

import numpy as np
from numpy.typing import NDArray


def rounded(values: NDArray[np.float32], dtype: str) -> NDArray[np.float32]:
    """The nearest finite values of `dtype`, ties to even, held in float32."""
    if dtype != "bfloat16":
        return values.astype(dtype).astype(np.float32)
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
