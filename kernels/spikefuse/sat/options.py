"""What decides a walker's flips, and how many threads make them."""

from typing import NamedTuple

import torch

from spikefuse.arguments import require_instance, require_integer, require_seed, require_threads
from spikefuse.errors import InputError
from spikefuse.sat.rules import ProbSat, Rule

MOST_FLIPS, MOST_WALKERS = 2**61, 2**24
PROBSAT = ProbSat()


class Options(NamedTuple):
    seed: int
    rule: Rule
    restart_flips: int
    keep_going: bool
    threads: int


def checked_options(
    seed: int, rule: Rule, restart_flips: int | None, keep_going: bool, threads: int | None
) -> Options:
    require_instance("keep_going", keep_going, bool)
    if not isinstance(rule, Rule):
        raise InputError(f"`rule` is ProbSat() or WalkSat(), not {rule!r:.60}")
    return Options(
        require_seed(seed),
        rule,
        flips_limit("restart_flips", restart_flips, 1),
        keep_going,
        require_threads(threads) or torch.get_num_threads(),
    )


def flips_limit(name: str, flips: int | None, least: int) -> int:
    return MOST_FLIPS if flips is None else require_integer(name, flips, least, MOST_FLIPS)
