"""The `fusebench` command: the same workflow as `snakemake report`, from any folder."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from snakemake.utils import update_config

from fusebench.archive import REPORTS
from fusebench.config_file import read_config
from fusebench.plan import BASE_VARIABLE, Plan
from fusebench.settings import InputError
from spikefuse import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "fusebench", description="Is a fused kernel faster, and still right?"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="measure, check and write a report")
    run.add_argument("config", nargs="?", type=Path, help="YAML file that overrides the defaults")
    run.add_argument(
        "--out", type=Path, default=Path(), help="folder for results/ and reports/ (default: here)"
    )
    run.add_argument("--remeasure", action="store_true", help="measure even if nothing changed")
    run.add_argument("--check", action="store_true", help="check the config, and run nothing")
    chosen = parser.parse_args(arguments)
    try:
        config = read_config(_pipeline_folder() / "config/config.yaml")
        if chosen.config:
            update_config(config, read_config(chosen.config))
        plan = Plan(config)
        if chosen.check:
            for comparison in plan.comparisons():
                count = len(plan.cases(comparison["workload"]))
                print(f"{comparison['workload']} on {comparison['device']}: {count} cases")
            return 0
        return _run_workflow(config, chosen.out, chosen.remeasure)
    except InputError as error:
        print(f"fusebench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _pipeline_folder() -> Path:
    package = Path(__file__).parent
    installed = package.with_name("fusebench_pipeline")
    return installed if installed.exists() else package.parents[1]


def _run_workflow(config: dict[str, Any], out: Path, remeasure: bool) -> int:
    try:
        for folder in ("results", REPORTS):
            (out / folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from None
    latest = out / REPORTS / "latest"
    before = latest.resolve()
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(config, file, sort_keys=False)
        file.flush()
        command = [
            *(sys.executable, "-P", "-m", "snakemake", "report"),
            *("--snakefile", str(_pipeline_folder() / "Snakefile")),
            *("--directory", str(out.absolute())),
            *("--configfile", file.name),
            *("--cores", str(min(8, len(os.sched_getaffinity(0))))),
            *("--rerun-incomplete", "--show-failed-logs"),
            *(("--forcerun", "build", "rounds") if remeasure else ()),
        ]
        environment = {**os.environ, BASE_VARIABLE: str(Path.cwd())}
        done = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True)
    if "LockException" in done.stderr:
        raise InputError(
            f"another run is using {out}; if that run was killed, delete {out / '.snakemake/locks'}"
        )
    # The stages speak on standard output. Snakemake's own log matters only if they could not.
    if done.returncode and "Error in rule outcome:" not in done.stderr:
        print(*done.stderr.splitlines()[-60:], sep="\n", file=sys.stderr)
    elif latest.resolve() == before:
        print("Nothing changed, so nothing was measured or archived; --remeasure measures again.")
        if not done.returncode:
            print(f"Report: {(latest / 'index.html').absolute()}")
    return 1 if done.returncode else 0
