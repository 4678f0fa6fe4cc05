"""Import the jobs' libraries ahead, and run the jobs that `job_client.py` hands over.

Most jobs of a small workload would otherwise spend longer on their imports than on their work.
"""

import atexit
import importlib
import json
import os
import pickle
import select
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NoReturn

from fusebench.measure.isolation import end_with_parent
from fusebench.measure.loaded_code import without_gc
from fusebench.measure.machine import versions
from fusebench.measure.rounds import spares_ahead, start_servers
from fusebench.measure.worker.preloading import forget_parent
from fusebench.pipeline.job_client import Request, is_own_user
from fusebench.pipeline.job_files import FORKS, harness_files
from fusebench.pipeline.jobs import run_job
from fusebench.pipeline.lifecycle import job_lock
from fusebench.planning.specs import RoundsSpec

_OF_REPORTS = (
    *("fusebench.report.history", "fusebench.report.publishing", "fusebench.report.terminal"),
    *("fusebench.analysis.tables", "pyarrow.parquet", "pyarrow.dataset"),
    "matplotlib.backends.backend_svg",
)
_HOLDING_SECONDS = 10  # for which a GPU may be kept from other runs before its rounds begin


def serve(stages: int, rounds: int, reports: int) -> NoReturn:
    """One process for each of the three sockets."""
    harness_files()  # before torch, on which a workload depends as if it had imported it
    folder, environment, with_torch, first, is_alone = pickle.load(sys.stdin.buffer)
    os.chdir(folder)
    if _is_child():
        _set_environment(environment)
        _serve_once(_only(rounds, stages, reports), first, is_alone)
    if _is_child():
        _serve_forks(_only(reports, stages, rounds), _OF_REPORTS)
    _serve_forks(_only(stages, rounds, reports), ["torch"] if with_torch else [])


def _serve_once(listener: socket.socket, first: RoundsSpec, is_alone: bool) -> NoReturn:
    """This process becomes the job, since the workers' fork servers must be that job's children."""
    with job_lock(timing=False):
        start_servers(first, FORKS)
        importlib.import_module("scipy.special")  # for the intervals that end the rounds
        versions(first.worker.device.type)  # which loads the compiler
    with ExitStack() as ahead:
        if is_alone:  # or the job may be another comparison's
            ahead.enter_context(spares_ahead(first, FORKS))
        if not select.select([listener], [], [], _HOLDING_SECONDS)[0]:
            ahead.close()
        while not is_own_user(client := listener.accept()[0]):
            client.close()
        listener.close()
        _run(client)


def _serve_forks(listener: socket.socket, modules: Sequence[str]) -> NoReturn:
    with job_lock(timing=False), without_gc():
        for name in modules:
            importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no job needs to be waited for
    while True:
        with listener.accept()[0] as client:
            if is_own_user(client) and _is_child():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                _run(client)


def _run(client: socket.socket) -> NoReturn:
    status = 1
    try:
        request = _become(client)
        _start_guard(client)
        run_job(request)
        status = 0
    except SystemExit as stop:
        print(stop, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    try:
        # Of an interpreter's slow end, only what a workload may leave its pools and files to.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        sys.stdout.flush()
        client.sendall(bytes([status]))
    finally:
        os._exit(status)


def _start_guard(client: socket.socket) -> None:
    """A process that kills this one and all that it starts, once it or the client has ended."""

    def kill_all(*_: object) -> None:
        os.killpg(0, signal.SIGKILL)

    os.setpgid(0, 0)
    if not os.fork():
        try:
            signal.signal(signal.SIGTERM, kill_all)
            end_with_parent(signal.SIGTERM)
            client.recv(1)
        finally:
            kill_all()


def _become(client: socket.socket) -> Request:
    """Take on the client's streams, folder, environment and path."""
    for place, descriptor in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(descriptor, place)
        os.close(descriptor)
    with client.makefile("rb") as lines:
        request, folder, environment, sys.path[:] = json.loads(lines.readline())
    os.chdir(folder)
    _set_environment(environment)
    forget_parent()
    return Request(*request)


def _set_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


def _is_child() -> bool:
    """Forks."""
    if is_child := not os.fork():
        end_with_parent(signal.SIGKILL)
    return is_child


def _only(listener: int, *others: int) -> socket.socket:
    """A client is refused, and runs its job itself, once no process has that socket open."""
    for other in others:
        os.close(other)
    os.set_inheritable(listener, False)
    return socket.socket(fileno=listener)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
