"""Start the processes of `job_server.py` for a run on this machine."""

import json
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fusebench.measure.isolation import THREAD_VARIABLES, end_with_parent
from fusebench.paths import own_packages_environment
from fusebench.pipeline.job_client import SERVERS_VARIABLE
from fusebench.planning.plan import Plan

_PYTHON = sys.executable  # before the rules quote it
_RULES = (  # of each server
    ("fixture", "reference", "draws", "criteria", "build", "program", "gate"),
    ("rounds",),
    ("tables", "archive", "outcome"),
)
_held = ExitStack()  # until the process ends


@contextmanager
def job_servers(
    folder: Path, plan: Plan, environment: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """For a Snakemake with that folder and environment.

    Yields at once, with the variable by which its jobs find them.
    """
    addresses = {rules: f"\0fusebench-{secrets.token_hex(16)}" for rules in _RULES}
    workload, device = next(iter(plan.workloads.values())), next(iter(plan.devices.values()))
    with ExitStack() as stack, tempfile.TemporaryFile() as arguments:
        listeners = [stack.enter_context(_listening(x)).fileno() for x in addresses.values()]
        first = workload.rounds_spec(device), dict(environment)
        pickle.dump((*listeners, plan.imports_torch, *first), arguments)
        arguments.seek(0)
        server = subprocess.Popen(
            [_PYTHON, "-P", "-m", "fusebench.pipeline.job_server"],
            cwd=folder,
            env=own_packages_environment() | dict.fromkeys(THREAD_VARIABLES, "1"),
            preexec_fn=lambda: end_with_parent(signal.SIGKILL),
            start_new_session=True,  # Ctrl-C ends a job's client, and that ends the job
            pass_fds=listeners,
            stdin=arguments,
            stdout=subprocess.DEVNULL,
        )
    by_rule = {rule: address for rules, address in addresses.items() for rule in rules}
    with server:
        try:
            yield {SERVERS_VARIABLE: json.dumps([_PYTHON, by_rule])}
        finally:
            server.kill()


def serve_own_jobs(plan: Plan) -> None:
    """Call in Snakemake's process. Under `fusebench run` the servers have started already."""
    if SERVERS_VARIABLE not in os.environ:
        os.environ.update(_held.enter_context(job_servers(Path.cwd(), plan, os.environ)))


def _listening(address: str) -> socket.socket:
    """From now on, so that a job which comes early waits for the imports."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    return listener
