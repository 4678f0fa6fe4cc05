"""The order in which clocks are due. A tick is a time at which at least one is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p

MOST_CLOCKS = 64
MOST_LISTED = 1 << 14
_TOLERANCE = 1e-4  # of a step, within which two times are the same


@dataclass(frozen=True)
class Ticks:
    first: int
    count: int
    steps_before: Sequence[int]  # of each clock
    due: NDArray[np.uint64] | None  # bit c of a tick: clock c is due; None for a single clock

    def steps_at(self, clock: int, tick: int) -> int:
        """How many the clock has done before that tick."""
        passed = tick - self.first
        if self.due is not None:
            passed = int(np.count_nonzero(self.due[:passed] >> np.uint64(clock) & np.uint64(1)))
        return self.steps_before[clock] + passed

    def is_due(self, clock: int, tick: int) -> bool:
        return self.due is None or bool(int(self.due[tick - self.first]) >> clock & 1)

    def due_for(self, clock: int) -> Sequence[int]:
        if self.due is None:
            return range(self.first, self.first + self.count)
        found = np.flatnonzero(self.due >> np.uint64(clock) & np.uint64(1))
        return (self.first + found).tolist()  # type: ignore[no-any-return]


def next_ticks(
    clocks: Sequence[p.Clock], first: int, done: Sequence[int], wanted: Sequence[int], most: int
) -> Ticks:
    """Up to `most`, between the steps that each clock has done and those that it is to do."""
    if len(clocks) == 1:
        return Ticks(first, min(wanted[0] - done[0], most), done, None)
    most = min(most, MOST_LISTED)
    times, bits = [], []
    for at, clock in enumerate(clocks):
        steps = clock.first_step + np.arange(done[at], min(wanted[at], done[at] + most))
        times.append(clock.time_at(steps))
        bits.append(np.full(len(steps), 1 << at, np.uint64))
    merged = np.concatenate(times)
    order = np.argsort(merged, kind="stable")
    gaps = np.diff(merged[order], prepend=-np.inf)
    starts = np.flatnonzero(gaps >= _TOLERANCE * min(clock.dt for clock in clocks))
    due = np.bitwise_or.reduceat(np.concatenate(bits)[order], starts)[:most]
    return Ticks(first, len(due), done, due)
