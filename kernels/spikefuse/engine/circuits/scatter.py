"""The launch of scatter.cu, which takes any size of circuit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from spikefuse import runtime
from spikefuse.engine.circuits.delivery import Job, Shape, packed
from spikefuse.engine.circuits.partition import Partition
from spikefuse.engine.layout import WARP
from spikefuse.runtime import Gpu, Source
from spikefuse.stepping.memory import current_stream

MOST_BLOCK = 1024
_LEAST_CELLS = 128  # of a block, since each block lengthens the barrier
_CACHED_BYTES = 24 << 20
_LEAST_STAGES, _LEAST_STAGE = 4, 8  # and the synapses in the mean one
_SORTERS = 256
_LEAST_HUB, _LEAST_LARGEST_HUB = 2048, 16_384  # without a large one, their barrier does not pay
_HUB_WORDS = 256  # as in global_ring.cuh


class Scatter:
    """The trials of a launch run side by side."""

    def __init__(self, shape: Shape, gpu: Gpu) -> None:
        self.gpu, self.source, self._shape = gpu, self.source_for(shape), shape
        self._slots = shape.window * (1 + math.ceil((shape.longest + 1) / shape.window))
        self._partition = _partition(shape, gpu)
        has_hubs = not self._partition and np.diff(shape.wiring.starts).max() >= _LEAST_LARGEST_HUB
        self._hub = _LEAST_HUB if has_hubs else 0

    @staticmethod
    def source_for(shape: Shape) -> Source:
        return shape.source("scatter.cu", {"BLOCK": _block(shape), "WINDOW": shape.window})

    def most_trials(self, wanted: int) -> int:
        return max(wanted, 1)

    def at_once(self, trials: int) -> int:
        return 1

    def needed_bytes(self, trials: int) -> int:
        wiring, staged = self._shape.wiring, self._partition
        uploaded = staged.needed_bytes if staged else wiring.needed_bytes(self.gpu)
        return 8 * self.scratch_words(trials) + uploaded

    def scratch_words(self, trials: int) -> int:
        """`Ring` of global_ring.cuh."""
        shape, code = self._shape, self._shape.code
        sums, cells = shape.window * code.inputs, trials * shape.pitch
        window_bytes = 4 * (sums + -sums % 4) + 1 if shape.is_marked else 4 * sums
        cell_bytes = 8 * code.kicks + window_bytes * self._slots // shape.window
        return _HUB_WORDS + (cells + -cells % 16) * cell_bytes // 8

    def prepare(self, arrays: Any) -> Callable[[Job], None]:
        module, block = runtime.load_cuda(self.source, self.gpu.index), _block(self._shape)
        kernel = module.kernel("advance")
        own = (
            self._partition.fields(module.kernel("partition"), _SORTERS, arrays)
            if self._partition
            else self._shape.wiring.addresses(self.gpu, arrays).copy
        )

        def launch(job: Job) -> None:
            blocks = min(self.gpu.multiprocessors, math.ceil(job["cells"] / _LEAST_CELLS))
            job |= own() | {"slots": self._slots, "hub_synapses": self._hub}
            kernel.launch_cooperative(blocks, block, packed(job), current_stream(arrays))

        return launch


def _partition(shape: Shape, gpu: Gpu) -> Partition | None:
    """Into the stages of stages.cuh, if the ring outgrows L2 and a stage is worth its look-up."""
    stages, wiring = (shape.longest + 1) // shape.window, shape.wiring
    ring_bytes = 4 * shape.neurons * shape.code.inputs * (shape.longest + 1)
    is_worth = stages >= _LEAST_STAGES and wiring.count >= _LEAST_STAGE * stages * shape.neurons
    if ring_bytes <= _CACHED_BYTES or not is_worth:
        return None
    sizes = {"cuts": shape.neurons * (stages + 1), "synapses": wiring.count}
    sizes["weights"] = wiring.count * wiring.is_weighted
    return Partition(shape, gpu, sizes, {"stages": stages}, ("stages", shape.window, shape.delay))


def _block(shape: Shape) -> int:
    """It leaves each thread 64, 80 or 128 registers."""
    if not shape.code.is_short or shape.code.state_bytes > 16:
        return MOST_BLOCK // 2
    return WARP * (3 * MOST_BLOCK // 4 // WARP) if shape.is_marked else MOST_BLOCK
