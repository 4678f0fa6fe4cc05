"""Formulas for the tests of spikefuse.sat, with the options of a search on each."""

import random

from spikefuse.sat import Formula, WalkSat


def random_formula(variables, clauses, lengths=(3,), seed=0):
    """Literals may repeat in a clause, or meet their negation."""
    draw = random.Random(seed)
    literals = [n for n in range(-variables, variables + 1) if n]
    return Formula(
        [draw.choices(literals, k=draw.choice(lengths)) for _ in range(clauses)], variables
    )


def with_long_clauses():
    """Units keep the long clauses false, and variable 1 is in more than a warp of clauses."""
    units = [[-n] for n in range(1, 71)] * 2
    return Formula([*units, range(1, 71), range(2, 36), *([1, n] for n in range(30, 71))])


CASES = {
    "3-sat": (random_formula(70, 330), {}),
    "walksat": (random_formula(33, 160), {"rule": WalkSat(0.4)}),
    "mixed": (random_formula(40, 150, (1, 2, 3, 5, 9)), {"restart_flips": 25}),
    "easy": (random_formula(20, 50), {}),
    "going": (random_formula(20, 50), {"keep_going": True}),
    "long": (with_long_clauses(), {}),
    "long-walksat": (with_long_clauses(), {"rule": WalkSat()}),
    "nothing": (Formula([]), {"keep_going": True}),
    "empty-clause": (Formula([[1, -2], [], [2]]), {}),
}
