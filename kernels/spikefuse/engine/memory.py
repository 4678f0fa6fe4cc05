"""A kernel's memory. All of it is planned first, so that a model too large is refused whole."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spikefuse.runtime import Gpu
from spikefuse.stepping.memory import address, require_memory


@dataclass(eq=False)
class Block:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    host: NDArray[Any] | None  # what it starts as; zeros without it
    device: Any = None  # on a CPU, `host` itself

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def address(self) -> int:
        return address(self.device)


class Memory:
    def __init__(self, gpu: Gpu | None) -> None:
        self.gpu = gpu
        self._blocks: list[Block] = []
        self.arrays: Any = np
        if gpu:
            import cupy

            self.arrays = cupy

    def current(self) -> contextlib.AbstractContextManager[Any]:
        return self.arrays.cuda.Device(self.gpu.index) if self.gpu else contextlib.nullcontext()

    def holding(self, values: NDArray[Any]) -> Block:
        assert values.flags.c_contiguous
        self._blocks.append(Block(values.shape, values.dtype, values))
        return self._blocks[-1]

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Block:
        self._blocks.append(Block(shape, np.dtype(dtype), None))
        return self._blocks[-1]

    @property
    def needed_bytes(self) -> int:
        return sum(x.size_bytes for x in self._blocks if self.gpu or x.host is None)

    def allocate(self) -> None:
        require_memory("this model", self.needed_bytes, self.gpu)
        for block in self._blocks:
            if block.host is None:
                block.device = self.arrays.zeros(block.shape, block.dtype)
            else:
                block.device = self.arrays.asarray(block.host)

    def pinned(self, size_bytes: int) -> NDArray[np.uint8]:
        """On the host. A kernel can use it at the same address."""
        if not self.gpu:
            return np.empty(size_bytes, np.uint8)
        return np.frombuffer(self.arrays.cuda.alloc_pinned_memory(size_bytes), np.uint8, size_bytes)

    def read(self, values: Any) -> NDArray[Any]:
        """Of a block's `device`, or of a part of it. On a CPU it is no copy."""
        found: NDArray[Any] = values.get() if self.gpu else values
        return found

    def read_into(self, values: Any, out: NDArray[Any]) -> None:
        if values is not out and out.size:
            if self.gpu and out.flags.c_contiguous:
                values.get(out=out)
            else:
                out[...] = self.read(values)

    def write(self, to: Any, values: NDArray[Any]) -> None:
        if to is not values and values.size:
            if self.gpu:
                to.set(values)
            else:
                to[...] = values

    def clear(self, values: Any) -> None:
        values.fill(0)  # CuPy does that with a memset, and compiles nothing
