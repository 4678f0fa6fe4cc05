"""Derive one row per case and arm from the samples and the gate's checks."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fusebench.analysis.costs import break_even_calls, one_off_seconds, peak_bytes
from fusebench.analysis.floors import without_beaten_floor
from fusebench.analysis.statistics import Speedup
from fusebench.analysis.verdicts import Times, rate
from fusebench.analysis.warnings import warnings_about
from fusebench.archive.schema import CASE_KEYS, CLOCKS, SUMMARY, Row, conform
from fusebench.measure.schedule import FIRST_LOOK
from fusebench.planning.specs import Decision

_COPIED = [
    *("workload", "case", "label", "sweep", "parameters", "arm", "role", "copy_of", "device"),
    *("gpu_uuid", "gate_kind", "clock", "ceiling"),
]


def summarise(samples: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    rows: list[Row] = []
    for _, case in samples.groupby(CASE_KEYS, sort=False, dropna=False):
        by_arm = {arm: own.sort_values("round") for arm, own in case.groupby("arm", sort=False)}
        finished = {arm: own[own.status == "ok"] for arm, own in by_arm.items()}
        arms = {arm: _arm_row(own, checks) for arm, own in by_arm.items()}
        for arm, row in arms.items():
            warnings = warnings_about(arm, finished)
            row["warning"] = row["warning"] or "\n".join(warnings)
        _rate(arms, finished, case.iloc[0])
        rows += without_beaten_floor(list(arms.values()))
    return conform(pd.DataFrame(rows), SUMMARY)


def gate_outcome(arm: str, checks: pd.DataFrame) -> Row:
    """From the checks of that arm's samples."""
    wrong = checks[checks.problem != ""]
    if wrong.empty:
        gate, findings = "pass" if len(checks) else "skipped", checks.finding[checks.finding != ""]
        return {
            "gate": gate,
            "failed_check": "",
            "problem": "",
            "findings": "\n".join(findings.unique()),
        }
    found = wrong.iloc[0]
    place = f" in `{found.field}`" if found.field else ""
    problem = f"{arm} fails the check `{found.check}`{place}: {found.problem}"
    return {"gate": "fail", "failed_check": found.check, "problem": problem}


def is_sound(row: Row) -> bool:
    return bool(row["gate"] == "pass" and not row["problem"])


def speedup_columns(speedup: Speedup) -> Row:
    return dict(zip(["speedup", "speedup_low", "speedup_high"], speedup, strict=True))


def _rate(arms: Mapping[str, Row], finished: Mapping[str, pd.DataFrame], case: Any) -> None:
    copies = {name: row["copy_of"] for name, row in arms.items() if row["role"] == "control"}
    for control, original in ((arms[x], arms[y]) for x, y in copies.items()):
        if control["problem"] and not original["problem"]:  # the same code, so the same fault
            original |= {key: control[key] for key in ("problem", "failed_check")}
            original["gate"] = "fail" if control["gate"] == "fail" else original["gate"]
    sound = {
        name: Times(row["role"], copies.get(name), list(finished[name][CLOCKS[case.clock]]))
        for name, row in arms.items()
        if is_sound(row)
    }
    required = case.required_speedup if pd.notna(case.required_speedup) else None
    ratings = rate(sound, Decision(case.clock, case.margin, required), case.sequential)
    for name, row in arms.items():
        row["noisy"] = any(x.noisy for x in ratings.values())
        if row["role"] == "fused" and required:
            row |= {"required_speedup": required, "requirement": "missed"}
        if not (rating := ratings.get(name)):
            continue
        row |= {key: getattr(rating, key) for key in ("baseline", "verdict", "requirement")}
        row |= speedup_columns(rating.speedup)
        if name in copies and rating.noisy:
            row["warning"] = (
                f"noisy: two copies of {rating.baseline} differ beyond the margin, so each "
                "verdict must also clear their difference"
            )
        elif name not in copies and rating.verdict == "faster":
            row |= _break_even(row, arms[rating.baseline])


def _break_even(arm: Row, baseline: Row) -> Row:
    saved = baseline["median_wall_seconds"] - arm["median_wall_seconds"]
    setup, compiling = (arm[key] - baseline[key] for key in ("setup_seconds", "compile_seconds"))
    in_all = break_even_calls(setup + compiling, saved) if pd.notna(compiling) else None
    return {"break_even_calls": in_all, "break_even_calls_compiled": break_even_calls(setup, saved)}


def _arm_row(samples: pd.DataFrame, checks: pd.DataFrame) -> Row:
    first, done = samples.iloc[0], samples[samples.status == "ok"]
    skipped = (samples.status == "skipped").all()
    lost = samples[~samples.status.isin(["ok", "skipped"] if skipped else ["ok"])]
    row = {
        **first[_COPIED],
        **gate_outcome(first.arm, checks[checks.measurement_id.isin(samples.measurement_id)]),
        "warning": f"{first.arm} was skipped: {first.error}" if skipped else "",
        "rounds": len(done),
        "verdict": "inconclusive",
    }
    if len(lost) and not row["problem"]:
        rounds = f"{len(lost)} of {len(samples)} rounds"
        row["problem"] = (
            f"{first.arm} failed in {rounds} ({lost.status.iloc[0]}): {lost.error.iloc[0]}"
        )
    return row | (_figures(done) if len(done) else {})


def _figures(done: pd.DataFrame) -> Row:
    first = done.iloc[0]
    median = done[CLOCKS[first.clock]].median()
    # In an added round a case may be the only one, and then always comes first in its process.
    early = done.head(FIRST_LOOK) if first.sequential else done
    compile_seconds, setup_seconds = one_off_seconds(early)
    joules = done.joules.dropna().median()
    return {
        "median_seconds": median,
        "median_wall_seconds": done.seconds.median(),
        "median_device_seconds": done.device_seconds.dropna().median(),
        "peak_bytes": peak_bytes(early),
        "compile_seconds": compile_seconds,
        "setup_seconds": setup_seconds,
        "process_seconds": done.process_seconds.median(),
        "ceiling_share": first.floor_seconds / median,
        "real_time_factor": first.simulated_seconds / median,
        "joules": joules,
        "joules_per_event": joules / first.synaptic_events,
        "no_energy": first.no_energy if pd.isna(joules) else None,
        "checked_calls": done.checked_calls.max(),
        "l2": first.l2,
        "code_digest": first.code_digest,
    }
