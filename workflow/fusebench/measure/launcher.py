"""Start workers, each confined, supervised, and with its arm's revision and environment."""

import functools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from fusebench.errors import describe_exit
from fusebench.measure.caches import KeptCaches
from fusebench.measure.data_files import DataFiles, data_files
from fusebench.measure.file_log import read_log
from fusebench.measure.forks import CALLABLES, TORCH, WORKER, ForkServer, ForkServers
from fusebench.measure.isolation import choose_cpus, confine, end_with_parent, worker_environment
from fusebench.measure.nvml import GpuMonitor
from fusebench.measure.own_code import foreign_file, own_code
from fusebench.measure.records import Process
from fusebench.measure.redaction import without_inherited
from fusebench.measure.revisions import checkout
from fusebench.measure.supervisor import Exit
from fusebench.measure.worker.messages import Failure, Request, SampleTask, StressTask, Task
from fusebench.measure.worker.shadowing import OwnCode
from fusebench.paths import HARNESS, package_folders
from fusebench.planning.devices import allotted
from fusebench.planning.specs import Origin, WorkerSpec

T = TypeVar("T")
_SPARES_SHARE, _SPARE_BYTES = 0.15, 0.8e9  # of the free memory; what one takes on an H100
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Workspace:
    """What the caller of a stage provides for that stage's workers."""

    revisions: Path  # holds the copies of the commits that arms name
    # Hears at once of the files that each answer depends on, or None if a worker died silently.
    on_loaded: Callable[[Sequence[str] | None], None] = lambda files: None
    on_data: Callable[[DataFiles], None] = lambda files: None  # after each worker, even a dead one
    caches: KeptCaches | None = None
    # Of a caller that waits for the result. They outlive the stage, outputs stay uncompressed, and
    # only slow rounds show their progress.
    forks: ForkServers | None = None
    idle_gpu_processes: int = 0  # the caller's own, which do not make the GPU busy


class Launcher:
    def __init__(self, spec: WorkerSpec, workspace: Workspace, all_cpus: bool = False) -> None:
        self.device = allotted(spec.device)
        self.held_locks: Sequence[int] = ()  # they stay taken until the last worker is gone
        self.forks = workspace.forks  # without them, each worker is a new interpreter
        self._spec, self.workspace = spec, workspace
        self._cpus = choose_cpus(sys.maxsize if all_cpus else spec.threads)
        self._own_code: dict[str, list[OwnCode]] = {}  # by origin
        self._uses_spares = not spec.revisions  # whose workers may have to import anew

    def run(
        self,
        tasks: Sequence[Task],
        returns: type[T],
        origin: Origin | None = None,
        variables: Mapping[str, str] | None = None,
        with_torch: bool = False,
    ) -> list[tuple[T | Failure, Process]]:
        """One answer for each task. A failure costs its own; the rest get another process."""
        answers: list[tuple[T | Failure, Process]] = []
        own = self._own_code_of(origin) if origin else []
        while len(answers) < len(tasks):
            rest = tasks[len(answers) :]
            server = self.server(with_torch) if is_forkable(origin or Origin()) else None
            lines, end = self._process(rest, origin or Origin(), own, variables or {}, server)
            new = [_answer(line, returns, end) for line in lines]
            if new and self._was_crowded(new[-1][0]):
                if isinstance(task := rest[len(new) - 1], SampleTask | StressTask):
                    shutil.rmtree(task.outputs, ignore_errors=True)
                answers += new[:-1]
                continue
            answers += new
            chose_to_stop = new and (end.code == 0 or isinstance(new[-1][0], Failure))
            if len(answers) < len(tasks) and not chose_to_stop:
                death = _death(end, self._spec.timeout_seconds)
                answers.append((death, Process(pid=end.pid, seconds=end.seconds, files=None)))
        for value, process in answers:
            searched = (value.searched if isinstance(value, Failure) else None) or ()
            self.workspace.on_loaded(None if process.files is None else [*process.files, *searched])
        return [(_unless_mixed(value, process, own), process) for value, process in answers]

    def server(self, with_torch: bool) -> ForkServer | None:
        """A revision may have its own spikefuse, which the worker's code would import too early."""
        torch = TORCH[self.device.type]
        libraries = torch + CALLABLES if self.workspace.forks else torch if with_torch else ()
        modules = libraries if self._spec.revisions else WORKER + libraries
        return self.forks.started(modules, self._cpus, self._environment()) if self.forks else None

    def start_spares(self, with_torch: Sequence[bool]) -> None:
        """For the next workers, in order, as far as a small share of the GPU's memory allows."""
        if not (self.forks and self.device.uuid and self._uses_spares) or len(with_torch) < 2:
            return
        free_bytes = GpuMonitor(self.device.uuid, self.idle_gpu_processes()).shareable_bytes()
        planned = with_torch[: int(_SPARES_SHARE * free_bytes / _SPARE_BYTES)]
        for server, count in Counter(map(self.server, planned)).items():
            assert server is not None
            server.keep_spares(count)

    def spares(self) -> int:
        return self.forks.spares() if self.forks else 0

    def idle_gpu_processes(self) -> int:
        """Ours that hold a context, and do not make the GPU busy."""
        return self.workspace.idle_gpu_processes + self.spares()

    def _was_crowded(self, answer: object) -> bool:
        """An arm that lacked memory beside spare workers gets another try without them."""
        is_short = isinstance(answer, Failure) and answer.status == "out_of_memory"
        if not (is_short and self.forks and self.spares()):
            return False
        self.forks.end_spares()
        self._uses_spares = False
        return True

    def _environment(self) -> dict[str, str]:
        return worker_environment(len(self._cpus), self.device.uuid)

    def _own_code_of(self, origin: Origin) -> list[OwnCode]:
        if (key := repr(origin)) not in self._own_code:
            self._own_code[key] = own_code(self._spec, origin, self.workspace.revisions)
        return self._own_code[key]

    def _process(
        self,
        tasks: Sequence[Task],
        origin: Origin,
        own: Sequence[OwnCode],
        variables: Mapping[str, str],
        server: ForkServer | None,
    ) -> tuple[list[str], Exit]:
        """A line for each task that the process answered, and how it ended."""
        spec, code = self._spec, checkout(self._spec.workload, origin, self.workspace.revisions)
        name, device = spec.workload.name, self.device
        imports = {
            # Another interpreter may have its own spikefuse, which is then the one to measure.
            "always": package_folders("fusebench", *([] if origin.python else ["spikefuse"])),
            "if_absent": package_folders("spikefuse", "pynvml", "threadpoolctl"),
            "revision": [origin.repository, str(code.export)] if code.export else None,
            "own_code": list(map(vars, own)),
        }

        with tempfile.TemporaryDirectory() as folder:
            exchange = Path(folder)
            idle = self.idle_gpu_processes()
            idle -= bool(server and server.spares())  # one of which becomes this worker
            request = Request(name, code.file, device.type, spec.memory_limit_gib, tasks, idle)
            (exchange / "request.pickle").write_bytes(pickle.dumps(request))
            (exchange / "imports.json").write_text(json.dumps(imports))
            environment = {"TMPDIR": folder, **variables, **origin.env}
            (exchange / "environment.json").write_text(json.dumps(environment))
            (exchange / "answers.jsonl").touch()
            if server:
                server.run(exchange, code.folder, spec.timeout_seconds)
            else:
                self._execute(origin.python or sys.executable, exchange, code.folder)
            notes = read_log(exchange / "files.jsonl")
            self.workspace.on_data(data_files(notes, os.environ | environment, exchange))
            whole_lines = (exchange / "answers.jsonl").read_text().split("\n")[:-1]
            return whole_lines, Exit(*json.loads((exchange / "exit.json").read_bytes()))

    def _execute(self, python: str, exchange: Path, folder: Path) -> None:
        def before_exec() -> None:
            confine(self._cpus)
            end_with_parent(signal.SIGTERM)

        supervisor = [sys.executable, "-P", HARNESS / "measure/supervisor.py", exchange]
        worker = [python, "-P", HARNESS / "measure/worker/start.py", exchange]
        with subprocess.Popen(
            list(map(str, [*supervisor, self._spec.timeout_seconds, *worker])),
            cwd=folder,
            env=self._environment(),
            preexec_fn=before_exec,
            start_new_session=True,  # so that Ctrl-C cannot pass for an arm's crash
            pass_fds=self.held_locks,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        ) as process:
            try:
                process.wait()
            finally:
                process.terminate()  # not killed, because it must clear up first
                process.wait()


def is_forkable(origin: Origin) -> bool:
    return not (origin.python or origin.env)


def _answer(line: str, returns: type[T], end: Exit) -> tuple[T | Failure, Process]:
    answer = json.loads(line)
    process = Process(pid=end.pid, seconds=end.seconds, files=answer["files"])
    if "failure" in answer:
        error = without_inherited(answer["failure"]["error"])
        return Failure(**answer["failure"] | {"error": error}), process
    return _adapter(returns).validate_python(answer["value"]), process


def _unless_mixed(value: T | Failure, process: Process, own: Sequence[OwnCode]) -> T | Failure:
    """No redirection reaches a file that is loaded by its absolute path."""
    if isinstance(value, Failure) or not (file := foreign_file(own, process.files or ())):
        return value
    return Failure(
        "crashed",
        f"it loaded the working tree's {file}, which shadows the revision's; name that file "
        "relative to the workload file, or its folder in CPATH",
    )


def _death(end: Exit, timeout_seconds: float) -> Failure:
    if end.timed_out:
        return Failure("timeout", f"no result within {timeout_seconds:g} s")
    if end.out_of_memory:
        return Failure("out_of_memory", "the host ran out of memory and killed it")
    return Failure("crashed", describe_exit(end.code))
