"""A circuit's synapses, in rows by their source."""

import functools
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.runtime import Gpu
from spikefuse.stepping.memory import address, require_memory
from spikefuse.stepping.rows import starts_of

_on_gpu: "weakref.WeakKeyDictionary[Wiring, dict[Any, Any]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Wiring:
    """The kernels trust these arrays, and a CPU uses them in place.

    A synapse is line << delay_bits | delay, where a line is target * inputs + input. They ascend
    within each row.
    """

    starts: NDArray[np.int64]
    synapses: NDArray[Any]  # of 32 bits
    weights: NDArray[np.int32] | None = None  # without them, each is 1
    delay_bits: int = 0
    delay_range: tuple[int, int] = (0, 0)  # no delay lies outside

    @classmethod
    def of(
        cls,
        neurons: int,
        sources: NDArray[Any],
        lines: NDArray[Any],
        delays: NDArray[Any],
        weights: NDArray[Any],
    ) -> "Wiring":
        """From one value of each kind for each synapse, in any order."""
        span = (int(delays.min()), int(delays.max())) if len(delays) else (0, 0)
        bits = span[1].bit_length()
        keys = sources.astype(np.int64) << 32 | lines.astype(np.int64) << bits | delays
        order = np.argsort(keys)
        kept = None if (weights == 1).all() else weights[order].astype(np.int32)
        starts = starts_of(np.bincount(sources, minlength=neurons))
        return cls(starts, keys[order].astype(np.uint32), kept, bits, span)

    @classmethod
    def none(cls, delay_range: tuple[int, int] = (0, 0), weighted: bool = False) -> "Wiring":
        """Of one neuron, for a circuit that only serves to name its kernels."""
        empty = np.zeros(0, np.int32)
        return cls(np.zeros(2, np.int64), empty, empty if weighted else None, 0, delay_range)

    @property
    def on_gpu(self) -> dict[Any, Any]:
        """What the deliveries have made of it, which stays while it lives."""
        return _on_gpu.setdefault(self, {})

    def is_uploaded(self, gpu: Gpu) -> bool:
        return ("rows", gpu.index) in self.on_gpu

    def addresses(self, gpu: Gpu | None, arrays: Any) -> dict[str, int]:
        """Of its arrays on that device, by their fields in job.h."""
        if gpu is None:
            return {name: address(x) for name, x in self.arrays.items()}
        if not self.is_uploaded(gpu):
            require_memory("the network", self.size_bytes, gpu)
            self.on_gpu["rows", gpu.index] = {k: arrays.asarray(x) for k, x in self.arrays.items()}
        return {name: address(x) for name, x in self.on_gpu["rows", gpu.index].items()}

    @functools.cached_property
    def largest_weight(self) -> int:
        """In magnitude."""
        if self.weights is None:
            return 1
        return max(int(self.weights.max(initial=0)), -int(self.weights.min(initial=0)))

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """By their fields in job.h."""
        weights = {} if self.weights is None else {"weights": self.weights}
        return {"starts": self.starts, "synapses": self.synapses, **weights}

    @property
    def size_bytes(self) -> int:
        return sum(x.nbytes for x in self.arrays.values())
