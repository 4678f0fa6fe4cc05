"""Measure callables, or a workload file, with a fork server that outlives the call."""

import atexit
import contextlib
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fusebench.api.arguments import Arguments, Given
from fusebench.api.callables import Callables, callers_workload
from fusebench.api.definitions import first_redefined
from fusebench.api.generators import keeping_generators
from fusebench.api.loading import load_workload
from fusebench.api.stored_call import Made
from fusebench.direct.result import Result
from fusebench.direct.stages import run_stages
from fusebench.errors import InputError, located, require_known, users_code
from fusebench.measure.forks import CALLABLES, TORCH, WORKER, ForkServers
from fusebench.measure.isolation import choose_cpus, worker_environment
from fusebench.measure.records import Sample
from fusebench.measure.worker.messages import Conduct, Timed
from fusebench.planning.config import Options
from fusebench.planning.config_file import checked_options
from fusebench.planning.devices import select_devices
from fusebench.planning.plan import make_plan

_NAME = "bench"  # of the workload
_OPTIONS = [x for x in Options.model_fields if x not in ("workloads", "gpus", "slice")]
_DECLARED = (
    "backward",
    "dtypes",
    "constant",
    "domain",
    "gate",
    "redraw",
    "bytes_moved",
    "operations",
)  # by a Workload
_GATE_ONLY = {
    "rounds": 1,
    "control": False,
    "explain": False,
    "min_sample_seconds": 0.01,
    "allow_busy_gpu": True,
}
_forks, _turn = ForkServers(), threading.Lock()
atexit.register(_forks.close)


def measure_callables(
    candidates: Callables,
    baselines: Callables,
    inputs: Mapping[str, Given],
    options: Mapping[str, Any],
    timed: bool,
    problem: Path | None = None,
) -> Result:
    """The first baseline gives the reference. Every worker imports the `problem`."""
    if "in_place" in options:
        raise InputError(
            "an input is `in_place` if the baseline overwrites it, and only then; for a candidate "
            "that works in place, let the baseline do so too"
        )
    if not isinstance(options.get("dtypes", {}), Mapping):
        raise InputError('`dtypes` goes by name, as in {"x": "float16"}')
    for key in options:
        require_known(key, [*_OPTIONS, *_DECLARED], "option")
    if both := candidates.keys() & baselines.keys():
        raise InputError(f"a candidate and a baseline are both called `{min(both)}`")
    config = _config({key: x for key, x in options.items() if key in _OPTIONS}, timed)
    declared = {key: x for key, x in options.items() if key in _DECLARED}
    defining_arm, reference = next(iter(baselines.items()))
    with _scratch() as folder:
        if isinstance(reference, Made):
            with users_code("building the baseline"):
                reference = reference.make()
        cases = {}
        for label, given in inputs.items():
            with located(label) if label else contextlib.nullcontext():
                arguments = Arguments(given, reference)
            cases[label or arguments.label()] = arguments
        config |= _device(options.get("device"), cases)
        gpu = _start_forks(config)
        arms: Any = {"baseline": baselines, "fused": candidates}
        made = callers_workload(arms, reference, cases, gpu, declared, folder, problem)
        entries = [{"label": label, "case": number} for label, number in made.cases.items()]
        config[_NAME] = {"file": str(made.file), "cases": entries}
        plan = make_plan(config, loaded=made.workload)
        planned = replace(
            plan.workloads[_NAME],
            defining_arm=defining_arm,
            weight_gradients=made.weight_gradients,
            texts=[x.texts() for x in cases.values()],
        )
        if plan.cpu_reason and not options.get("device"):
            plan = replace(plan, cpu_reason="the inputs are on the host")
        plan = replace(plan, workloads={_NAME: planned})
        with _by_label(made.cases):
            measured = run_stages(plan, made.workload, folder, _forks)
        if problem is None:
            _require_same_code(measured.measurement.samples)
        return Result(measured, timed)


def measure_workload(file: Path, options: Mapping[str, Any], timed: bool) -> Result:
    """All its arms, on the case that its fixture's defaults give."""
    config = _config(options, timed) | {_NAME: {"file": str(file)}}
    with _scratch() as folder:
        _start_forks(config)
        with users_code(file.name):
            workload = load_workload(_NAME, str(file))
        plan = make_plan(config, loaded=workload)
        return Result(run_stages(plan, workload, folder, _forks), timed)


def _require_same_code(samples: Sequence[Sample]) -> None:
    """Or the verdict would be on other code than the caller runs."""
    for sample in samples:
        conduct = sample.result.conduct if isinstance(sample.result, Timed) else Conduct()
        # An arm that patches has failed for that already.
        if (
            conduct.trace
            and not conduct.patches
            and (name := first_redefined(conduct.trace.definitions))
        ):
            raise InputError(
                f"{sample.arm} calls {name}, which is other code here than in a new process; if "
                "it was edited, reload its module, and if it was patched, call the patch directly"
            )


def _config(options: Mapping[str, Any], timed: bool) -> dict[str, Any]:
    if options.get("require_speedup") and not timed:
        raise InputError("`require_speedup` is for `bench`, since `check` does not time the arms")
    defaults = {} if timed else _GATE_ONLY
    return checked_options({**defaults, **options, "workloads": [_NAME]}).model_dump()


def _device(chosen: str | None, cases: Mapping[str, Arguments]) -> dict[str, Any]:
    """Unless one is chosen, that which holds the inputs."""
    gpus = [x.gpu for x in cases.values() if x.gpu is not None]
    return {"device": chosen or ("cuda" if gpus else "cpu"), "gpus": gpus[:1] or [0]}


def _start_forks(config: Mapping[str, Any]) -> int | None:
    """The server imports torch while this process runs the reference. Returns the GPU's index."""
    (device,), _ = select_devices(config["device"], config["gpus"])
    cpus = choose_cpus(config["threads"])
    modules = WORKER + TORCH[device.type] + CALLABLES
    _forks.started(modules, cpus, worker_environment(len(cpus), device.uuid))
    return config["gpus"][0] if device.type == "cuda" else None


@contextlib.contextmanager
def _by_label(cases: Mapping[str, str]) -> Iterator[None]:
    """A stage names a case by its parameters, which the caller has never seen."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for label, number in cases.items():
            message = message.replace(f"{_NAME} (case={number}, seed=0)", f"{_NAME}/{label}")
        raise InputError(message) from error.__cause__


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """Calls from several threads take turns."""
    with _turn, keeping_generators(), tempfile.TemporaryDirectory(prefix="fusebench-") as folder:
        try:
            yield Path(folder).resolve()
        finally:
            _forks.end_spares()
