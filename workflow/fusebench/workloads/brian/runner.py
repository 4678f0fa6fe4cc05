"""The process in which a script runs, on a device that the job chooses and the script cannot."""

import ast
import ctypes
import functools
import json
import os
import pickle
import signal
import sys
import traceback
import types
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from fusebench.errors import InputError, describe
from fusebench.paths import is_installed
from fusebench.workloads.brian import devices, randomness
from fusebench.workloads.brian.constants import with_constants
from fusebench.workloads.brian.job import Job, Outcome
from fusebench.workloads.brian.mirror import Mirror
from fusebench.workloads.brian.recordings import DRAWS, Source, fields, source_of
from fusebench.workloads.common.brian import compile_program

_PR_SET_PDEATHSIG = 1  # so that a long simulation ends with the job that started it
_MOST_TRIALS = 8  # whose monitors are kept before `restore` empties them


class Runner:
    def __init__(self, exchange: Path) -> None:
        self._exchange, self._outcome = exchange, Outcome()
        self._job: Job = pickle.loads(exchange.read_bytes())
        self._mirror = Mirror(exchange.with_name("mirror"), self._job.script)
        self._objects: dict[int, Any] = {}  # that have run, kept alive so that names stay unique
        self._times: dict[int, tuple[float, float]] = {}  # their least dt and their last time
        self._kept_after: list[int] = []  # the runs after which a trial was kept

    def main(self) -> NoReturn:
        job, outcome = self._job, self._outcome
        self._mirror.enter()
        try:
            devices.choose(job)
        except ModuleNotFoundError as error:
            outcome.missing_module = error.name
            self._end()
        except Exception as error:
            self._end(error)
        try:
            randomness.shift_seeds(job.seed)
            self._watch_networks()
            self._execute()
        except BaseException as error:
            if not (isinstance(error, SystemExit) and not error.code):
                outcome.is_scripts_error = True
                self._end(error)
        self._finish()

    def _execute(self) -> None:
        tree, file = with_constants(self._job.script, self._job.constants), self._mirror.script
        # A library may open a file in its own C code, which raises no audit event.
        for node in ast.walk(tree):
            match node:
                case ast.Constant(value=str() as text) if os.path.isfile(text):  # noqa: PTH113
                    self._mirror.note(text)
        sys.modules["__main__"] = module = types.ModuleType("__main__")
        module.__file__ = str(file)
        exec(compile(tree, file, "exec"), vars(module))

    def _watch_networks(self) -> None:
        import brian2 as b2

        plain_run, plain_restore = b2.Network.run, b2.Network.restore
        draws = randomness.Draws(self._job.numpy_set_up)

        @functools.wraps(plain_run)
        def run(
            network: Any,
            duration: Any,
            report: Any = None,
            report_period: Any = None,
            namespace: Any = None,
            profile: bool | None = None,
            level: int = 0,
        ) -> None:
            objects, start_s = list(network.sorted_objects), _time_s(network)
            devices.before_run(self._job, objects)
            # The script's own progress report and profile would be timed with the loop.
            profile = profile if self._job.runs is None else self._job.profile
            self._outcome.fields[DRAWS], draws.is_in_run = randomness.generator_state(), True
            plain_run(network, duration, namespace=namespace, profile=profile, level=level + 1)
            self._outcome.noise, draws.is_in_run = draws.noise, False
            self._after_run(network, objects, _time_s(network) - start_s)

        @functools.wraps(plain_restore)
        def restore(*arguments: Any, **options: Any) -> None:
            runs, kept = self._outcome.runs, self._kept_after
            if self._reads_arrays and runs not in (0, *kept) and len(kept) < _MOST_TRIALS:
                kept.append(runs)
                self._keep_fields(f"@{len(kept)}")
            plain_restore(*arguments, **options)

        b2.Network.run, b2.Network.restore = run, restore

    @property
    def _reads_arrays(self) -> bool:
        return self._job.runs is not None and not self._job.built

    def _after_run(self, network: Any, objects: list[Any], duration_s: float) -> None:
        outcome = self._outcome
        outcome.runs += 1
        outcome.simulated_s += duration_s
        for item in objects:
            self._objects[id(item)] = item
            dt_s = float(getattr(item.clock, "dt_", 1e-4))  # a clock of events has none
            least_s, _ = self._times.get(id(item), (dt_s, 0))
            self._times[id(item)] = min(least_s, dt_s), _time_s(network)
        if duration_s and objects:
            devices.after_run(self._job, network, outcome)
        if outcome.runs == self._job.runs:
            self._finish()  # what follows would only print and plot

    def _sources(self, suffix: str = "") -> list[Source]:
        names: list[str] = []
        found = []
        for key, item in self._objects.items():
            names.append(item.name)
            repeat = f"#{count}" if (count := names.count(item.name)) > 1 else ""
            found.append(source_of(item, item.name + repeat + suffix, *self._times[key]))
        return [source for source in found if source]

    def _keep_fields(self, suffix: str = "") -> None:
        self._outcome.fields |= fields(self._sources(suffix), lambda x: x.get_value())

    def _finish(self) -> NoReturn:
        job = self._job
        try:
            if not self._outcome.simulated_s:
                raise InputError("no simulation: it never calls `run` in its own process")
            if job.built:
                devices.allow_build()
                compile_program(job.built)
                manifest = devices.manifest(self._sources(), job.profile)
                (job.built / devices.MANIFEST).write_text(json.dumps(manifest))
            elif self._reads_arrays:
                self._keep_fields()
        except Exception as error:
            self._end(error)
        self._end()

    def _end(self, error: BaseException | None = None) -> NoReturn:
        """At once, since the script could catch an exception."""
        outcome = self._outcome
        if error:
            traceback.print_exception(error)
            # Brian wraps what an object raises in a long text about where it was made.
            is_wrapped = type(error).__name__ == "BrianObjectException" and error.__cause__
            outcome.error = self._described(error, error.__cause__ if is_wrapped else None)
        for module in list(sys.modules.values()):
            file = vars(module).get("__file__") if isinstance(module, types.ModuleType) else None
            if isinstance(file, str) and not is_installed(Path(file)):
                self._mirror.note(file)
        outcome.read, outcome.listed = sorted(self._mirror.read), sorted(self._mirror.listed)
        self._exchange.write_bytes(pickle.dumps(outcome))
        sys.stdout.flush()
        os._exit(0)

    def _described(self, error: BaseException, cause: BaseException | None) -> str:
        """With the last line of the user's code, and not of ours."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [x for x in frames if Path(x.filename).is_relative_to(self._mirror.script.parent)]
        place = "".join(f" ({Path(x.filename).name}, line {x.lineno})" for x in own[-1:])
        text = describe((cause or error).with_traceback(None))
        return text.replace(f"{self._mirror.script.parent}/", "") + place


def _time_s(network: Any) -> float:
    """After `stop`, Brian leaves a view of the clock's variable there."""
    return float(np.asarray(network.t_).item())


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    Runner(Path(sys.argv[1])).main()
