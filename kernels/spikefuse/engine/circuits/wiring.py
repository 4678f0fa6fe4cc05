"""A circuit's synapses, in rows by their source."""

import abc
import functools
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.runtime import Gpu, Source
from spikefuse.stepping.memory import address, require_memory
from spikefuse.stepping.rows import starts_of

_kept: "weakref.WeakKeyDictionary[Rows, dict[Any, Any]]" = weakref.WeakKeyDictionary()


class Rows(abc.ABC):
    """A synapse is line << delay_bits | delay, where a line is target * inputs + input.

    On a CPU they ascend within each row. The kernels trust them.
    """

    starts: NDArray[np.int64]
    delay_bits: int
    delay_range: tuple[int, int]  # no delay lies outside
    is_weighted: bool  # or else each weight is 1
    largest_weight: int  # in magnitude, at most

    @abc.abstractmethod
    def rows(self, first: int, end: int, gpu: Gpu | None, arrays: Any) -> dict[str, Any]:
        """Those of these sources on that device, by their fields in job.h."""

    def sources(self, on_gpu: bool) -> list[Source]:
        """The kernels that `rows` loads."""
        return []

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    @property
    def kept(self) -> dict[Any, Any]:
        """What the deliveries have made of it, which stays while it lives."""
        return _kept.setdefault(self, {})

    def needed_bytes(self, gpu: Gpu | None) -> int:
        """For `addresses`."""
        size = self.starts.nbytes + 4 * self.count * (1 + self.is_weighted)
        return 0 if ("rows", gpu and gpu.index) in self.kept else size

    def addresses(self, gpu: Gpu | None, arrays: Any) -> dict[str, int]:
        """Of all rows on that device, by their fields in job.h."""
        if (key := ("rows", gpu and gpu.index)) not in self.kept:
            require_memory("the network", self.needed_bytes(gpu), gpu)
            rows = self.rows(0, len(self.starts) - 1, gpu, arrays)
            self.kept[key] = {"starts": arrays.asarray(self.starts), **rows}
        return {name: address(x) for name, x in self.kept[key].items()}


class Wiring(Rows):
    """Rows that the host holds, and that a CPU uses in place."""

    def __init__(
        self,
        starts: NDArray[np.int64],
        synapses: NDArray[Any],  # of 32 bits
        weights: NDArray[np.int32] | None = None,
        delay_bits: int = 0,
        delay_range: tuple[int, int] = (0, 0),
    ) -> None:
        self.starts, self.delay_bits, self.delay_range = starts, delay_bits, delay_range
        self.is_weighted = weights is not None
        self._arrays = {"synapses": synapses} | ({} if weights is None else {"weights": weights})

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

    def rows(self, first: int, end: int, gpu: Gpu | None, arrays: Any) -> dict[str, Any]:
        some = slice(self.starts[first], self.starts[end])
        return {name: arrays.asarray(x[some]) for name, x in self._arrays.items()}

    def needed_bytes(self, gpu: Gpu | None) -> int:
        return super().needed_bytes(gpu) if gpu else 0

    @functools.cached_property
    def largest_weight(self) -> int:  # type: ignore[override]
        weights = self._arrays.get("weights", np.ones(1, np.int32))
        return max(int(weights.max(initial=0)), -int(weights.min(initial=0)))
