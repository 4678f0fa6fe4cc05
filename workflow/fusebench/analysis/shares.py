"""The rows of a folder's report, and the shares of its problems that are right, and faster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fusebench.analysis.statistics import Speedup, disagreement, paired_speedup, verdict, widened
from fusebench.analysis.summary import is_sound
from fusebench.api.kernelbench_names import COMPILED, EAGER
from fusebench.archive.reading import Run
from fusebench.archive.schema import CLOCKS, Row, conform
from fusebench.planning.pairing import Pairing, Problem

BASELINES = (EAGER, COMPILED)
REFUSED, UNFINISHED, NO_SOLUTION, UNPAIRED = "refused", "unfinished", "no solution", "unpaired"
FASTER = [f"{factor}_{baseline}" for baseline in BASELINES for factor in ("over_1x", "over_2x")]
_SPEEDUP = ("speedup", "speedup_low", "speedup_high")
SOLUTIONS = {
    **dict.fromkeys(["case", "group", "folder", "file", "arm", "gate", "failed_check"], "string"),
    **dict.fromkeys(["verdict", "baseline", "requirement"], "string"),
    **dict.fromkeys([*_SPEEDUP, "median_seconds"], "float64"),
    **dict.fromkeys(["peak_bytes", "checked_calls"], "Int64"),
    **{f"{key}_{baseline}": "float64" for baseline in BASELINES for key in _SPEEDUP},
    **dict.fromkeys(FASTER, "boolean"),
    **dict.fromkeys(["problem", "findings", "warning", "device", "archive"], "string"),
    **dict.fromkeys(["noisy", "reused"], "bool"),
}


@dataclass(frozen=True)
class Outcome:
    """What a problem's job leaves beside its archive."""

    status: int  # with which the command ended
    reason: str = ""  # why there is no archive, if there is none
    is_final: bool = True  # or else the problem is not the cause, and is tried again
    arms: Sequence[str] = ()  # of the solutions, in their order
    candidates: Sequence[Row] = field(default_factory=list)  # as `--json` prints them


def problem_rows(problem: Problem, outcome: Outcome | None, run: Run | None) -> list[Row]:
    """One for each solution, or else one that says that there is none."""
    about = {"case": problem.file.name[:-3], "group": problem.group, "gate": "skipped"}
    if outcome is None:
        return [about | {"verdict": NO_SOLUTION, "problem": "no solution was found for it"}]
    rows: list[Row] = [
        about | {"folder": x.folder, "file": x.name, "arm": arm}
        for x, arm in zip(problem.solutions, outcome.arms, strict=True)
    ]
    if run is None:
        kind = REFUSED if outcome.is_final else UNFINISHED
        return [row | {"verdict": kind, "problem": outcome.reason} for row in rows]
    # By their place, since an archive may withhold a part of an arm's name.
    archived = run.summary[run.summary.role == "fused"].to_dict("records")
    pairs = zip(outcome.candidates, archived, strict=True)
    by_arm = {shown["arm"]: shown | _figures(run, own, shown["verdict"]) for shown, own in pairs}
    return [row | by_arm[row["arm"]] | {"case": row["case"]} for row in rows]


def solutions_table(rows: Sequence[Row], unpaired: Mapping[str, str]) -> pd.DataFrame:
    lost = [
        {"file": name, "gate": "skipped", "verdict": UNPAIRED, "problem": why}
        for name, why in unpaired.items()
    ]
    return conform(pd.DataFrame([*rows, *lost]), SOLUTIONS)


def shares_table(table: pd.DataFrame, pairing: Pairing) -> pd.DataFrame:
    """Counts of problems. A `folder` or `group` that is null stands for all of them.

    Every row counts out of all the problems of its group, whatever became of them. A problem
    counts if one of its solutions does.
    """
    table = table[table.verdict != UNPAIRED]
    groups = list(table.group.unique())
    return pd.DataFrame(
        {"folder": folder, "group": group} | dict(_counts(table, folder, group))
        for folder in (None, *(pairing.folders if len(pairing.folders) > 1 else ()))
        for group in (None, *(groups if len(groups) > 1 else ()))
    ).astype({"folder": "string", "group": "string"})


def _counts(table: pd.DataFrame, folder: str | None, group: str | None) -> Iterator[Any]:
    problems = table if group is None else table[table.group == group]
    own = problems[problems.file.notna() if folder is None else problems.folder.isin([folder])]
    right = own.gate == "pass"
    yield "problems", problems.case.nunique()
    yield "no_solution", problems.case.nunique() - own.case.nunique()
    yield "not_judged", own.case[own.verdict.isin([REFUSED, UNFINISHED])].nunique()
    yield "right", own.case[right].nunique()
    yield "no_finding", own.case[right & (own.findings == "")].nunique()
    for key in FASTER:
        yield key, own.case[own[key].fillna(False)].nunique()
    yield "solutions", len(own)
    yield "right_solutions", int(right.sum())


def _figures(run: Run, arm: Row, shown_verdict: str) -> Row:
    """The words come from the archive, where they are fit to be shown."""
    stock = run.summary[run.summary.role == "baseline"].to_dict("records")
    row = {key: arm[key] for key in ("problem", "findings", "requirement", "noisy", "device")}
    row["warning"] = "\n".join(x["problem"] for x in stock if x["problem"])
    if not is_sound(arm) or shown_verdict == "not timed":
        return row
    margin, error = run.samples.margin.iloc[0], 1.0
    for control in run.summary[run.summary.role == "control"].to_dict("records"):
        error = disagreement(Speedup(*(control[key] for key in _SPEEDUP)), margin)
    for baseline in (x["arm"] for x in stock if is_sound(x)):
        speedup = _speedup(run.samples, baseline, arm["arm"])
        row |= {f"{key}_{baseline}": x for key, x in zip(_SPEEDUP, speedup, strict=True)}
        row[f"over_1x_{baseline}"] = verdict(widened(speedup, error), margin) == "faster"
        row[f"over_2x_{baseline}"] = widened(speedup, error).low > 2
    return row


def _speedup(samples: pd.DataFrame, baseline: str, arm: str) -> Speedup:
    done = samples[(samples.status == "ok") & samples.arm.isin([baseline, arm])]
    seconds = done.pivot(index="round", columns="arm", values=CLOCKS[done.clock.iloc[0]]).dropna()
    return paired_speedup(seconds[baseline], seconds[arm], bool(done.sequential.any()))
