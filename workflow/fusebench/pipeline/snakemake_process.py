"""Snakemake in a process of its own, which can import while its caller is still planning."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from fusebench.measure.isolation import end_with_parent
from fusebench.paths import own_packages_environment, pipeline_folder

_CANCEL_SECONDS = 20  # for Snakemake to stop its jobs, a cluster's included


class Snakemake:
    """It ends with this process, however that ends."""

    def __init__(self, log: IO[str], printed: IO[str] | None = None) -> None:
        self.log = log
        self._process = subprocess.Popen(
            [sys.executable, "-P", pipeline_folder() / "workflow/scripts/standby.py"],
            env=own_packages_environment(),
            stdin=subprocess.PIPE,
            stdout=printed,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: end_with_parent(signal.SIGKILL),
        )

    def run(self, arguments: Sequence[str], variables: Mapping[str, str]) -> int:
        """Its exit status."""
        process = self._process
        try:
            process.communicate(json.dumps([arguments, variables]).encode())
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_CANCEL_SECONDS)
            raise
        return process.returncode

    def close(self) -> None:
        with self._process:
            self._process.kill()


def snakemake_arguments(
    target: str, snakefile: Path, out: Path, config_file: Path, profile: Path | None, cores: int
) -> list[str]:
    return [
        target,
        *("--snakefile", str(snakefile)),
        *("--directory", str(out.absolute())),
        *("--configfile", str(config_file)),
        *(("--profile", str(profile)) if profile else ("--cores", str(cores))),
        "--show-failed-logs",
    ]
