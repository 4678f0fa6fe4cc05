"""The launch of scatter.cu, which takes any size of network and any delay."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spikefuse import runtime
from spikefuse.connectome.trial import Setup
from spikefuse.stepping.device import Device
from spikefuse.stepping.memory import address
from spikefuse.stepping.precision import strict_source

BLOCK = 576  # two of these take a fly's brain through a window in one pass, on 132 multiprocessors
_RESIDENT = {"float32": 2, "float64": 1}  # blocks on a multiprocessor, as its registers allow
_MAX_WINDOW, _COUNTS = 18, 20  # kWindow and 4 * kQuads of cell.cuh


def kernel_source(precision: str) -> runtime.Source:
    return _source(precision, BLOCK)


@functools.cache
def _source(precision: str, block: int) -> runtime.Source:
    source = strict_source(Path(__file__).with_name("scatter.cu"), precision)
    return source.specialised(BLOCK=block, RESIDENT=_RESIDENT[precision])


class Scatter:
    """The trials of a launch run side by side. Launches take turns in one ring of arrivals."""

    def __init__(self, setup: Setup) -> None:
        self.device, self._setup = Device(kernel_source(setup.precision)), setup
        self._window = min(setup.model.delay_steps, _MAX_WINDOW)
        self._slots = math.ceil(setup.model.delay_steps / self._window) + 1

    def needed_bytes(self, trials: int) -> int:
        wiring = self.device.upload_bytes(self._setup.connectome, self._setup.connectome.arrays)
        return wiring + 4 * (_COUNTS + 1) * self._places(trials)

    def allocate(self, trials: int) -> None:
        connectome, cupy = self._setup.connectome, self.device.arrays
        ring = [cupy.zeros(self._places(trials) * x, np.int32) for x in (_COUNTS, 1)]
        self._arrays = [*self.device.kept(connectome, connectome.arrays), *ring]

    def launch(self, trials: int, arguments: Sequence[int]) -> None:
        device, cells = self.device, trials * self._setup.connectome.neurons
        assert device.gpu
        resident = device.gpu.multiprocessors * _RESIDENT[self._setup.precision]
        own = (*map(address, self._arrays), self._window, self._slots)
        blocks = min(resident, math.ceil(cells / BLOCK))
        device.kernel.launch_cooperative(blocks, BLOCK, (*own, *arguments), device.stream)

    def _places(self, trials: int) -> int:
        return self._slots * trials * self._setup.connectome.neurons
