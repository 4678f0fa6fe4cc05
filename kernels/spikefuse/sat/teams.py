"""A team is the walkers that `solve` runs on one device.

Teams are compared on a nominal clock, which follows from the formula alone. So the team that wins
does not depend on the machine's load.
"""

from typing import NamedTuple, Protocol

from torch import Tensor

from spikefuse.sat.formula import Formula
from spikefuse.sat.scoring import false_clauses
from spikefuse.sat.walkers import Walkers


class Standing(NamedTuple):
    false_clauses: int  # the fewest so far
    best_flips: int  # of the walker that had them
    all_flips: int


class Team(Protocol):
    device: str
    flip_ns: int  # for one flip of every walker, on the nominal clock
    batches: int  # into which its walkers fall, since not all can run at once

    def advance(self, until: int) -> None:
        """To that many flips for each walker, or to the first model. It need not wait."""

    def standing(self) -> Standing: ...

    def answer(self) -> tuple[Tensor, int]:
        """The best assignment as of `standing`, and its false clauses counted anew."""


def flip_ns(formula: Formula, device: str) -> int:
    """Of one walker. On 3-SAT it is about 60 ns on a core, and 1.7 µs on a warp of an H100."""
    occurrences = formula.literal_count // (formula.variables or 1)
    return 1500 + 15 * occurrences if device == "cuda" else 24 + 3 * occurrences


class WalkersTeam:
    def __init__(self, walkers: Walkers) -> None:
        self._walkers, self._until, self.device = walkers, 0, walkers.device.type
        self.batches = -(-walkers.count // walkers.enough())
        self.flip_ns = self.batches * flip_ns(walkers.formula, self.device)

    def advance(self, until: int) -> None:
        self._walkers.advance(until - self._until, stop_at_model=True)
        self._until = until

    def standing(self) -> Standing:
        self._best, flips = self._walkers.best(), self._walkers.flips.cpu()
        return Standing(self._best.false_clauses, int(flips[self._best.walker]), int(flips.sum()))

    def answer(self) -> tuple[Tensor, int]:
        assignment = self._best.assignment.cpu()
        return assignment, int(false_clauses(self._walkers.formula, assignment))
