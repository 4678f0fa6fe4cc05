"""Lay a circuit's synapses out for a GPU's kernel, with that kernel's own `partition`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from spikefuse.engine.circuits.delivery import Job, Shape, packed
from spikefuse.runtime import Gpu
from spikefuse.stepping.memory import address, current_stream

_SYNAPSES_AT_ONCE = 1 << 24


class Partition:
    """`sizes` has the words of each array that it fills, by its field in job.h."""

    def __init__(
        self, shape: Shape, gpu: Gpu, sizes: Mapping[str, int], job: Job, key: tuple[Any, ...]
    ) -> None:
        """With the same wiring and `key`, the arrays are the same."""
        self._shape, self._gpu, self._sizes, self._job = shape, gpu, sizes, job
        self._key = "partition", gpu.index, *key

    @property
    def needed_bytes(self) -> int:
        wiring = self._shape.wiring
        words = sum(self._sizes.values()) + 2 * min(wiring.count, _SYNAPSES_AT_ONCE)
        return 0 if self._key in wiring.kept else 4 * words + wiring.starts.nbytes

    def fields(self, kernel: Any, block: int, arrays: Any) -> Callable[[], Job]:
        """The function keeps the arrays alive. A wiring keeps only its latest ones."""
        kept = self._shape.wiring.kept
        if self._key not in kept:
            for other in [x for x in kept if x[0] == "partition"]:
                del kept[other]
            kept[self._key] = self._filled(kernel, block, arrays)
        filled = kept[self._key]
        return lambda: self._job | {name: address(x) for name, x in filled.items() if len(x)}

    def _filled(self, kernel: Any, block: int, arrays: Any) -> dict[str, Any]:
        """A few rows at a time, so that the synapses never take twice their memory."""
        wiring, first = self._shape.wiring, 0
        filled = {name: arrays.empty(size, np.uint32) for name, size in self._sizes.items()}
        starts = arrays.asarray(wiring.starts)
        while first < self._shape.neurons:
            beyond = wiring.starts.searchsorted(wiring.starts[first] + _SYNAPSES_AT_ONCE, "right")
            end = max(int(beyond) - 1, first + 1)
            given = {"starts": starts, **wiring.rows(first, end, self._gpu, arrays)}
            job = self._shape.job | self._job | {name: address(x) for name, x in given.items()}
            own = np.array([first, *map(address, filled.values())], np.uint64).tobytes()
            kernel.launch((end - first, 1, 1), block, own + packed(job), current_stream(arrays))
            starts[:1].get()  # waits, since later calls may use other streams
            first = end
            del given
        return {"starts": starts, **filled}
