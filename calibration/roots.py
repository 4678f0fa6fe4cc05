"""Square roots by Newton's method. More steps take more time, and give the same answer."""

from typing import Any

import numpy as np

from fusebench import Arm, Workload


def fixture(size: int = 4096) -> dict[str, Any]:
    return {"x": np.random.default_rng(0).uniform(1, 100, size).astype(np.float32)}


def newton(x: Any, size: int, kernels: Any, device: str) -> Any:
    roots = np.empty_like(x)
    kernels.newton(*((-(-size // 256), 256) if device == "cuda" else ()), x, roots, size)
    return roots


WORKLOAD = Workload(
    fixture=fixture,
    reference=np.sqrt,
    arms={"newton": Arm("fused", newton, data="cupy", sources=["roots.cu", "roots.cpp"])},
)
