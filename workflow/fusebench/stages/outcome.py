"""Show the verdicts, and fail the run if an arm did. The report exists by now either way."""

import sys

import pandas as pd

from fusebench.archive import REPORTS
from fusebench.jobs import Job
from fusebench.summary import problems


def run(job: Job) -> None:
    folder = REPORTS / job.input("run").read_text()
    print(f"\n{(folder / 'summary.md').read_text('utf-8')}")
    print(f"Report: {(folder / 'index.html').absolute()}\n", flush=True)
    if failures := problems(pd.read_parquet(folder / "summary.parquet")):
        sys.exit("\n".join(failures))
    job.outputs["passed"].touch()
