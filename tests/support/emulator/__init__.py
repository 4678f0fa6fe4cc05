"""Stand-ins for CuPy and a small GPU, under which `.cu` files and their drivers run on the CPU.

`install` serves the drivers that use CuPy, and `tensors.emulated` those that use torch. This checks
logic. It has no streams and no weak memory order, and says nothing about speed.
"""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from spikefuse import runtime

from .modules import Module

GPU = runtime.Gpu(0, "Emulated GPU", "GPU-0", 90, 3, 1 << 30, 227 << 10)
GPUS = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
BLOCK_SIZES = (
    *("connectome.cuda.BLOCK", "stdp.fused.WIDE_BLOCK"),
    *("brunel.fused.BLOCK", "brunel.broadcast.BLOCK"),
)


class DeviceArray:
    """As with CuPy's, values leave only through `get`."""

    def __init__(self, values):
        self._values, self.nbytes = values, values.nbytes
        self.data = SimpleNamespace(ptr=values.ctypes.data)
        self.get, self.sort = values.copy, values.sort

    def __len__(self):
        return len(self._values)

    def __getitem__(self, part):
        return DeviceArray(self._values[part])

    def __setitem__(self, places, values):
        self._values[places if isinstance(places, slice) else places.get()] = values.get()

    def copy(self):
        return DeviceArray(self.get())


def _stale(shape, dtype):
    values = np.empty(shape, dtype)
    values.view(np.uint8).fill(0xAB)
    return DeviceArray(values)


CUPY = SimpleNamespace(
    asarray=lambda values, order="K": DeviceArray(np.array(values, order=order)),
    empty=_stale,
    full=lambda shape, value, dtype: DeviceArray(np.full(shape, value, dtype)),
    zeros=lambda shape, dtype: DeviceArray(np.zeros(shape, dtype)),
    get_default_memory_pool=lambda: SimpleNamespace(total_bytes=lambda: GPU.memory_bytes),
    cuda=SimpleNamespace(
        Device=lambda index: contextlib.nullcontext(),
        get_current_stream=lambda: SimpleNamespace(ptr=0),
    ),
)


def load(source, gpu_index=0):
    return Module(source, GPU)


def install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", CUPY)
    # The real CuPy leaves these to load on first touch, and Hypothesis touches every module.
    for lazy in ("cupyx", "cupy.testing"):
        monkeypatch.delitem(sys.modules, lazy, raising=False)
    monkeypatch.setattr(runtime, "load_cuda", load)
    monkeypatch.setattr(runtime, "find_gpu", lambda index: GPU)


def requested_device(request, monkeypatch):
    if request.param == "emulated":
        install(monkeypatch)
        for block in BLOCK_SIZES:
            monkeypatch.setattr(f"spikefuse.{block}", 64)  # small networks then fill several
    return "cpu" if request.param == "cpu" else "cuda"
