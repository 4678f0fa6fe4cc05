"""Regroup a run's tables the way the report presents them."""

import itertools
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fusebench.analysis.floors import without_beaten_floor
from fusebench.archive.provenance import ComparisonRecord, WorkloadRecord
from fusebench.archive.reading import Run
from fusebench.archive.schema import Row
from fusebench.gate.extremes import EXTREMES
from fusebench.gate.stress import VARIATION
from fusebench.report import formats


@dataclass(frozen=True)
class Comparison:
    """One workload on one device."""

    title: str
    about: WorkloadRecord
    provenance: ComparisonRecord
    samples: pd.DataFrame
    summary: pd.DataFrame
    screens: pd.DataFrame
    profiles: pd.DataFrame
    checks: pd.DataFrame
    calls: pd.DataFrame
    kernels: pd.DataFrame

    @property
    def reused(self) -> bool:
        return bool(len(self.samples) and self.samples.reused.all())

    def arms(self) -> list[str]:
        """Those of the rounds, so without the variants that won no screen."""
        entered = set(self.summary.arm)
        return [arm for arm in self.about["arms"] if arm in entered]

    def described(self) -> dict[str, str]:
        shown = {*self.summary.arm, *self.profiles.arm}
        return {arm: text for arm, text in self.about["arms"].items() if arm in shown}

    def measured_at(self) -> pd.Series:
        return pd.concat(x.measured_at for x in (self.samples, self.screens, self.profiles))

    @cached_property
    def rows(self) -> list[Row]:
        """Archives of formats 2 and 3 may hold a floor that an arm beat."""
        cases = itertools.groupby(records(self.summary), key=lambda row: row["case"])
        return [row for _, case in cases for row in without_beaten_floor(list(case))]

    def verdicts(self) -> list[Row]:
        """The fused arms' rows, each with the figures of the arm that it is set against."""
        by_arm = {(row["case"], row["arm"]): row for row in self.rows}
        controls = {row["case"]: row for row in self.rows if row["role"] == "control"}
        absent = dict.fromkeys(self.summary)
        return [
            {
                **row,
                "rival": by_arm.get((row["case"], row["baseline"]), absent),
                "control": controls.get(row["case"], absent),
            }
            for row in self.rows
            if row["role"] == "fused"
        ]

    def costs(self) -> list[Row]:
        """The rows of the arms that a verdict names."""
        rivals = {(row["case"], row["baseline"]) for row in self.verdicts()}
        timed = [row for row in self.rows if row["rounds"] and not row["problem"]]
        return [r for r in timed if r["role"] == "fused" or (r["case"], r["arm"]) in rivals]

    def energies(self) -> list[Row]:
        """The rows of the arms that passed, in the cases that asked for their energy."""
        return [x for x in self.rows if (x["joules"] or x["no_energy"]) and not x["problem"]]

    def has(self, column: str) -> bool:
        return bool(self.summary[column].notna().any())

    def protocol(self) -> str:
        done, record = self.finished, self.provenance
        process = "sample" if record["process_per_sample"] else "arm and round"
        rounds = str(record["rounds"])
        if done.sequential.any():
            rounds = f"{formats.span(done.groupby('case')['round'].nunique())}, as needed"
        parts = [f"Rounds: {rounds}, with a fresh process for each {process}"]
        if len(done):
            parts += [f"warm-ups: {formats.span(done.warmups)}"]
            parts += [f"timed calls in a sample: {formats.span(done.calls)}"]
            parts += [f"L2: {_either(done.l2)}", f"clock: {_either(done.clock)}"]
            parts += [f"margin: {_either(done.margin.map(lambda share: f'{100 * share:g}%'))}"]
        if done.cached.any():
            arms = ", ".join(done.arm[done.cached & (done.role != "control")].unique())
            parts += [f"compiled by an earlier run, so without a compile time: {arms}"]
        if done.self_timed.any():
            arms = ", ".join(done.arm[done.self_timed].unique())
            parts += [f"on their own clock, with the rest of the call as set-up: {arms}"]
        return "; ".join([*parts, f"gate: {_either(self.summary.gate_kind)}"])

    def origins(self) -> dict[str, str]:
        """For each arm that has options, or does not come from the working tree."""
        found, shown = {}, self.described()
        for name, arm in self.provenance["arms"].items():
            origin, parts = arm["origin"], [f"{key}={x}" for key, x in arm["options"].items()]
            if origin["commit"]:
                typed = self.about["revisions"].get(name, "")
                named = "" if origin["commit"].startswith(typed) else f" ({typed})"
                parts.append(f"commit {origin['commit'][:12]}{named}")
            if origin["python"]:
                parts.append(f"Python {origin['python_version']} at {origin['python']}")
            parts += [f"{key}={value}" for key, value in origin["env"].items()]
            if parts and name in shown and not arm["copy_of"]:
                found[name] = ", ".join(parts)
        return found

    def gate_notes(self) -> list[str]:
        """Where the gate sees less than a reader would assume."""
        near_zero, weak, unchanged = [], [], dict[str, None]()
        for case in self.cases():
            for name, rule in self._rules(case["case"]).items():
                place = f"{name} in {case['label']}"
                if rule["near_zero"]:
                    near_zero.append(f"{place} (at most {rule['magnitude']:.3g})")
                elif rule["sensitivity"] < 0.5 and rule["dtype"] != "None":
                    weak.append(f"{place} ({formats.share(rule['sensitivity'])})")
            unchanged |= dict.fromkeys(self._criteria(case["case"]).get("not_redrawn", []))
        notes = {
            "Declared near zero, so that zeros may pass": near_zero,
            "The tolerance would notice a slight error in under half of the values of": weak,
            "These inputs got no second values, so an arm could ignore them or cache its work on "
            "them; give the workload a `redraw`, or list them in `constant`": list(unchanged),
        }
        return [f"{title}: {'; '.join(items)}" for title, items in notes.items() if items]

    def gate_reach(self) -> dict[str, str]:
        """For each case's label, the inputs that the gate tried besides the case's own."""
        found = {}
        for case in self.cases():
            criteria = self._criteria(case["case"])
            if not (criteria.get("check_seed") is not None and criteria["redraw_shows"]):
                continue
            parts, stresses = (
                [f"second inputs from seed {criteria['check_seed']}"],
                criteria["stresses"],
            )
            if stresses is not None:
                sizes = ", ".join(f"{k}={x}" for k, x in stresses.get("neighbour", {}).items())
                tried = [x.words for name, x in EXTREMES.items() if name in stresses]
                parts += tried or ["no extreme inputs"]
                parts.append(f"the size {sizes}" if sizes else "no neighbouring size")
                parts += ["other weights or modes"] * any(x.startswith(VARIATION) for x in stresses)
            found[case["label"]] = "; ".join(parts)
        return found

    def gpu_state(self) -> dict[str, str]:
        done = self.finished
        if done.sm_clock_mhz.isna().all() and done.other_processes.isna().all():
            return {}
        reasons = {x for text in done.throttle_reasons.dropna() for x in text.split(", ") if x}
        known = done.throttle_reasons.notna().any(), done.mps.notna().any()
        return {
            "SM clock (MHz)": formats.span(done.sm_clock_mhz),
            "memory clock (MHz)": formats.span(done.memory_clock_mhz),
            "throttling": (", ".join(sorted(reasons)) or "none") if known[0] else formats.ABSENT,
            "other processes": formats.span(done.other_processes),
            "MPS": ("on" if done.mps.any() else "off") if known[1] else formats.ABSENT,
        }

    def sweeps(self) -> list[tuple[str, pd.DataFrame]]:
        rated = self.summary[(self.summary.role == "fused") & self.summary.speedup.notna()]
        return list(rated.groupby("sweep", sort=False))

    @cached_property
    def finished(self) -> pd.DataFrame:
        """The samples that finished, each with its `time` on the clock of its case."""
        done = self.samples[self.samples.status == "ok"]
        return done.assign(time=done.seconds.where(done.clock != "device", done.device_seconds))

    def timed_cases(self) -> list[tuple[str, pd.DataFrame]]:
        return list(self.finished.groupby("label", sort=False))

    def arm_times(self) -> list[Row]:
        """Every arm's row, with the `times` of its rounds unless it failed."""
        times = self.finished.groupby(["case", "arm"]).time.agg(list).to_dict()
        return [
            {**row, "times": [] if row["problem"] else times.get((row["case"], row["arm"]), [])}
            for row in self.rows
        ]

    def notes(self) -> dict[str, list[str]]:
        """Each note, with the labels of the cases that carry it."""
        found: dict[str, list[str]] = {}
        for case in self.cases():
            if note := self.about["notes"].get(case["case"]):
                found.setdefault(note, []).append(case["label"])
        return found

    def cases(self) -> list[Row]:
        rows = records(self.summary.drop_duplicates("case"))
        return [{**row, "parameters": json.loads(row["parameters"])} for row in rows]

    def headroom(self) -> list[Row]:
        """Each field's worst error over all rounds, by arm."""
        checks = self.checks.merge(self.samples[["measurement_id", "case", "label", "arm"]])
        keys = ["case", "label", "field", "rtol", "atol"]
        groups = checks.groupby(keys, sort=False)
        return [
            {
                **dict(zip(keys, key, strict=True)),
                "rule": self._rules(key[0]).get(key[2]),
                "limits": self._criteria(key[0]).get("limits", {}).get(key[2]),
                "worst": group.groupby("arm").worst.max().to_dict(),
            }
            for key, group in groups
        ]

    def read_back(self) -> dict[str, list[Any]]:
        """The distinct values that the timed processes found."""
        ok = self.finished
        pools = {pair for text in ok.thread_pools for pair in json.loads(text).items()}
        return {
            "cpus": sorted({", ".join(map(str, cpus)) for cpus in ok.cpus}),
            "thread_pools": [f"{name} {count}" for name, count in sorted(pools)],
            **{
                column: ok[column].dropna().unique().tolist()
                for column in ("huge_pages_disabled", "visible_gpus", "memory_limit_bytes")
            },
        }

    def _rules(self, case: str) -> dict[str, Row]:
        criteria = self._criteria(case)
        return {**criteria.get("statistics", {}), **criteria.get("fields", {})}

    def _criteria(self, case: str) -> Row:
        return self.about["criteria"].get(case, {})


def comparisons(run: Run) -> list[Comparison]:
    found, provenance = [], run.provenance
    for record in provenance["comparisons"]:
        workload, device = record["workload"], record["device"]
        title = f"{workload} on {device['name'] if device['uuid'] else 'the CPU'}"
        if device["uuid"] and len(provenance["config"]["gpus"]) > 1:
            title += f" ({device['key']})"
        samples, summary, screens, profiles = (
            table[
                (table.workload == workload) & (table.gpu_uuid.fillna("") == (device["uuid"] or ""))
            ]
            for table in (run.samples, run.summary, run.screens, run.profiles)
        )
        about = provenance["workloads"][workload]
        by_id = run.checks, run.calls, run.kernels
        found.append(Comparison(title, about, record, samples, summary, screens, profiles, *by_id))
    return found


def _either(values: pd.Series) -> str:
    return " or ".join(values.unique()) or formats.ABSENT


def records(table: pd.DataFrame) -> list[Row]:
    rows: list[Row] = table.astype(object).where(table.notna(), None).to_dict("records")
    return rows
