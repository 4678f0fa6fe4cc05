"""Hand a job to a server that has imported its libraries already; see `job_server.py`.

Every job imports this first, so it uses only the standard library.
"""

import json
import os
import socket
import struct
import sys
from typing import Any, NamedTuple

SERVERS_VARIABLE = "FUSEBENCH_JOB_SERVERS"  # their interpreter, and an address for each rule


class Request(NamedTuple):
    """What Snakemake tells a job."""

    rule: str
    params: str  # as JSON
    inputs: dict[str, list[str]]
    outputs: dict[str, str]
    log: str


def request_of(snakemake: Any) -> Request:
    inputs = {name: [x] if isinstance(x, str) else [*x] for name, x in snakemake.input.items()}
    params, outputs = snakemake.params.get("job", "{}"), dict(snakemake.output.items())
    return Request(snakemake.rule, params, inputs, outputs, snakemake.log[0])


def served(request: Request) -> int | None:
    """The job's exit status, or None if it must run in this process."""
    python, addresses = json.loads(os.environ.get(SERVERS_VARIABLE) or "[null, {}]")
    # A library reads its number of threads when it is imported. The rounds set their workers' own.
    has_threads = os.environ.get("OMP_NUM_THREADS") != "1" and request.rule != "rounds"
    if python != sys.executable or has_threads:
        return None
    with socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(addresses[request.rule]) or not is_own_user(server):
            return None
        socket.send_fds(server, [b"."], [0, 1, 2])
        process = os.getcwd(), dict(os.environ), sys.path  # noqa: PTH109
        server.sendall(f"{json.dumps([request, *process])}\n".encode())
        if not (answer := server.recv(1)):
            sys.exit(f"the job crashed or was killed, as {request.log} may show")
        return answer[0]


def is_own_user(connection: socket.socket) -> bool:
    """Anyone on the host can reach an abstract socket."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", peer)[1] == os.geteuid())
