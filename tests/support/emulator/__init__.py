"""Stand-ins for CuPy and a small GPU, under which `.cu` files and their drivers run on the CPU.

`install` serves the drivers that use CuPy, and `tensors.emulated` those that use torch. This checks
logic. It has no streams and no weak memory order, and says nothing about speed.
"""

import sys

import pytest

from spikefuse import runtime

from .arrays import CUPY, MEMORY_BYTES
from .modules import Module

GPU = runtime.Gpu(0, "Emulated GPU", "GPU-0", 90, 3, MEMORY_BYTES, 227 << 10)
GPUS = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
BLOCK_SIZES = (
    *("engine.circuits.scatter.MOST_BLOCK", "engine.circuits.broadcast.MOST_BLOCK"),
    *("stdp.fused.WIDE_BLOCK", "engine.layout.MOST_BLOCK"),
    *("engine.subsets.launches.MOST_BLOCK", "engine.steering.steered.BLOCK"),
)


def load(source, gpu_index=0):
    return Module(source, GPU)


def install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", CUPY)
    # The real CuPy leaves these to load on first touch, and Hypothesis touches every module.
    for lazy in ("cupyx", "cupy.testing"):
        monkeypatch.delitem(sys.modules, lazy, raising=False)
    for module in (runtime, runtime.modules):
        monkeypatch.setattr(module, "load_cuda", load)
    monkeypatch.setattr(runtime, "find_gpu", lambda index: GPU)


def device_for(where, monkeypatch):
    if where == "emulated":
        install(monkeypatch)
        for block in BLOCK_SIZES:
            monkeypatch.setattr(f"spikefuse.{block}", 64)  # small networks then fill several
    return "cpu" if where == "cpu" else "cuda"
