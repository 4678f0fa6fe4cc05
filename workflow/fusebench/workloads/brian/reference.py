"""Run a script on Brian's runtime, and derive from those runs what the gate demands of an arm."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from fusebench import InputError
from fusebench.workloads.brian.agreement import agreeing, demands, statistic_name
from fusebench.workloads.brian.job import NOISES, Job, Noise, run_job
from fusebench.workloads.brian.recordings import DRAWS
from fusebench.workloads.brian.statistics import OF_THE_START, limits_of, summary

_ROUNDINGS = 3  # a plain run, and two that are rounded up and down
_SEEDS_APART = 1001  # replicates must not meet the seed of another case
_MOST_STATISTICS, _MOST_AT_ONCE = 500, 8
_LIMITS, _DEMAND = "limits.", "demand."
Fields = Mapping[str, Any]


def survey(job: Job) -> dict[str, Any]:
    """The whole script, once. Its arms are stopped after the last run, so must know the count."""
    found = run_job(job)
    randomness = NOISES.index(found.noise)
    return {"runs": found.runs, "simulated_s": found.simulated_s, "randomness": randomness}


def reference(job: Job, noise: Noise, replicates: int) -> dict[str, Any]:
    if noise == "none":
        runs = _run_all([replace(job, nudge=x) for x in range(_ROUNDINGS)])
        if _agree(runs):
            return with_demands(runs, [], noise)
        runs += _run_all([replace(job, nudge=x) for x in range(_ROUNDINGS, replicates)])
        return with_demands(runs, runs, noise)
    seeded = [replace(job, seed=job.seed + _SEEDS_APART * x) for x in range(replicates)]
    if noise == "steps":
        return with_demands([], _run_all(seeded), noise)
    rounded = [replace(job, nudge=x, numpy_set_up=True) for x in range(_ROUNDINGS)]
    runs = _run_all([*rounded, *seeded[1:]])
    return with_demands(runs[:_ROUNDINGS], [runs[0], *runs[_ROUNDINGS:]], noise)


def _run_all(jobs: Sequence[Job]) -> list[Fields]:
    with ThreadPoolExecutor(min(_MOST_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        return [outcome.fields for outcome in pool.map(run_job, jobs)]


def _agree(runs: Sequence[Fields]) -> bool:
    return all(x.is_whole for x in demands(runs[0], runs[1:]).values())


def with_demands(
    rounded: Sequence[Fields], spread: Sequence[Fields], noise: Noise
) -> dict[str, Any]:
    """The limits of every statistic, with the fields that are compared value by value.

    The `rounded` runs differ from their first only by rounding. The `spread` ones set the limits.
    """
    steady = limits_of(list(map(summary, spread))) if spread else {}
    # Runs without noise share their start, so their spread says nothing about that part.
    kept = [x for x in steady if noise != "none" or not x.endswith(OF_THE_START)]
    limits, found = {name: steady[name] for name in kept[:_MOST_STATISTICS]}, dict[str, Any]()
    compared = demands(rounded[0], rounded[1:]) if rounded else {}
    equal = dict([(x, y) for x, y in compared.items() if y.length][:_MOST_STATISTICS])
    # Not every arm draws the same network, so such a comparison cannot vouch for all.
    if all(name.endswith(".finite_share") for name in limits) and not (equal and noise == "none"):
        raise InputError(
            "nothing that the script records or leaves behind is steady enough to tell a right "
            "run from a wrong one; add a monitor, make the case longer or larger, or raise "
            "`replicates`"
        )
    for field, demand in equal.items():
        found |= {field: rounded[0][field], _DEMAND + field: np.array(demand[:2], float)}
        limits[statistic_name(field)] = demand.length, demand.length
    if equal:
        found |= {name: x for name, x in rounded[0].items() if name.startswith("extent.")}
        found |= {DRAWS: rounded[0][DRAWS]} if noise == "set_up" else {}
    return found | {_LIMITS + name: np.array(ends, float) for name, ends in limits.items()}


def limits(expected: Fields) -> dict[str, Any]:
    return {x.removeprefix(_LIMITS): expected[x] for x in expected if x.startswith(_LIMITS)}


def statistics(outputs: Fields, expected: Fields) -> dict[str, float]:
    """One that the arm's outputs do not give is NaN, which no limits accept."""
    found = {name: x.value for name, x in summary(outputs).items()}
    same_network = DRAWS not in expected or np.array_equal(outputs.get(DRAWS, ()), expected[DRAWS])
    for field in (x.removeprefix(_DEMAND) for x in expected if x.startswith(_DEMAND)):
        length, atol = expected[_DEMAND + field]
        equal = agreeing(field, outputs, expected, atol) if same_network else length
        found[statistic_name(field)] = min(length, equal)
    return {name: found.get(name, np.nan) for name in limits(expected)}
