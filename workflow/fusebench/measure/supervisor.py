"""Supervise one worker: `python supervisor.py FOLDER TIMEOUT_SECONDS COMMAND...`.

It enforces the time limit from outside, and leaves no descendant alive, even when its own
parent is killed. The limit starts anew whenever FOLDER/answers.jsonl grows. How the worker
ended goes to FOLDER/exit.json.
"""

import contextlib
import ctypes
import json
import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}
_libc = ctypes.CDLL(None)


class Exit(NamedTuple):
    pid: int
    code: int
    seconds: float
    timed_out: bool
    out_of_memory: bool


def fork(work: Callable[[], object]) -> int:
    """The pid of a child that does the `work`, and cannot outlive this process."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # orphans become our children
    if not (pid := os.fork()):
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            work()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return pid


def take_environment(folder: Path) -> None:
    os.environ.update(json.loads((folder / "environment.json").read_bytes()))


def supervise(
    folder: Path, timeout_seconds: float, start: Callable[[], int], spared: Collection[int] = ()
) -> None:
    """`start` gives the pid of the worker. Of the other children, the `spared` stay alive."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    kills, started = _out_of_memory_kills(), time.perf_counter()
    pid = start()
    try:
        code = _wait(pid, folder / "answers.jsonl", timeout_seconds)
        seconds, killed = time.perf_counter() - started, -signal.SIGKILL
        out_of_memory = code == killed and _out_of_memory_kills() > kills
        end = Exit(pid, killed if code is None else code, seconds, code is None, out_of_memory)
        (folder / "exit.json").write_text(json.dumps(end))
    finally:
        _kill_descendants({*spared} - {pid})
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)


def _wait(pid: int, answers: Path, timeout_seconds: float) -> int | None:
    """The exit code, or None once the time is up."""
    size, since = 0, time.monotonic()
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if (grown := answers.stat().st_size) > size:
            size, since = grown, time.monotonic()
        if time.monotonic() - since > timeout_seconds:
            return None
        caught = signal.sigtimedwait(_SIGNALS, 0.5)
        if caught and caught.si_signo == signal.SIGTERM:
            sys.exit(1)
    return os.waitstatus_to_exitcode(ended[1])


def _kill_descendants(spared: Collection[int]) -> None:
    """The children of those that it kills become its own."""
    while children := [x.pid for x in psutil.Process().children() if x.pid not in spared]:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def _out_of_memory_kills() -> int:
    with contextlib.suppress(OSError):
        return sum(map(int, re.findall(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())))
    return 0


def _execute() -> None:
    take_environment(Path(sys.argv[1]))
    os.execv(sys.argv[3], sys.argv[3:])


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), float(sys.argv[2]), lambda: fork(_execute))
