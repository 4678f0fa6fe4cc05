"""Advance teams in turns, until one has a model or the budget is spent."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from spikefuse.sat.teams import Standing, Team

_FIRST_FLIPS, _SHORT_SECONDS = 4096, 0.05
_NOT_STARTED = Standing(0, 0, 0)


@dataclass(slots=True)
class Entrant:
    team: Team
    limit: int  # of each walker's flips
    start_ns: int = 0  # on the nominal clock
    until: int = 0
    standing: Standing = _NOT_STARTED

    def rank(self) -> tuple[int, int]:
        """Of two models, the one that came first on the nominal clock counts."""
        false_clauses, flips, _ = self.standing
        return false_clauses, self.start_ns + flips * self.team.flip_ns


def race(entrants: Sequence[Entrant], deadline: float) -> Entrant:
    """The best. The race goes on from where the first entrant is. A GPU's team must be that
    one, so that it works while the CPU does.
    """
    first = entrants[0]
    now_ns = first.start_ns + first.until * first.team.flip_ns
    turn_ns = min([max(1, _FIRST_FLIPS // x.team.batches) * x.team.flip_ns for x in entrants])
    # The clock and Ctrl-C are seen only between turns, so each is sized by the last one's time.
    while True:
        began, now_ns, is_spent = time.monotonic(), now_ns + turn_ns, True
        for x in entrants:
            x.until = min(x.limit, (now_ns - x.start_ns) // x.team.flip_ns)
            x.team.advance(x.until)
            is_spent &= x.until == x.limit
        for x in entrants:
            x.standing = x.team.standing()
        leader, now = min(entrants, key=Entrant.rank), time.monotonic()
        if not leader.standing.false_clauses or is_spent or now >= deadline:
            return leader
        if now - began < _SHORT_SECONDS:
            # A team with a model waits for the other's turn to end, so two take shorter turns.
            turn_ns *= 4 if len(entrants) == 1 else 2
