"""Search until there is a model or the budget is spent."""

import math
import time
from typing import NamedTuple

from torch import Tensor

from spikefuse.arguments import require_instance, require_integer, require_positive, require_real
from spikefuse.choices import Fused, choose, parse_fused
from spikefuse.errors import InputError
from spikefuse.runtime import KernelError
from spikefuse.sat.formula import Formula
from spikefuse.sat.fused import kernel_sources
from spikefuse.sat.host import HostTeam
from spikefuse.sat.options import MOST_WALKERS, PROBSAT, Options, checked_options, flips_limit
from spikefuse.sat.race import Entrant, race
from spikefuse.sat.rules import Rule
from spikefuse.sat.teams import WalkersTeam, flip_ns
from spikefuse.sat.walkers import Walkers

_HEAD_START_SECONDS = 0.3  # of the order of what a process needs to load CuPy and start a GPU
_MOST_SIZE_FOR_HEAD_START = 2**26  # of all walkers; drawing their starts on a core would use it up


class Solution(NamedTuple):
    """If `satisfied` is false, nothing is known: the formula may still have a model."""

    satisfied: bool
    assignment: Tensor  # bool [variables] on the CPU: the model, or else the best that was found
    false_clauses: int
    flips: int  # of all walkers
    device: str

    def __bool__(self) -> bool:
        return self.satisfied


def solve(
    formula: Formula,
    walkers: int | None = None,
    *,
    seconds: float | None = 10.0,
    flips: int | None = None,
    head_start_seconds: float = _HEAD_START_SECONDS,
    seed: int = 0,
    rule: Rule = PROBSAT,
    restart_flips: int | None = None,
    keep_going: bool = False,
    device: str = "auto",
    threads: int | None = None,
    fused: Fused = "auto",
) -> Solution:
    """`flips` limits each walker, and None means no limit. Most options are those of `Walkers`.

    With `device="auto"` the CPU searches alone for a nominal `head_start_seconds`, and only then
    is a GPU looked for.
    """
    deadline = time.monotonic() + (
        math.inf if seconds is None else require_positive("seconds", seconds)
    )
    require_instance("formula", formula, Formula)
    limit = flips_limit("flips", flips, 0)
    if walkers is not None:
        walkers = require_integer("walkers", walkers, 1, MOST_WALKERS)
    if not 0 <= require_real("head_start_seconds", head_start_seconds) <= 1e9:
        raise InputError(f"`head_start_seconds` is from 0 to 1e9, not {head_start_seconds:g}")
    if keep_going:
        raise InputError("`solve` stops at the first model, so it takes no `keep_going`")
    options = checked_options(seed, rule, restart_flips, keep_going, threads)
    if formula.empty_clauses:
        limit = 0

    may_move = limit > 0 and device == "auto" and _gains_from_gpu(formula, walkers, options.threads)
    size = formula.variables + formula.literal_count
    is_crowd = may_move and walkers and walkers * size > _MOST_SIZE_FOR_HEAD_START
    host = None if is_crowd else _host(formula, walkers, limit, options, device, fused)
    may_move &= host is not None
    first = Entrant(host or _team(formula, walkers, options, device, fused), limit)
    head_ns = round(1e9 * head_start_seconds)
    if may_move:
        first.limit = min(limit, head_ns // first.team.flip_ns)
    leader = race(entrants := [first], deadline)

    is_open = leader.standing.false_clauses and time.monotonic() < deadline
    if may_move and is_open and not (walkers and first.until == limit):
        gpu = None
        if choose(lambda x: kernel_sources(x, formula), "auto", fused) == "cuda":
            gpu = _team(formula, walkers, options, "cuda", fused)
            entrants.insert(0, Entrant(gpu, limit, start_ns=head_ns))
        if not (gpu and walkers):
            first.limit = limit
        leader = race(entrants, deadline)

    assignment, checked = leader.team.answer()
    if checked != (claimed := leader.standing.false_clauses):
        raise KernelError(f"the search counts {claimed} false clauses, the host {checked}")
    all_flips = sum(x.standing.all_flips for x in entrants)
    return Solution(not checked, assignment, checked, all_flips, leader.team.device)


def _gains_from_gpu(formula: Formula, walkers: int | None, threads: int) -> bool:
    """Given walkers are the same on each device, and a core runs a few of them faster."""
    return not walkers or walkers * flip_ns(formula, "cpu") > threads * flip_ns(formula, "cuda")


def _host(
    formula: Formula, walkers: int | None, limit: int, options: Options, device: str, fused: Fused
) -> HostTeam | None:
    """None leaves it to `Walkers` to fall back, or to say what is wrong."""
    if device not in ("auto", "cpu") or not parse_fused(fused):
        return None
    try:
        return HostTeam(formula, walkers, limit, options)
    except KernelError:
        return None


def _team(
    formula: Formula, walkers: int | None, options: Options, device: str, fused: Fused
) -> WalkersTeam:
    return WalkersTeam(Walkers(formula, walkers, **options._asdict(), device=device, fused=fused))
