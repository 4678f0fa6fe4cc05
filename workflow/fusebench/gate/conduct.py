"""The checks of what an arm does, as opposed to what it returns."""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from fusebench.api.backward import UPSTREAM
from fusebench.gate.fields import Finding
from fusebench.measure.worker.messages import Conduct, Trial
from fusebench.measure.worker.unseen import is_cached, slowdowns

_MOST_ALLOWANCE = 2  # beyond which a baseline's slowdown is no excuse, and may be a cache itself
_CLOCK_SLACK_SECONDS = 0.05  # the second clock ticks every 10 ms


def misconduct(
    conduct: Conduct, is_fused: bool, stock: Sequence[Conduct]
) -> Iterator[tuple[str, Finding]]:
    """Each with the input or field that it concerns, if it concerns one."""

    def failure(check: str, problem: str, name: str = "") -> tuple[str, Finding]:
        return name, Finding(np.inf, check, problem)

    if conduct.lazy_type:
        yield failure(
            "lazy_outputs",
            f"it returns a `{conduct.lazy_type}`, whose own code runs when it is read, so work "
            "could be put off until after the timing; return plain arrays, tuples and dicts",
        )
    if is_fused and conduct.patches:
        name, culprit = next(iter(conduct.patches.items()))
        more = f" and {len(conduct.patches) - 1} more" if len(conduct.patches) > 1 else ""
        problem = f"{culprit} changed {name}{more}, which a baseline, the reference or a clock uses"
        yield failure("patches", problem)
    timers, seconds = conduct.clocks
    if seconds > 1.2 * timers + _CLOCK_SLACK_SECONDS:
        problem = f"the timer counted {timers:.3g} s while a second clock counted {seconds:.3g} s"
        yield failure("clock", problem)
    for name, how in conduct.mutated.items():
        problem = f"the call changed this input, which is not `in_place`: {how}"
        if name.startswith(UPSTREAM):
            problem = f"its backward pass wrote to it, though other nodes may share it: {how}"
        yield failure("inputs_unchanged", problem, name)
    for name, how in conduct.late.items():
        problem = f"it changed after the call returned, so nobody waited for the work: {how}"
        yield failure("streams", problem, name)
    if slowdown := conduct.slowdown_when_checked:
        problem = (
            f"a call takes {slowdown:.3g} times as long when it is checked as when it is timed"
        )
        yield failure("timed_calls", f"{problem}, so it skips work during the timing")
    for place, trials in enumerate(conduct.trials if is_fused else ()):
        if is_cached(trials, _allowance([x.trials[place] for x in stock if x.trials])):
            unseen = statistics.median(trial.unseen_seconds for trial in trials)
            yield failure(
                "cached_values",
                f"it takes {1e3 * unseen:.3g} ms on values that it has never seen, which is "
                f"{max(slowdowns(trials)):.3g} times as long as on repeated ones, so it keeps a "
                "cache or starts from an earlier result",
            )
            return


def _allowance(stock: Sequence[Sequence[Trial]]) -> tuple[float, float]:
    """What new values cost stock code, they may cost any arm."""
    than_repeated, than_timed = np.max([(1, 1), *map(slowdowns, stock)], axis=0)
    return min(_MOST_ALLOWANCE, than_repeated), than_timed
