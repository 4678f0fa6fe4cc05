"""Gather samples and checks into tables, and derive the summary."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from fusebench.archive.schema import CHECKS, SAMPLES, conform
from fusebench.costs import floor
from fusebench.jobs import Job, read_json
from fusebench.summary import summarise

Record = dict[str, Any]


def run(job: Job) -> None:
    criteria = dict(zip(job.spec, map(read_json, job.inputs["criteria"]), strict=True))
    measured = map(read_json, job.inputs["samples"])
    samples = sample_table([row for each in measured for row in _rows(each, job.spec, criteria)])
    found = [check for path in job.inputs["checks"] for check in read_json(path)]
    checks = conform(pd.DataFrame(found), CHECKS)
    samples[samples.status != "skipped"].to_parquet(job.outputs["samples"], index=False)
    checks.to_parquet(job.outputs["checks"])
    summarise(samples, checks).to_parquet(job.outputs["summary"])


def sample_table(rows: list[Record]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return conform(
        table.assign(measured_at=pd.to_datetime(table.measured_at, unit="s", utc=True)), SAMPLES
    )


def _rows(comparison: Record, spec: Record, criteria: Mapping[str, Record]) -> Iterator[Record]:
    provenance = comparison["provenance"]
    planned = spec[provenance["workload"]]
    for sample in comparison["samples"]:
        cost, arm = provenance["fixtures"][sample["case"]], planned["arms"][sample["arm"]]
        least = floor(cost, cost["operations_dtype"], provenance["ceilings"]) or (None, None)
        absent_peer = sample["lacks_package"] and arm["role"] == "peer"
        yield {
            **sample,
            **planned["cases"][sample["case"]],
            **arm,
            "status": "skipped" if absent_peer else sample["status"],
            "parameters": json.dumps(sample["parameters"]),
            "thread_pools": json.dumps(sample.get("thread_pools", {})),
            "simulated_seconds": cost["simulated_seconds"] or None,
            "redraw_shows": criteria[sample["workload"]][sample["case"]]["redraw_shows"],
            **dict(zip(["floor_seconds", "ceiling"], least, strict=True)),
        }
