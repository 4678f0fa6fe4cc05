"""The launch of scatter.cu, which takes any size of circuit."""

import math
from collections.abc import Callable
from typing import Any

from spikefuse import runtime
from spikefuse.engine.circuits.delivery import Job, Shape, packed
from spikefuse.engine.layout import WARP
from spikefuse.runtime import Gpu, Source
from spikefuse.stepping.memory import current_stream

MOST_BLOCK = 1024
_LEAST_CELLS = 128  # of a block, since each block lengthens the barrier


class Scatter:
    """The trials of a launch run side by side."""

    def __init__(self, shape: Shape, gpu: Gpu) -> None:
        self.gpu, self.source, self._shape = gpu, self.source_for(shape), shape
        self._slots = shape.window * (1 + math.ceil((shape.longest + 1) / shape.window))

    @staticmethod
    def source_for(shape: Shape) -> Source:
        return shape.source("scatter.cu", {"BLOCK": _block(shape), "WINDOW": shape.window})

    def most_trials(self, wanted: int) -> int:
        return max(wanted, 1)

    def at_once(self, trials: int) -> int:
        return 1

    def needed_bytes(self, trials: int) -> int:
        return 8 * self.scratch_words(trials) + self._shape.wiring.needed_bytes(self.gpu)

    def scratch_words(self, trials: int) -> int:
        """`Ring` of global_ring.cuh."""
        shape, code = self._shape, self._shape.code
        sums = shape.window * code.inputs
        if shape.is_marked:
            sums += -sums % 4 + 1
        cells = trials * shape.pitch
        return (cells + -cells % 4) // 2 * (2 * code.kicks + sums * self._slots // shape.window)

    def prepare(self, arrays: Any) -> Callable[[Job], None]:
        kernel = runtime.load_cuda(self.source, self.gpu.index).kernel("advance")
        own, block = self._shape.wiring.addresses(self.gpu, arrays), _block(self._shape)

        def launch(job: Job) -> None:
            blocks = min(self.gpu.multiprocessors, math.ceil(job["cells"] / _LEAST_CELLS))
            job |= own | {"slots": self._slots}
            kernel.launch_cooperative(blocks, block, packed(job), current_stream(arrays))

        return launch


def _block(shape: Shape) -> int:
    """It leaves each thread 64, 80 or 128 registers."""
    if not shape.code.is_short or shape.code.state_bytes > 16:
        return MOST_BLOCK // 2
    return WARP * (3 * MOST_BLOCK // 4 // WARP) if shape.is_marked else MOST_BLOCK
