"""Write the run's folder under reports/: tables, provenance, config and the rendered report."""

import importlib.metadata
from datetime import UTC, datetime

import pandas as pd
import yaml

from fusebench.archive import FORMAT_VERSION, REPORTS, archived_runs, free_run_name, new_run
from fusebench.digests import file_digest
from fusebench.jobs import Job, read_json, write_json
from fusebench.report.render import render
from fusebench.software import git_state
from fusebench.summary import CASE_KEYS
from spikefuse import __version__


def run(job: Job) -> None:
    samples, summary, checks = (
        pd.read_parquet(job.input(name)) for name in ("samples", "summary", "checks")
    )
    samples["reused"] = samples.measurement_id.isin(_archived_measurements())
    reused = samples.groupby([*CASE_KEYS, "arm"], dropna=False).reused.all().reset_index()
    summary = summary.merge(reused, how="left")

    now = datetime.now(UTC)
    name = free_run_name(REPORTS, now)
    with new_run(REPORTS, name) as folder:
        for stem, table in (("samples", samples), ("summary", summary), ("checks", checks)):
            table.to_parquet(folder / f"{stem}.parquet")
        config = yaml.safe_dump(job.spec["config"], sort_keys=False, default_flow_style=None)
        (folder / "config.yaml").write_text(config)
        provenance = {
            "format_version": FORMAT_VERSION,
            "run": name,
            "created_at": now.isoformat(timespec="seconds"),
            "fusebench": __version__,
            "snakemake": importlib.metadata.version("snakemake"),
            **git_state(),
            **{key: job.spec[key] for key in ("cpu_reason", "skipped", "workloads", "config")},
            "comparisons": [read_json(path)["provenance"] for path in job.inputs["rounds"]],
            "files": {path.name: file_digest(path) for path in sorted(folder.iterdir())},
        }
        write_json(folder / "provenance.json", provenance)
        render(folder)
    job.outputs["run"].write_text(name)


def _archived_measurements() -> set[str]:
    found: set[str] = set()
    for run in archived_runs(REPORTS):
        try:
            ids = pd.read_parquet(run / "samples.parquet", columns=["measurement_id"])
            found.update(ids.measurement_id)
        except (OSError, ValueError) as error:  # a damaged archive must not cost this one
            print(f"{run} cannot be read, so its samples are not known as reused: {error}")
    return found
