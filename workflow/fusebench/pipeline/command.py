"""Run the workflow for `fusebench run`, showing the stages' words instead of Snakemake's."""

import json
import os
import pickle
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fusebench.errors import BAD_INPUT, InputError
from fusebench.paths import own_packages_environment, pipeline_folder
from fusebench.pipeline.job_servers import JobServers
from fusebench.pipeline.lifecycle import (
    BASES_VARIABLE,
    PLAN_VARIABLE,
    REMEASURE_VARIABLE,
    REPORTS,
    STOP_VARIABLE,
)
from fusebench.pipeline.snakemake_process import Snakemake, snakemake_arguments
from fusebench.planning.digests import data_digest
from fusebench.planning.plan import Plan
from fusebench.planning.yaml_text import dump_yaml


def run_workflow(
    snakemake: Snakemake,
    servers: JobServers | None,
    config: dict[str, Any],
    plan: Plan,
    bases: Sequence[Path],
    out: Path,
    remeasure: bool,
    profile: Path | None,
    junit: Path | None,
) -> int:
    text = dump_yaml(config)
    # Inside `out`, because a cluster's nodes read it too.
    config_file = out.absolute() / f".snakemake/fusebench-{data_digest(text)[:12]}.yaml"
    try:
        (out / REPORTS).mkdir(parents=True, exist_ok=True)
        for scratch in (out / "results", config_file.parent):
            if not scratch.is_dir():  # one that exists may hold files of the user's
                scratch.mkdir(exist_ok=True)
                (scratch / ".gitignore").write_text("*\n")
        if not config_file.exists() or config_file.read_text() != text:
            config_file.write_text(text)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from None
    latest = out / REPORTS / "latest"
    before = latest.resolve()
    cores = min(8, len(os.sched_getaffinity(0)))
    snakefile = pipeline_folder() / "Snakefile"
    arguments = snakemake_arguments("report", snakefile, out, config_file, profile, cores)
    variables = {BASES_VARIABLE: json.dumps(list(map(str, bases)))}
    variables[REMEASURE_VARIABLE] = "1" if remeasure else ""
    with (
        tempfile.NamedTemporaryFile() as stop,
        tempfile.NamedTemporaryFile(buffering=0) as planned,
    ):
        variables |= servers.serve(plan, out, own_packages_environment()) if servers else {}
        planned.write(pickle.dumps(plan))
        variables[PLAN_VARIABLE] = "" if profile else planned.name  # other nodes could not read it
        variables[STOP_VARIABLE] = stop.name
        status = snakemake.run(arguments, variables)
        reason = json.loads(stop.read() or "null")
    if reason and reason[0] == BAD_INPUT:
        raise InputError(reason[1])
    if status and not reason:  # a stage broke
        snakemake.log.seek(0)
        sys.stderr.writelines(snakemake.log.readlines()[-60:])
        return 1
    if junit:  # which needs pandas, for which no other run should wait
        from fusebench.archive.integrity import read_whole_run
        from fusebench.report.junit import write_junit

        write_junit(read_whole_run(latest), junit)
    if latest.resolve() == before:
        print("Nothing changed, so nothing was measured or archived; --remeasure measures again.")
        if not status:
            print(f"Report: {(latest / 'index.html').absolute()}")
    return int(reason[0]) if reason else 0
