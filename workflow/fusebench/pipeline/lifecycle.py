"""One call of Snakemake: what it holds while it runs, and how its jobs tell it to stop."""

import atexit
import faulthandler
import fcntl
import inspect
import json
import logging
import os
import pickle
import platform
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from fusebench.errors import BAD_INPUT, InputError
from fusebench.measure.caches import EXTENSIONS
from fusebench.measure.locks import locked

REPORTS, CACHES = Path("reports"), Path("results/caches")
# `fusebench run` sets these four.
BASES_VARIABLE = "FUSEBENCH_BASES"  # a JSON list of the folders in which file names start
PLAN_VARIABLE = "FUSEBENCH_PLAN_FILE"
REMEASURE_VARIABLE = "FUSEBENCH_REMEASURE"
STOP_VARIABLE = "FUSEBENCH_STOP_FILE"  # gets the status and message of a deliberate stop, as JSON
FOLDER_LOCK = Path(".snakemake/fusebench.lock")
REMEASURING = Path(".snakemake/fusebench-remeasuring")
_OWNER_VARIABLE = "FUSEBENCH_OWNER"
_STOP = Path(".snakemake/fusebench-stop")
_TRACKED = Path(".snakemake/fusebench-tracked")
_FIXTURE_LOGS = f"results/logs/fixture/*-{'[0-9a-f]' * 12}.log"  # they outlast `.snakemake/`
_QUIET_SECONDS, _SILENT_SECONDS = 15, 30
_ONE_NODE = ("build", "program", "rounds")  # rules whose outputs fit only their own hardware
_held = ExitStack()  # until the process ends


def bases(config_files: Iterable[str | Path]) -> list[Path]:
    """The folder that the user ran in, then those of the config files."""
    if given := os.environ.get(BASES_VARIABLE):
        return [Path(folder) for folder in json.loads(given)]
    return [Path.cwd(), *(Path(file).absolute().parent for file in config_files)]


def given_plan() -> Any:
    """That of `fusebench run`, which has already waited for each workload's imports."""
    file = os.environ.get(PLAN_VARIABLE)
    return pickle.loads(Path(file).read_bytes()) if file else None


def on_cluster(workflow: Any) -> bool:
    """Whether the jobs run on other machines, which is refused if it would split a comparison."""
    if workflow.remote_exec:
        return True
    command = _command_line()
    if not command or command["executor_plugin"].common_settings.local_exec:
        return False
    groups = {command["args"].groups.get(rule) for rule in _ONE_NODE}
    if len(groups) > 1 or None in groups:
        raise InputError(
            f"under the executor `{command['args'].executor}`, a workload must be built and timed "
            "in one job that has its node to itself. For Slurm, pass `--profile` with "
            "workflow/profiles/slurm or a copy of it. Otherwise, ask for an exclusive node and "
            f"pass `--groups {' '.join(f'{rule}=comparison' for rule in _ONE_NODE)}`"
        )
    return True


def require_planned_executor(workflow: Any, planned_for_cluster: bool) -> None:
    """Call when the jobs are about to start, by which time the workflow knows its executor."""
    if workflow.non_local_exec and not planned_for_cluster:
        exit_with(BAD_INPUT, "a run on a cluster must be started by the `snakemake` command")


def own_jobs() -> None:
    """Call in each Snakemake process, so that its jobs know whom not to outlive."""
    os.environ[_OWNER_VARIABLE] = str(os.getpid())


def spare_users_files(outputs: Iterable[str]) -> None:
    """Call before `begin`. Until a run is made in a folder, whatever it holds is the user's."""
    if FOLDER_LOCK.exists() or any(Path().glob(_FIXTURE_LOGS)):
        return
    if taken := sorted(filter(os.path.lexists, outputs)):
        exit_with(
            BAD_INPUT,
            f"a run would replace {taken[0]}, which no earlier run has written; move it, or run "
            "in another folder, as with `fusebench run --out`",
        )


def begin(measurements: Iterable[str], first_outputs: Iterable[str]) -> None:
    """Take the folder. Snakemake's own lock is off, because it stays behind after kill -9."""
    _held.enter_context(locked(FOLDER_LOCK, fcntl.LOCK_EX, "this folder"))
    _STOP.unlink(missing_ok=True)
    if os.environ.get(REMEASURE_VARIABLE):
        # An interrupted remeasurement goes on, and keeps the comparisons that it had finished.
        delete_once(measurements, REMEASURING)
        for built in CACHES.glob(f"*/{EXTENSIONS}"):  # they may link to files that nobody tracks
            shutil.rmtree(built)
    else:
        end_remeasuring()
    # Snakemake takes an output for current if it has lost its record, as with `.snakemake/`.
    delete_once(first_outputs, _TRACKED)
    if STOP_VARIABLE in os.environ:
        logging.getLogger("snakemake.logging").addHandler(_Progress())


def end_remeasuring() -> None:
    REMEASURING.unlink(missing_ok=True)


def forget_deleted_run(marker: Path) -> None:
    """Drop the record of the last archive if its folder is gone, so that it is written anew."""
    if marker.exists() and not all((REPORTS / x).exists() for x in (marker.read_text(), "latest")):
        marker.unlink()


def job_lock(timing: bool) -> AbstractContextManager[int]:
    """Other jobs of a host share it and a timing job holds it alone, whatever Snakemake's flags."""
    path = Path(f".snakemake/fusebench-{platform.node()}.lock")
    return locked(path, fcntl.LOCK_EX if timing else fcntl.LOCK_SH)


def show_signs_of_life(rule: str, log: Path) -> None:
    """Now and then, for as long as this job runs. Its log then shows where it is."""
    terminal, started = sys.stdout, time.monotonic()

    def say() -> None:
        while True:
            time.sleep(max(_SILENT_SECONDS, 2 * (time.monotonic() - started)))
            faulthandler.dump_traceback()
            seconds = time.monotonic() - started
            print(f"A {rule} job is still running after {seconds:.0f} s; see {log}", file=terminal)
            terminal.flush()

    threading.Thread(target=say, daemon=True).start()


def end_with_snakemake() -> None:
    """A killed Snakemake leaves its jobs running, and they would collide with the next run's.

    The job also takes along the processes that a workload has left in its group.
    """
    owner = psutil.Process(int(os.environ[_OWNER_VARIABLE]))

    def kill_children() -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                if os.getpgid(child.pid) == os.getpgid(0):  # a supervisor must clear up first
                    child.kill()

    def watch() -> None:
        try:
            while owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        finally:
            kill_children()
            os.kill(os.getpid(), signal.SIGKILL)

    atexit.register(kill_children)
    threading.Thread(target=watch, daemon=True).start()


def stop_run(status: int, message: str) -> NoReturn:
    """End a job on purpose: over bad input, or because an arm failed."""
    own = _STOP.with_suffix(f".{os.getpid()}")  # several jobs may stop at once
    own.write_text(json.dumps([status, message]))
    own.replace(_STOP)
    sys.exit(message)


def cancel_timers() -> None:
    """Call once the jobs have ended. The scheduler's last timer would delay the exit by 1 s."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()


def exit_if_stopped() -> None:
    """Call when a job has failed, to tell a deliberate stop from a stage that broke."""
    if _STOP.exists():
        exit_with(*json.loads(_STOP.read_bytes()))


def exit_with(status: int, message: str) -> NoReturn:
    if file := os.environ.get(STOP_VARIABLE):
        Path(file).write_text(json.dumps([status, message]))
    if status == BAD_INPUT:  # a failed arm is in the verdicts, which are printed by now
        print(f"fusebench: {message}", file=sys.stderr)
    sys.exit(status)


def _command_line() -> dict[str, Any]:
    """The variables of the function that runs Snakemake's command line, if that is our caller.

    The workflow learns its executor and groups only after the Snakefile is read, and parsing the
    arguments again would miss a profile that is named relative to the folder before --directory.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "args_to_api":
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def delete_once(files: Iterable[str], done: Path) -> None:
    """`done` lists the files that an earlier call has deleted."""
    earlier = set(done.read_text().splitlines()) if done.exists() else set()
    if new := set(files) - earlier:
        for file in new:
            Path(file).unlink(missing_ok=True)
        done.write_text("\n".join(sorted(earlier | new)))


class _Progress(logging.Handler):
    """Says now and then how far the jobs are, for a user who does not see Snakemake's log."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        done, total = getattr(record, "done", 0), getattr(record, "total", 0)
        if 0 < done < total and time.monotonic() - self._said_at >= _QUIET_SECONDS:
            print(f"{done} of {total} jobs are done, and the rest follow", flush=True)
            self._said_at = time.monotonic()
