"""Drive the exact CUDA kernel."""

from pathlib import Path

import numpy as np

from spikefuse import runtime
from spikefuse.connectome.exact.case import DELAY_STEPS, REFRACTORY_STEPS, Case
from spikefuse.connectome.exact.operands import Operands
from spikefuse.connectome.exact.stepper import Trace
from spikefuse.stepping.memory import current_stream
from spikefuse.stepping.precision import strict_source


def kernel_source(precision: str) -> runtime.Source:
    return strict_source(Path(__file__).with_name("stepper.cu"), precision)


class GpuStepper:
    """The kernel for one precision, loaded on the first visible GPU."""

    def __init__(self, precision: str) -> None:
        self.module = runtime.load_cuda(kernel_source(precision))
        self.allocated_bytes = self.reserved_bytes = 0  # by the latest trace

    def trace(self, case: Case, operands: Operands) -> Trace:
        import cupy

        real, cells, targets = operands.v.dtype, len(operands.v), case.arrays["dst"]
        order = np.argsort(targets, kind="stable")
        given = (
            np.array([*operands.coefficients.values()], real),
            np.searchsorted(targets[order], np.arange(cells + 1)).astype(np.int64),
            *(case.arrays["src"][order], operands.weights[order], case.arrays["requests"]),
            *(operands.external, operands.v, operands.g),
        )
        with cupy.cuda.Device(self.module.gpu.index):
            results = [cupy.empty((case.steps, 3, cells), real)]
            results += [cupy.empty((case.steps, cells), bool) for _ in ("fired", "awake")]
            buffers = [*(cupy.asarray(x, order="C") for x in given), *results]
            arguments = (*(x.data.ptr for x in buffers), case.steps, DELAY_STEPS, REFRACTORY_STEPS)
            stream = current_stream(cupy)
            self.module.kernel("trace").launch((1, 1, 1), cells, arguments, stream)
            self.allocated_bytes = sum(x.nbytes for x in buffers)
            self.reserved_bytes = cupy.get_default_memory_pool().total_bytes()
            return Trace(*(x.get() for x in results))
