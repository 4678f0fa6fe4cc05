"""What every reader returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.io.labels import Labels

MAX_NEURONS = 100_000_000
MAX_CONNECTIONS = 500_000_000

Ids = NDArray[Any]  # int64, or text


class Kind(NamedTuple):
    """The rows of one kind, in a file that has more than chemical synapses."""

    column: str
    value: str
    rows: int
    synapses: float


class Delayed(NamedTuple):
    """Connections that have a delay each. Those of one pair stay apart, and are in any order."""

    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]
    delays_ms: NDArray[np.float64]


@dataclass(frozen=True)
class Network:
    """Weighted connections among neurons 0 to `neurons` - 1, sorted by target and then source."""

    neurons: int
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]
    ids: Ids | None = None  # of each neuron; None if it is known only by its number
    rows: int | None = None  # the file's rows that were kept, before repeated pairs were summed
    synapses: float | None = None  # of those rows: their `nsyns`, or else their unsigned weights
    notes: tuple[str, ...] = ()  # how the file was understood
    delay_ms: float | None = None  # of every connection, if the file gives one
    kinds: tuple[Kind, ...] = ()
    unsettled: tuple[str, ...] = ()  # what the user must decide before it can be simulated
    delayed: Delayed | None = None  # what is simulated, if the delays differ
    labels: Labels = field(default_factory=Labels)

    @property
    def connections(self) -> int:
        return len(self.weights)
