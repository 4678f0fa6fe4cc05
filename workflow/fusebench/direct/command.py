"""`fusebench bench` and `fusebench check`, on KernelBench's files or on a workload file."""

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fusebench.api import kernelbench
from fusebench.api.brian_scripts import is_brian_script
from fusebench.api.kernelbench_names import (
    COMPILED,
    EAGER,
    NAME_LENGTH,
    PROBLEM_NAMES,
    SOLUTION,
    solutions_by_arm,
)
from fusebench.api.stored_call import Made
from fusebench.direct.result import Result, require_free
from fusebench.direct.session import measure_callables, measure_workload
from fusebench.direct.watchdog import limiting_calls
from fusebench.errors import InputError, users_code
from fusebench.planning.config_file import checked_options
from fusebench.report.formats import json_rows
from fusebench.report.junit import write_junit
from fusebench.report.terminal import exit_status

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


def run_files(
    files: Sequence[Path],
    options: Mapping[str, Any],
    timed: bool,
    compiled: bool,
    as_json: bool,
    out: Path | None,
    junit: Path | None,
    traces: Path | None = None,
) -> int:
    """The first file is a problem or a workload, and the others are solutions."""
    for file in files:
        if file.suffix.lower() != ".py" or not file.is_file():
            raise InputError(f"{file} is not a Python file")
        if is_brian_script(file):
            raise InputError(
                f"{file} is a Brian2 script; give `fusebench run` a config that has "
                f"`mine: {{script: {file}}}`"
            )
    for folder in filter(None, [out, traces]):
        require_free(folder)
    if out and traces and out.resolve().is_relative_to(traces.resolve()):
        raise InputError("--traces needs a folder that does not hold that of --out")
    limit = limiting_calls(files[0].resolve(), checked_options(options).timeout_seconds)
    with _output_to_stderr(), _ending_in_order(), limit:
        result = _measured(files, options, timed, compiled)
    try:  # neither a full disk nor a closed pipe may cost the other
        saved = result.save(out) if out else None
        if traces:
            result.save_traces(traces)
        if junit:
            write_junit(replace(result.run, summary=result.public(result.run.summary)), junit)
    finally:
        print(_json(result) if as_json else result)
    if saved:
        print(f"Report: {saved / 'index.html'}", file=sys.stderr if as_json else None)
    return exit_status(result.run)


def _measured(
    files: Sequence[Path], options: Mapping[str, Any], timed: bool, compiled: bool
) -> Result:
    problem, *solutions = (file.resolve() for file in files)
    with users_code(str(files[0])):
        module = kernelbench.imported(problem)
    if hasattr(module, "WORKLOAD"):
        if solutions or compiled:
            raise InputError(f"{files[0]} is a workload, which names all its arms itself")
        return measure_workload(problem, options, timed)
    if missing := [name for name in PROBLEM_NAMES if not hasattr(module, name)]:
        raise InputError(
            f"{files[0]} defines neither WORKLOAD nor KernelBench's {', '.join(missing)}; "
            "the problem comes first, and then its solutions"
        )
    if not (solutions or hasattr(module, SOLUTION)):
        raise InputError(f"{files[0]} has no {SOLUTION}, so name a solution after it")
    baselines = {EAGER: _model(problem)}
    if compiled:
        baselines[COMPILED] = _model(problem, compiled=True)
    named = solutions_by_arm(problem, solutions)
    candidates = {name: _model(problem, x) for name, x in named.items()}
    cases = {problem.stem[:NAME_LENGTH]: module.get_inputs}
    return measure_callables(candidates, baselines, cases, options, timed, problem)


def _model(problem: Path, solution: Path | None = None, compiled: bool = False) -> Made:
    return Made(functools.partial(kernelbench.model, problem, solution, compiled))


def _json(result: Result) -> str:
    """Its messages are fit to be passed on, and its names are as the caller gave them."""
    rows = result.table[result.table.role == "fused"].drop(columns="role")
    return json_rows(rows.assign(**result.public(rows[["problem", "findings", "why"]])))


@contextlib.contextmanager
def _ending_in_order() -> Iterator[None]:
    """A job that is cancelled must not leave gigabytes in the temporary folder."""
    with contextlib.ExitStack() as stack:
        for number in (x for x in _ENDINGS if signal.getsignal(x) == signal.SIG_DFL):
            signal.signal(number, signal.default_int_handler)
            stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What the files and their compilers print must not mix with the result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
