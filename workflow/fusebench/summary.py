"""Derive one row per case and arm from the samples and the gate's checks."""

from typing import Any

import pandas as pd

from fusebench.statistics import paired_speedup, verdict

CASE_KEYS = ["workload", "case", "device", "gpu_uuid"]
_COPIED = ["workload", "case", "label", "sweep", "parameters", "arm", "role", "device", "gpu_uuid"]
_FIGURES = ["median_seconds", "median_device_seconds", "speedup", "speedup_low", "speedup_high"]


def summarise(samples: pd.DataFrame, checks: pd.DataFrame, margin: float) -> pd.DataFrame:
    rows = []
    for _, case in samples.groupby(CASE_KEYS, sort=False, dropna=False):
        by_arm = {arm: own.sort_values("round") for arm, own in case.groupby("arm", sort=False)}
        arms = [_arm_row(own, checks) for own in by_arm.values()]
        sound = [row for row in arms if not row["problem"]]
        rivals = [row for row in sound if row["role"] in ("baseline", "peer")]
        if rivals:
            baseline = min(rivals, key=lambda row: row["median_seconds"])["arm"]
            for row in sound:
                speedup = paired_speedup(by_arm[baseline].seconds, by_arm[row["arm"]].seconds)
                row["baseline"], row["verdict"] = baseline, verdict(speedup, margin)
                row["speedup"], row["speedup_low"], row["speedup_high"] = speedup
        rows += arms
    types = {"peak_bytes": "Int64", "baseline": "string", "gpu_uuid": "string"}
    return pd.DataFrame(rows).astype(types | dict.fromkeys(_FIGURES, "float64"))


def problems(summary: pd.DataFrame) -> list[str]:
    failed = summary[summary.problem != ""]
    return [f"{row.workload}/{row.label}: {row.problem}" for row in failed.itertuples()]


def lacks_baseline(summary: pd.DataFrame) -> bool:
    return bool(((summary.problem == "") & summary.baseline.isna()).any())


def _arm_row(samples: pd.DataFrame, checks: pd.DataFrame) -> dict[str, Any]:
    own_checks = checks[checks.measurement_id.isin(samples.measurement_id)]
    wrong = own_checks[own_checks.problem != ""]
    lost = samples[samples.status != "ok"]
    arm = samples.arm.iloc[0]
    problem = ""
    if len(wrong):
        first = wrong.iloc[0]
        problem = f"{arm} differs from the reference in `{first.field}`: {first.problem}"
    elif len(lost):
        first = lost.iloc[0]
        problem = (
            f"{arm} failed in {len(lost)} of {len(samples)} rounds ({first.status}): {first.error}"
        )
    elif not len(own_checks):
        problem = f"{arm} was not checked: the reference has no fields"
    return {
        **samples.iloc[0][_COPIED],
        "gate_kind": "numeric",
        "gate": "fail" if len(wrong) else "pass" if len(own_checks) else "skipped",
        "problem": problem,
        "clock": "wall",
        "rounds": len(samples) - len(lost),
        "median_seconds": _median(samples.seconds),
        "median_device_seconds": _median(samples.device_seconds),
        "peak_bytes": samples.peak_bytes.max(),
        "baseline": None,
        "speedup": None,
        "speedup_low": None,
        "speedup_high": None,
        "verdict": "inconclusive",
    }


def _median(values: pd.Series) -> float | None:
    return float(values.median()) if values.notna().any() else None
