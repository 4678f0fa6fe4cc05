"""Do the tasks of a request. Each answer is one line of JSON."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fusebench.api.binding import Scope, default_options
from fusebench.api.kernels import arm_sources
from fusebench.api.loading import load_workload, workload_file
from fusebench.api.stored import Stored, is_saved
from fusebench.errors import InputError, UnsupportedError, describe
from fusebench.measure.loaded_code import is_foreign_code, loaded_files, watching_code, without_gc
from fusebench.measure.worker.messages import (
    CeilingsTask,
    CompiledKernel,
    CompileTask,
    ExplainTask,
    Failure,
    ProgramTask,
    Request,
    SampleTask,
    StressTask,
)
from fusebench.measure.worker.profiler import explaining, save_call
from fusebench.measure.worker.sample import LoadedArm
from fusebench.planning.specs import ArmOnCase

_NO_MEMORY = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
_Files = dict[str, str | None]
_OnLoaded = Callable[[BaseException | None], None]  # it is told why an arm did not load


def work(request: Request, answers: Path, on_loaded: _OnLoaded) -> None:
    """Stops at the first failure, after which the process cannot be trusted."""
    with answers.open("a", buffering=1) as file:
        try:
            for value, files in _answers(request, on_loaded):
                print(json.dumps({"value": value, "files": files}, default=_plain), file=file)
        except BaseException as error:  # an arm may call `sys.exit`
            if not isinstance(error, InputError):
                traceback.print_exc()
            files = dict.fromkeys(_files_in(error)) | loaded_files()
            print(json.dumps({"failure": asdict(_failure(error)), "files": files}), file=file)
    # A thread that an arm left running must not keep the process alive.
    sys.stdout.flush()
    os._exit(0)


def _answers(request: Request, on_loaded: _OnLoaded) -> Iterator[tuple[object, _Files]]:
    """Each with the code that it depends on."""
    arm = None
    for task in request.tasks:
        match task:
            case StressTask() if not is_saved(Path(task.outputs).with_name("timed")):
                yield None, {}
            case SampleTask() if arm and arm.outlives_case():
                return  # the launcher gives the other cases a fresh process
            case ExplainTask():
                folder = Path(task.sample.outputs)
                try:
                    with explaining(folder) as due:
                        if due:
                            arm = arm or _loaded(request, task.sample.target, on_loaded)
                            save_call(folder, arm.explain(task, due))
                except Exception:
                    yield None, {}
                    return  # what it left behind must not reach the stress calls
                yield None, {}
            case SampleTask() | StressTask():
                arm = arm or _loaded(request, task.target, on_loaded)
                if isinstance(task, SampleTask):
                    yield arm.sample(task)
                else:
                    arm.stress(task)
                    yield None, {}
            case CompileTask():
                yield _compile(request, task), loaded_files()
            case ProgramTask():
                yield _program(request, task), loaded_files()
            case CeilingsTask():
                from fusebench.measure.worker.ceilings import measure_ceilings

                yield measure_ceilings(request.device_type, task.dtypes), {}


def _loaded(request: Request, target: ArmOnCase, on_loaded: _OnLoaded) -> LoadedArm:
    try:
        with without_gc(), watching_code():
            arm = LoadedArm(request, target)
    except Exception as error:
        on_loaded(error)
        raise
    on_loaded(None)
    return arm


def _compile(request: Request, task: CompileTask) -> list[CompiledKernel]:
    from spikefuse.runtime import build_cpu, build_cuda

    workload, target = load_workload(request.workload, request.file), task.target
    arm, folder = workload.arms[target.use], workload_file(request.workload, request.file).parent
    options = default_options(arm, target.parameters) | dict(target.options)
    scope = Scope(workload, target.parameters, None, options, device=request.device_type)
    kernels = []
    with watching_code():
        for source in arm_sources(arm, scope, options, folder, request.device_type):
            built = build_cuda(source, task.capability) if task.capability else build_cpu(source)
            seconds = getattr(built, "compile_seconds", None)  # an older revision has none
            kernels.append(
                CompiledKernel(source.name, source.digest(), built.compiler, built.flags, seconds)
            )
    return kernels


def _program(request: Request, task: ProgramTask) -> float:
    with watching_code():
        workload, target = load_workload(request.workload, request.file), task.target
        arm, inputs = workload.arms[target.use], Stored(Path(task.fixture)).copies()
        options = default_options(arm, [*target.parameters, *inputs]) | dict(target.options)
        special = {"built": Path(task.built), "cpus": task.cpus, "inputs": inputs}
        scope = Scope(
            workload, target.parameters, inputs, options, device=request.device_type, **special
        )
        started = time.perf_counter()
        scope.evaluate(arm.build)
        return time.perf_counter() - started


def _failure(error: BaseException) -> Failure:
    text = describe(error)
    if isinstance(error, UnsupportedError):
        return Failure("crashed", text, searched=[])
    if isinstance(error, ModuleNotFoundError):
        # Installing the package changes one of these folders, and the arm is then tried again.
        return Failure("crashed", text, [entry for entry in sys.path if Path(entry).is_dir()])
    no_memory = isinstance(error, MemoryError) or any(words in text for words in _NO_MEMORY)
    return Failure("out_of_memory" if no_memory else "crashed", text)


def _files_in(error: BaseException) -> set[str]:
    """A module that fails to import is no longer in sys.modules, yet mending it should count."""
    names = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    names += [error.filename or ""] if isinstance(error, SyntaxError) else []
    return {name for name in names if is_foreign_code(name)}


def _plain(value: Any) -> object:
    """One of our messages, or else an option's default, which may be any object."""
    return vars(value) if type(value).__module__ == Failure.__module__ else repr(value)
