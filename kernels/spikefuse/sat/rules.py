"""How a walker chooses among the variables of a false clause.

A variable's *break count* is the number of true clauses that flipping it would make false.
"""

import functools
from dataclasses import dataclass

from spikefuse.arguments import require_real
from spikefuse.errors import InputError

BREAK_CLASSES = 64  # as in walk.h; higher counts weigh as much as the last
_BASES = {4: 2.85, 5: 3.7, 6: 5.1, 7: 5.4}  # by clause length, from Balint and Schöning (2012)


@dataclass(frozen=True)
class WalkSat:
    """A variable that breaks nothing; else any with the chance `noise`, or one breaking least."""

    noise: float = 0.57

    def __post_init__(self) -> None:
        if not 0 <= require_real("noise", self.noise) <= 1:
            raise InputError(f"`noise` is from 0 to 1, not {self.noise:g}")

    @property
    def odds(self) -> int:
        """Out of 2**16."""
        return round(self.noise * 2**16)


@dataclass(frozen=True)
class ProbSat:
    """With weight (0.9 + breaks) ** -2.06, or for clauses longer than 3, base ** -breaks."""


Rule = ProbSat | WalkSat


@functools.cache
def probsat_weights(longest_clause: int) -> tuple[int, ...]:
    """Integers, so that every device makes the same choice. A clause's sum fits 32 bits."""
    top, base = 2**31 // max(longest_clause, 128), _BASES.get(min(longest_clause, 7))
    shares = (base**-n if base else (1 + n / 0.9) ** -2.06 for n in range(BREAK_CLASSES))
    return tuple(max(1, round(top * share)) for share in shares)
