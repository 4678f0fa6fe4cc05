"""Stand-ins for CuPy and a small GPU, under which `.cu` files and their drivers run on the CPU."""

import contextlib
import ctypes
import functools
import sys
import tempfile
from array import array
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from spikefuse import runtime

GPU = runtime.Gpu(0, "Emulated GPU", "GPU-0", 90, 3, 1 << 30, 227 << 10)
GPUS = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
WORDS = 32  # kArguments of the header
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


@functools.cache
def load(source):
    with tempfile.TemporaryDirectory() as folder:
        wrapper = Path(folder, "emulated.cpp")
        files = (Path(__file__).with_name("cooperative_groups.h"), source.path)
        wrapper.write_text("".join(f'#include "{path}"\n' for path in files))
        binary = runtime.build_cpu(replace(source, path=wrapper))
    library = ctypes.CDLL(str(binary.path))

    def kernel(name):
        def run(blocks, threads, arguments, stream):
            assert blocks > 0 and 0 < threads <= 1024
            words = (ctypes.c_uint64 * WORDS)(*arguments)
            library.emulate(getattr(library, name), words, *map(ctypes.c_int64, (blocks, threads)))

        def launch(grid, threads, arguments, stream):
            run(grid[0], threads, array("q", arguments), stream)

        def launch_cooperative(blocks, threads, arguments, stream, shared_bytes=0):
            assert blocks <= 2 * GPU.multiprocessors and shared_bytes <= GPU.shared_bytes_per_block
            run(blocks, threads, arguments, stream)

        return SimpleNamespace(launch=launch, launch_cooperative=launch_cooperative)

    return SimpleNamespace(source=source, gpu=GPU, binary=binary, kernel=kernel)


def install(monkeypatch):
    monkeypatch.setenv("CPATH", str(Path(__file__).parent))
    monkeypatch.setitem(sys.modules, "cupy", CUPY)
    monkeypatch.setattr(runtime, "load_cuda", load)
    monkeypatch.setattr(runtime, "find_gpu", lambda index: GPU)


def requested_device(request, monkeypatch):
    if request.param == "emulated":
        install(monkeypatch)
        for block in BLOCK_SIZES:
            monkeypatch.setattr(f"spikefuse.{block}", 64)  # small networks then fill several
    return "cpu" if request.param == "cpu" else "cuda"
