"""Gather samples and checks into tables, and derive the summary."""

import json
from typing import Any

import pandas as pd

from fusebench.jobs import Job, read_json
from fusebench.summary import summarise

_SAMPLE_COLUMNS = {
    **dict.fromkeys(["workload", "case", "label", "sweep", "parameters", "arm", "role"], "string"),
    **dict.fromkeys(["device", "gpu_uuid", "status", "error"], "string"),
    **dict.fromkeys(["round", "position", "warmups", "calls", "pid"], "int64"),
    **dict.fromkeys(["seconds", "device_seconds", "setup_seconds", "process_seconds"], "float64"),
    **dict.fromkeys(["peak_bytes", "memory_limit_bytes", "visible_gpus"], "Int64"),
    "cpus": "object",
    "thread_pools": "string",
    "huge_pages_disabled": "boolean",
    "measurement_id": "string",
    "measured_at": "float64",
}
_CHECK_COLUMNS = {
    **dict.fromkeys(["measurement_id", "field", "problem"], "string"),
    **dict.fromkeys(["rtol", "atol", "worst"], "float64"),
}


def run(job: Job) -> None:
    measured = [sample for path in job.inputs["samples"] for sample in read_json(path)["samples"]]
    samples = sample_table(measured, job.spec["labels"], job.spec["roles"])
    checks = check_table([check for path in job.inputs["checks"] for check in read_json(path)])
    samples.to_parquet(job.outputs["samples"])
    checks.to_parquet(job.outputs["checks"])
    summarise(samples, checks, job.spec["margin"]).to_parquet(job.outputs["summary"])


def sample_table(
    samples: list[dict[str, Any]], labels: dict[str, Any], roles: dict[str, Any]
) -> pd.DataFrame:
    rows = [
        {
            **sample,
            **labels[sample["workload"]][sample["case"]],
            "role": roles[sample["workload"]][sample["arm"]],
            "parameters": json.dumps(sample["parameters"]),
            "cpus": sample.get("cpus"),
            "thread_pools": json.dumps(sample.get("thread_pools", {})),
        }
        for sample in samples
    ]
    table = pd.DataFrame(rows, columns=list(_SAMPLE_COLUMNS)).astype(_SAMPLE_COLUMNS)
    return table.assign(measured_at=pd.to_datetime(table.measured_at, unit="s", utc=True))


def check_table(checks: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(checks, columns=list(_CHECK_COLUMNS)).astype(_CHECK_COLUMNS)
