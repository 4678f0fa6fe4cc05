"""Start the processes of `job_server.py` for a run on this machine."""

import atexit
import json
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fusebench.measure.isolation import THREAD_VARIABLES, end_with_parent
from fusebench.paths import own_packages_environment
from fusebench.pipeline.job_client import SERVERS_VARIABLE

if TYPE_CHECKING:  # the servers start before it is imported
    from fusebench.planning.plan import Plan

_PYTHON = sys.executable  # before the rules quote it
_RULES = (  # of each server
    ("fixture", "reference", "draws", "criteria", "build", "program", "gate"),
    ("rounds",),
    ("tables", "archive", "outcome"),
)


class JobServers:
    """They import the harness at once, and the rest when they have the plan."""

    def __init__(self) -> None:
        self._addresses = {rules: f"\0fusebench-{secrets.token_hex(16)}" for rules in _RULES}
        with ExitStack() as stack:
            sockets = [stack.enter_context(_listening(x)) for x in self._addresses.values()]
            listeners = [x.fileno() for x in sockets]
            # Python warns of forking beside pyarrow's allocator thread, which is safe.
            python = [_PYTHON, "-P", "-W", "ignore:This process"]
            self._process = subprocess.Popen(
                [*python, "-m", "fusebench.pipeline.job_server", *map(str, listeners)],
                env=own_packages_environment() | dict.fromkeys(THREAD_VARIABLES, "1"),
                preexec_fn=lambda: end_with_parent(signal.SIGKILL),
                start_new_session=True,  # Ctrl-C ends a job's client, and that ends the job
                pass_fds=listeners,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            )

    def serve(self, plan: "Plan", folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
        """The jobs of a Snakemake with that folder and environment, which also needs the result."""
        assert self._process.stdin
        (workload, *others), (device, *more) = plan.workloads.values(), plan.devices.values()
        first, is_alone = workload.rounds_spec(device), not (others or more)
        orders = folder.absolute(), dict(environment), plan.imports_torch, first, is_alone
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # the jobs then run alone
            pickle.dump(orders, pipe)
        by_rule = {rule: address for rules, address in self._addresses.items() for rule in rules}
        return {SERVERS_VARIABLE: json.dumps([_PYTHON, by_rule])}

    def close(self) -> None:
        with self._process:
            self._process.kill()


def serve_own_jobs(plan: "Plan") -> None:
    """Call in Snakemake's process. Under `fusebench run` the servers have started already."""
    if SERVERS_VARIABLE not in os.environ:
        atexit.register((servers := JobServers()).close)
        os.environ.update(servers.serve(plan, Path.cwd(), os.environ))


def _listening(address: str) -> socket.socket:
    """From now on, so that a job which comes early waits for the imports."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    return listener
