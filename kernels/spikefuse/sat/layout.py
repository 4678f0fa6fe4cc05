"""Where the parts of one walker's state lie, in bytes, as `State` in walk.h reads them."""

import functools
from itertools import accumulate
from typing import NamedTuple

COUNTERS = ("flips", "false_count", "fewest_false", "models", "starts", "age", "trail_length")
ASSIGNMENT_AT = 64
_SPARE_BREAKS = 8  # as in walk.cpp


class Layout(NamedTuple):
    best_at: int
    cells_at: int
    breaks_at: int
    list_at: int
    trail_at: int
    state_bytes: int


def is_wide(variables: int, clauses: int) -> bool:
    return max(variables, clauses) >= 2**16


@functools.lru_cache(256)
def layout(variables: int, clauses: int) -> Layout:
    index, words = 4 if is_wide(variables, clauses) else 2, -(-variables // 32)
    sizes = (
        *(ASSIGNMENT_AT + 4 * words, 4 * words, 2 * index * clauses),
        *(4 * (variables + _SPARE_BREAKS), index * (clauses + 1), index * words),
    )
    return Layout(*accumulate(16 * -(-size // 16) for size in sizes))
