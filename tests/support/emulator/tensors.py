"""Make the torch-based drivers launch their `.cu` files, emulated, on CPU tensors."""

import contextlib
import ctypes
import functools
import struct
from dataclasses import replace

import pytest
import torch

from spikefuse import runtime
from spikefuse.currents import cuda, selection
from spikefuse.tensors import launching
from spikefuse.ternary import products

from . import GPU
from .arrays import CUPY
from .modules import Module


class Stream(runtime.Stream):
    def __init__(self):
        self.handle = 0

    def zero(self, address, size_bytes):
        ctypes.memset(address, 0, size_bytes)


@contextlib.contextmanager
def emulated(shared_bytes=4096):
    """The default makes tiles of 120 pairs, so that small networks have several."""
    gpu = replace(GPU, shared_bytes_per_block=shared_bytes)
    with pytest.MonkeyPatch.context() as patch, _stale_allocations():
        load = functools.cache(lambda source, gpu_index=0: Module(source, gpu))
        for module in (runtime, runtime.modules, cuda):
            patch.setattr(module, "load_cuda", load)
        for name in ("_gpu_index", "_make_current", "_stream"):
            patch.setattr(launching, name, lambda _: 0)
        patch.setattr("cupy.cuda.Device", CUPY.cuda.Device)  # which says what memory is free
        patch.setattr(products, "_gpu", lambda index: gpu)
        patch.setattr(products, "tensor_map", _tensor_map)
        patch.setattr(selection, "_kernel_kind", lambda device: "cuda")
        patch.setattr(cuda.CudaBackend, "stream", lambda backend: Stream())
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
        patch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: False, raising=False)
        yield


def _tensor_map(address, itemsize, shape, box, gpu_index):
    """As in hopper.h."""
    assert address % 16 == shape[1] * itemsize % 16 == 0 < min(shape) and max(box) <= 256
    return struct.pack("6q80x", address, itemsize, *shape, *box)


@contextlib.contextmanager
def _stale_allocations():
    """In deterministic mode `torch.empty` holds NaNs. The public switch imports the compiler."""
    before = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before, warn_only=warn_only)
