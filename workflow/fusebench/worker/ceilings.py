"""The best rates that stock code reaches on this device: a large copy, and matrix products."""

from collections.abc import Sequence
from functools import partial

import torch

from fusebench.worker.driver import Driver
from fusebench.worker.timer import Call, Timer

_COPY_BYTES = {"cpu": 2**29, "cuda": 2**30}  # far beyond any cache
_MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}


def measure_ceilings(device_type: str, dtypes: Sequence[str]) -> dict[str, float]:
    """Bytes read plus written per second under `bytes`, and operations per second by dtype."""
    timer = Timer(Driver() if device_type == "cuda" else None)

    def best_seconds(call: Call) -> float:
        call()
        return min(timer.sample(call, 1, 0.02).seconds for _ in range(5))

    # Random values, because zeros draw less power and so run faster.
    source = torch.rand(_COPY_BYTES[device_type] // 4, device=device_type)
    target = torch.empty_like(source)
    ceilings = {"bytes": 2 * source.nbytes / best_seconds(lambda: target.copy_(source))}
    side = _MATRIX_SIDE[device_type]
    for dtype in dtypes:
        matrix = source[: side**2].view(side, side).sub(0.5).to(getattr(torch, dtype))
        ceilings[dtype] = 2 * side**3 / best_seconds(partial(torch.mm, matrix, matrix))
    return ceilings
