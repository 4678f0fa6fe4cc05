"""Regroup a run's tables the way the report presents them."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

Row = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """One workload on one device."""

    title: str
    about: dict[str, Any]  # the workload's descriptions and notes
    provenance: dict[str, Any]
    samples: pd.DataFrame
    summary: pd.DataFrame
    checks: pd.DataFrame

    @property
    def reused(self) -> bool:
        return bool(self.samples.reused.all())

    def rows(self) -> list[Row]:
        return _records(self.summary)

    def verdicts(self) -> list[Row]:
        """The fused arms' rows, each with the figures of the arm that it is set against."""
        by_arm = {(row["case"], row["arm"]): row for row in self.rows()}
        absent = {"median_seconds": None, "peak_bytes": None}
        return [
            {**row, "rival": by_arm.get((row["case"], row["baseline"]), absent)}
            for row in self.rows()
            if row["role"] == "fused"
        ]

    def sweeps(self) -> list[tuple[str, pd.DataFrame]]:
        rated = self.summary[(self.summary.role == "fused") & self.summary.speedup.notna()]
        return list(rated.groupby("sweep", sort=False))

    def timed_cases(self) -> list[tuple[str, pd.DataFrame]]:
        return list(self.samples[self.samples.status == "ok"].groupby("label", sort=False))

    def notes(self) -> dict[str, list[str]]:
        """Each note, with the labels of the cases that carry it."""
        found: dict[str, list[str]] = {}
        for case in self.cases():
            if note := self.about["notes"].get(case["case"]):
                found.setdefault(note, []).append(case["label"])
        return found

    def cases(self) -> list[Row]:
        rows = _records(self.samples.drop_duplicates("case"))
        return [{**row, "parameters": json.loads(row["parameters"])} for row in rows]

    def headroom(self) -> list[Row]:
        """Each field's worst error over all rounds, by arm."""
        checks = self.checks.merge(self.samples[["measurement_id", "label", "arm"]])
        groups = checks.groupby(["label", "field", "rtol", "atol"], sort=False)
        return [
            {
                **dict(zip(["label", "field", "rtol", "atol"], key, strict=True)),
                "worst": group.groupby("arm").worst.max().to_dict(),
            }
            for key, group in groups
        ]

    def read_back(self) -> dict[str, list[Any]]:
        """The distinct values that the timed processes found."""
        ok = self.samples[self.samples.status == "ok"]
        pools = {pair for text in ok.thread_pools for pair in json.loads(text).items()}
        return {
            "cpus": sorted({", ".join(map(str, cpus)) for cpus in ok.cpus}),
            "thread_pools": [f"{name} {count}" for name, count in sorted(pools)],
            **{
                column: ok[column].dropna().unique().tolist()
                for column in ("huge_pages_disabled", "visible_gpus", "memory_limit_bytes")
            },
        }


def comparisons(
    samples: pd.DataFrame, summary: pd.DataFrame, checks: pd.DataFrame, provenance: dict[str, Any]
) -> list[Comparison]:
    found = []
    for record in provenance["comparisons"]:
        workload, device = record["workload"], record["device"]
        title = f"{workload} on {device['name'] if device['uuid'] else 'the CPU'}"
        if device["uuid"] and len(provenance["config"]["gpus"]) > 1:
            title += f" ({device['key']})"
        own_samples, own_summary = (
            table[
                (table.workload == workload) & (table.gpu_uuid.fillna("") == (device["uuid"] or ""))
            ]
            for table in (samples, summary)
        )
        about = provenance["workloads"][workload]
        found.append(Comparison(title, about, record, own_samples, own_summary, checks))
    return found


def _records(table: pd.DataFrame) -> list[Row]:
    rows: list[Row] = table.astype(object).where(table.notna(), None).to_dict("records")
    return rows
