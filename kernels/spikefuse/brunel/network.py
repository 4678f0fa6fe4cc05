"""The recurrent synapses, at four bytes each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_integer
from spikefuse.stepping.delays import DelayKind, Delays, nearest_steps
from spikefuse.stepping.immutable import Immutable
from spikefuse.stepping.rows import Fields, given_pairs, random_rows, row_numbers, starts_of

MAX_NEURONS = 1 << 24  # a target shares its word with a delay


@dataclass(frozen=True, eq=False, init=False)
class Network(Immutable):
    """Made by `random` or `from_edges`. It owns the time step, since delays are whole steps."""

    starts: NDArray[np.int64]  # of each source's synapses
    synapses: NDArray[np.uint32]  # target << 8 | delay, ascending for each source
    delay_range: tuple[int, int]  # no delay lies outside
    dt_ms: float

    @classmethod
    def random(
        cls,
        neurons: int,
        *,
        delays: DelayKind = "homogeneous",
        delay_ms: float = 2,
        in_degree: int = 1000,
        dt_ms: float = 0.1,
        seed: int = 0,
    ) -> "Network":
        """Each ordered pair, a neuron and itself included, has the chance in_degree / neurons."""
        neurons = require_integer("neurons", neurons, 1, MAX_NEURONS)
        in_degree = require_integer("in_degree", in_degree, 1, MAX_NEURONS)
        spread = Delays.around(delay_ms, delays, dt_ms)

        def describe(targets: NDArray[np.int64], generator: np.random.Generator) -> Fields:
            return [_packed(targets, spread.draw(len(targets), generator))]

        starts, (synapses,) = random_rows(neurons, neurons, in_degree, seed, describe)
        return cls._of(starts, synapses, spread.span, float(dt_ms))

    @classmethod
    def from_edges(
        cls,
        neurons: int,
        sources: ArrayLike,
        targets: ArrayLike,
        delays_ms: ArrayLike,
        *,
        dt_ms: float = 0.1,
    ) -> "Network":
        """Delays are rounded to the nearest step. A repeated pair counts each time."""
        neurons = require_integer("neurons", neurons, 1, MAX_NEURONS)
        rows, columns = given_pairs(sources, neurons, targets, neurons)
        steps = nearest_steps(delays_ms, len(rows), dt_ms)
        synapses = np.sort(rows << 32 | _packed(columns, steps)).astype(np.uint32)
        span = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
        return cls._of(
            starts_of(np.bincount(rows, minlength=neurons)), synapses, span, float(dt_ms)
        )

    @property
    def neurons(self) -> int:
        return len(self.starts) - 1

    def edges(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint8]]:
        """Sources, targets, and delays in steps."""
        targets = (self.synapses >> 8).astype(np.int32)
        return row_numbers(self.starts), targets, self.synapses.astype(np.uint8)


def _packed(targets: NDArray[np.int64], delays: NDArray[np.uint8]) -> NDArray[np.uint32]:
    words = targets.astype(np.uint32)
    words <<= 8
    words |= delays
    return words
