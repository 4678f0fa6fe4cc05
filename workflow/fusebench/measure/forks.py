"""Keep fork servers, so that a worker starts without importing its libraries again."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusebench.measure.isolation import confine, end_with_parent
from fusebench.paths import HARNESS, package_folders

# What a server may import. None of it may use a GPU or start OpenMP, or no fork could.
WORKER = ("fusebench.measure.worker.tasks",)
CALLABLES = ("fusebench.api.stored_call",)
TORCH = {"cpu": ("torch",), "cuda": ("torch", "triton")}  # Triton only if it is installed
# pytest, Snakemake and the shell of its jobs set these. A worker gets a TMPDIR of its own.
_IRRELEVANT = re.compile(
    r"PYTEST_CURRENT_TEST|FUSEBENCH_(OWNER|BASES|REMEASURE|\w+_FILE|JOB_SERVERS)|TE?MP(DIR)?|SHLVL|(OLD)?PWD|_"
)


class ForkServer:
    """Libraries read their settings when they load, so other settings start another process."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._process: subprocess.Popen[str] | None = None
        self._settings: object = None
        self._spares = self._unanswered = 0

    def start(self, cpus: Sequence[int], environment: Mapping[str, str]) -> None:
        """Returns at once, while the server is still importing."""
        settings = (
            list(cpus),
            {k: x for k, x in environment.items() if not _IRRELEVANT.fullmatch(k)},
        )
        if self._process and self._process.poll() is None and settings == self._settings:
            return

        def before_exec() -> None:
            confine(cpus)
            end_with_parent(signal.SIGTERM)

        self.stop()
        self._settings = settings
        script = HARNESS / "measure/worker/fork_server.py"
        packages = json.dumps(package_folders("fusebench", "spikefuse"))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore:This process", script, packages, *self._modules],
            env=environment,
            preexec_fn=before_exec,
            start_new_session=True,  # so that Ctrl-C cannot pass for an arm's crash
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def wait_for_imports(self) -> None:
        self._send(self._spares)
        self._wait()

    def run(self, exchange: Path, folder: Path, timeout_seconds: float) -> None:
        """One worker, in that working `folder`."""
        self._send([str(exchange), str(folder), timeout_seconds])
        self._wait()
        sys.stderr.write((exchange / "output.txt").read_text(errors="replace"))

    def keep_spares(self, count: int) -> None:
        """Returns at once, while they are still starting or ending."""
        if self._process and (count or self._spares or self._unanswered):
            self._send(count)

    def spares(self) -> int:
        """How many there are, once all are asleep."""
        self._wait()
        return self._spares

    def _send(self, request: object) -> None:
        assert self._process and self._process.stdin
        self._unanswered += 1
        with contextlib.suppress(BrokenPipeError):  # its answer will be missed
            print(json.dumps(request), file=self._process.stdin, flush=True)

    def _wait(self) -> None:
        try:
            while self._unanswered:
                assert self._process and self._process.stdout
                if not (line := self._process.stdout.readline()):
                    raise ChildProcessError("the process that starts the workers has ended")
                if answer := re.fullmatch(r"done (\d+)\n", line):
                    self._spares, self._unanswered = int(answer[1]), self._unanswered - 1
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if process := self._process:
            self._process, self._spares, self._unanswered = None, 0, 0
            with contextlib.suppress(BrokenPipeError), process:
                process.terminate()  # not killed, because it must clear up first


class ForkServers:
    """One for each set of modules, so that an arm without torch never has it loaded."""

    def __init__(self) -> None:
        self._servers: dict[tuple[str, ...], ForkServer] = {}

    def started(
        self, modules: tuple[str, ...], cpus: Sequence[int], environment: Mapping[str, str]
    ) -> ForkServer:
        server = self._servers.setdefault(modules, ForkServer(modules))
        server.start(cpus, environment)
        return server

    def spares(self) -> int:
        return sum(server.spares() for server in self._servers.values())

    def end_spares(self) -> None:
        for server in self._servers.values():
            server.keep_spares(0)

    def close(self) -> None:
        for server in self._servers.values():
            server.stop()
