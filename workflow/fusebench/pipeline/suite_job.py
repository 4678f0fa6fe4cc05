"""The job of one problem of a folder: it runs the command for single files on a free device.

It succeeds whatever the problem and its solutions do, and leaves an Outcome that says what.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from fusebench.analysis.shares import Outcome
from fusebench.api.kernelbench_names import solutions_by_arm
from fusebench.archive.integrity import write_whole
from fusebench.errors import BAD_INPUT, describe_exit
from fusebench.measure.isolation import end_with_parent
from fusebench.measure.redaction import without_inherited
from fusebench.pipeline import lifecycle
from fusebench.pipeline.job_files import to_json
from fusebench.planning.digests import file_digest

JOB, OUTCOME, ARCHIVE, LOG = "job.json", "outcome.json", "archive", "log.txt"  # in a job's folder
_ENDED_FROM_OUTSIDE = (130, -signal.SIGTERM, -signal.SIGKILL)  # as when memory runs out
# The command ends with the same status for these as for a bad problem.
_OF_THE_MACHINE = (" is not free: ", "needs a GPU, but", "No space left on device", "set TMPDIR")


@dataclass(frozen=True)
class Slot:
    """Room for one job on this machine."""

    gpu_uuid: str | None
    cpus: Sequence[int]


@dataclass(frozen=True)
class ProblemJob:
    arguments: Sequence[str]  # the subcommand and its options
    problem: Path
    solutions: Sequence[Path]
    digests: Mapping[str, str]  # of the Python files, which must not change meanwhile
    folder: Path  # in which the user ran the command
    slots: Sequence[Slot]  # none on a cluster, whose scheduler gives the job its place

    def arms(self) -> list[str]:
        files = [x.resolve() for x in self.solutions]
        names = {x: name for name, x in solutions_by_arm(self.problem.resolve(), files).items()}
        return [names[x] for x in files]


def read_outcome(folder: Path) -> Outcome | None:
    file = folder / OUTCOME
    return TypeAdapter(Outcome).validate_json(file.read_bytes()) if file.exists() else None


def run_problem(folder: Path) -> None:
    job = TypeAdapter(ProblemJob).validate_json((folder / JOB).read_bytes())
    for stale in (folder / ARCHIVE, *folder.glob("tmp*")):
        shutil.rmtree(stale, ignore_errors=True)
    # The command of a killed job may still be ending, so each attempt has a folder of its own.
    with tempfile.TemporaryDirectory(dir=folder) as attempt:
        archive = Path(attempt, ARCHIVE)
        status, printed = _command(job, archive, folder / LOG)
        if edited := [Path(x) for x, old in job.digests.items() if not _has_digest(Path(x), old)]:
            outcome = Outcome(1, f"{edited[0].name} was edited during the run", is_final=False)
        elif archive.exists():
            outcome = Outcome(status, candidates=json.loads(printed))
            archive.rename(folder / ARCHIVE)
        else:
            outcome = _without_archive(status, (folder / LOG).read_text(errors="replace"))
    write_whole(folder / OUTCOME, to_json(replace(outcome, arms=job.arms())))


def _command(job: ProblemJob, archive: Path, log_file: Path) -> tuple[int, bytes]:
    command = [sys.executable, "-P", "-m", "fusebench", *job.arguments, "--json", "--out"]
    with _free_slot(job.slots) as (slot, locks), log_file.open("a") as log:

        def before_exec() -> None:
            end_with_parent(signal.SIGTERM)  # on which it clears up
            if slot:
                os.sched_setaffinity(0, slot.cpus)

        visible = {"CUDA_VISIBLE_DEVICES": slot.gpu_uuid} if slot and slot.gpu_uuid else {}
        # No pipe, which a process that the problem leaves running would keep open.
        with tempfile.TemporaryFile() as printed:
            status = subprocess.Popen(
                [*command, archive, job.problem, *job.solutions],
                cwd=job.folder,
                env=os.environ | visible,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=log,
                pass_fds=locks,
                preexec_fn=before_exec,
                start_new_session=True,  # so that Ctrl-C cannot pass for the problem's fault
            ).wait()
            printed.seek(0)
            return status, printed.read()


@contextlib.contextmanager
def _free_slot(slots: Sequence[Slot]) -> Iterator[tuple[Slot | None, list[int]]]:
    """With its lock. Only the command of an earlier, killed run can make it wait."""
    while slots:
        for slot in slots:
            with Path(f".snakemake/fusebench-{slot.gpu_uuid or 'cpu'}.lock").open("a") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield slot, [lock.fileno()]
                fcntl.flock(lock, fcntl.LOCK_UN)  # also for what the problem has left running
                return
        time.sleep(0.1)
    yield None, []


def _without_archive(status: int, log: str) -> Outcome:
    _, is_ours, message = log.rpartition("fusebench: ")
    if status == BAD_INPUT and is_ours:
        reason = message.strip()
    else:
        last = log.strip().splitlines()[-1:]
        reason = ": ".join([f"{describe_exit(status)} before any verdict", *last])
    is_final = status not in _ENDED_FROM_OUTSIDE and not any(x in reason for x in _OF_THE_MACHINE)
    return Outcome(BAD_INPUT, without_inherited(reason[:2000]), is_final)


def _has_digest(file: Path, digest: str) -> bool:
    return file.is_file() and file_digest(file) == digest


if __name__ == "__main__":
    lifecycle.end_with_snakemake()
    run_problem(Path(sys.argv[1]).absolute().parent)
