"""What every reader returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_NEURONS = 100_000_000
MAX_CONNECTIONS = 500_000_000


class NetworkFileError(ValueError):
    """The file is not a network that can be read; the message says why."""


@dataclass(frozen=True)
class Network:
    """Weighted connections among neurons 0 to `neurons` - 1, sorted by target and then source."""

    neurons: int
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]
