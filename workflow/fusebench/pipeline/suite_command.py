"""`fusebench bench` and `fusebench check` on folders: a Snakemake job for each problem."""

import contextlib
import fcntl
import json
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fusebench.analysis.shares import Outcome
from fusebench.archive.integrity import faults, write_whole
from fusebench.errors import InputError
from fusebench.measure.locks import device_lock, locked
from fusebench.measure.nvml import PATIENCE_SECONDS, GpuMonitor
from fusebench.paths import pipeline_folder
from fusebench.pipeline.job_files import to_json
from fusebench.pipeline.lifecycle import FOLDER_LOCK, REMEASURING, REPORTS, delete_once
from fusebench.pipeline.snakemake_process import Snakemake, snakemake_arguments
from fusebench.pipeline.suite_job import ARCHIVE, JOB, LOG, OUTCOME, ProblemJob, read_outcome
from fusebench.pipeline.suite_plan import command_arguments, local_slots, plan_jobs
from fusebench.planning.config_file import checked_options
from fusebench.planning.devices import cluster_devices, select_devices
from fusebench.planning.pairing import pair_folders
from fusebench.planning.specs import Device
from fusebench.report import suite, suite_text
from fusebench.report.formats import json_rows
from fusebench.report.junit import write_suite_junit

DEFAULT_OUT = Path("fusebench-out")
_RESULTS, _STATE = Path("results"), Path(".snakemake")
_MARK = ".fusebench-suite"  # of a folder that this command has made
_QUIET_SECONDS = 30


def run_suite(
    folders: Sequence[Path],
    given: Mapping[str, Any],
    timed: bool,
    compiled: bool,
    as_json: bool,
    out: Path | None,
    junit: Path | None,
    profile: Path | None,
    remeasure: bool,
) -> int:
    """The first folder has the problems."""
    out = (out or DEFAULT_OUT).expanduser().resolve()
    options = checked_options(given)
    if "gpus" in given and options.device == "cpu":
        raise InputError("--gpus and --device cpu exclude each other")
    choose = cluster_devices if profile else select_devices
    devices, cpu_reason = choose("cuda" if "gpus" in given else options.device, options.gpus)
    slots = [] if profile else local_slots(devices, options.threads)
    pairing = pair_folders(folders, apart=[out])
    arguments = command_arguments(given, devices[0], timed, compiled)
    planned = plan_jobs(pairing, arguments, options, devices, slots)
    places = {name: out / _RESULTS / key for name, (key, _) in planned.items()}
    jobs = {name: job for name, (_, job) in planned.items()}

    _make_folder(out)
    with (
        contextlib.redirect_stdout(sys.stderr),
        locked(out / FOLDER_LOCK, fcntl.LOCK_EX, "this folder"),
    ):
        pending = _pending(places, out, remeasure)
        print(*suite_text.opening_lines(pairing, len(pending)), sep="\n", flush=True)
        if pending:
            for device in () if profile or options.allow_busy_gpu else devices:
                _require_free(device)
            for name, place in pending.items():
                place.mkdir(exist_ok=True)
                write_whole(place / JOB, to_json(jobs[name]))
            threads = len(slots[0].cpus) if slots else options.threads
            config = {"jobs": [x.name for x in places.values()], "threads": threads}
            config["gpus_per_job"] = int(not slots and devices[0].type == "cuda")
            with _showing_progress(pending):
                _run_jobs(config, out, profile, threads * len(slots), list(pending.values()))
        results = {
            name: suite.JobResult(_outcome(jobs[name], x), x / ARCHIVE, name not in pending)
            for name, x in places.items()
        }
        report = suite.gather(pairing, results, options, timed, compiled, cpu_reason)
        is_new = suite.publish(report, out, out / REPORTS)
        (out / REMEASURING).unlink(missing_ok=True)
    print(json_rows(report.table) if as_json else suite_text.outcome_text(report))
    beside = sys.stderr if as_json else sys.stdout
    if not (is_new or pending):
        print("Nothing changed, so nothing was measured; --remeasure measures again.", file=beside)
    print(f"Report: {out / 'index.html'}", file=beside)
    if junit:
        write_suite_junit(report.runs, report.table, junit)
    return report.status


def _make_folder(out: Path) -> None:
    try:
        if out.exists() and not (out / _MARK).exists() and any(out.iterdir()):
            raise InputError(
                f"{out} is neither empty nor the folder of an earlier run on folders, so nothing "
                "was written; name another with --out"
            )
        out.mkdir(parents=True, exist_ok=True)
        (out / _MARK).touch()
        for scratch in (out / _RESULTS, out / _STATE):
            scratch.mkdir(exist_ok=True)
            (scratch / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from None


def _pending(places: Mapping[str, Path], out: Path, remeasure: bool) -> dict[str, Path]:
    """The jobs that must run. Snakemake finds the same ones by their missing outcomes."""
    if remeasure:  # an interrupted one goes on, and keeps what it had finished
        delete_once((str(x / OUTCOME) for x in places.values()), out / REMEASURING)
    else:
        (out / REMEASURING).unlink(missing_ok=True)
    pending = {name: x for name, x in places.items() if not _is_done(x)}
    for place in pending.values():
        for name in (OUTCOME, LOG):
            (place / name).unlink(missing_ok=True)
    return pending


def _is_done(place: Path) -> bool:
    try:
        if not (outcome := read_outcome(place)) or not outcome.is_final:
            return False
        return bool(outcome.reason) or not faults(place / ARCHIVE)
    except ValueError:  # it is damaged
        return False


def _require_free(device: Device) -> None:
    """Or every job would find that out by itself."""
    if device.uuid:
        with device_lock(device.uuid):
            reason = GpuMonitor(device.uuid).why_busy(PATIENCE_SECONDS, by_load=True)
        if reason:
            raise InputError(f"{device.name} ({device.key}) is not free: {reason}; see --gpus")


def _run_jobs(
    config: Mapping[str, object], out: Path, profile: Path | None, cores: int, places: list[Path]
) -> None:
    config_file, log_file = out / _STATE / "fusebench-suite.json", out / _RESULTS / "snakemake.log"
    write_whole(config_file, json.dumps(config))
    snakefile = pipeline_folder() / "workflow/rules/suite.smk"
    arguments = [
        *snakemake_arguments("outcomes", snakefile, out, config_file, profile, cores),
        *("--workflow-profile", str(pipeline_folder() / "profiles/default")),
        *("--rerun-triggers", "mtime", "--keep-going"),
    ]
    with log_file.open("w+", errors="replace") as log:
        with contextlib.closing(Snakemake(log, log)) as snakemake:
            status = snakemake.run(arguments, {})
        if status and not any((x / LOG).exists() for x in places):
            log.seek(0)
            raise InputError("".join(["no job could be started:\n", *log.readlines()[-20:]]))


def _outcome(job: ProblemJob, place: Path) -> Outcome:
    reason = f"its job was stopped or broke; see {_RESULTS / place.name / LOG} and snakemake.log"
    return read_outcome(place) or Outcome(1, reason, is_final=False, arms=job.arms())


@contextlib.contextmanager
def _showing_progress(pending: Mapping[str, Path]) -> Iterator[None]:
    """From the jobs' files, since what they print on a cluster does not come here."""
    left, ended, said_at = dict(pending), threading.Event(), time.monotonic()

    def look() -> None:
        nonlocal said_at
        for name, place in list(left.items()):
            if outcome := read_outcome(place):
                del left[name]
                count = f"[{len(pending) - len(left)}/{len(pending)}]"
                print(count, suite_text.progress_line(name, outcome), flush=True)
                said_at = time.monotonic()
        if time.monotonic() - said_at >= _QUIET_SECONDS:
            started = [name for name, x in left.items() if os.access(x / LOG, os.F_OK)]
            print(suite_text.waiting_line(started), flush=True)
            said_at = time.monotonic()

    def watch() -> None:
        while not ended.wait(1):
            look()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    look()
