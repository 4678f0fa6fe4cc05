"""Compute the right outputs of one case, and all else that the gate needs the workload for."""

import contextlib
import math
import secrets
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from fusebench.api.arrays import differs, is_discrete, to_host
from fusebench.api.binding import Scope, takes
from fusebench.api.stored import Stored, save_arrays
from fusebench.api.workload import BY_VALUE, Needs, Workload, checked_replicates
from fusebench.errors import InputError, in_case, users_code
from fusebench.gate.altered import draw_altered
from fusebench.gate.amplified import amplify_second
from fusebench.gate.limits import measured_limits, statistics_of
from fusebench.gate.own_checks import rejected_when_stale, require_sound_checks
from fusebench.gate.records import Draws, Limits, Reference
from fusebench.gate.redraw import draw_more, draw_second, varying
from fusebench.gate.rounding import Error, error_of
from fusebench.gate.runner import Runner
from fusebench.gate.state import save_state
from fusebench.gate.stress import FIXED, MAX_BYTES, draw_stresses
from fusebench.gate.tolerances import widest_float
from fusebench.gate.undecided import nudged_outputs, save_undecided
from fusebench.measure.records import Fixture
from fusebench.measure.worker.memory import torch_cuda
from fusebench.planning.specs import ReferenceSpec

# Far from the seeds that people type, and small enough to be multiplied and still fit 32 bits.
_SEEDS = range(10_000, 2_000_000)
_FEW_VALUES = 16


def compute_reference(
    spec: ReferenceSpec, workload: Workload, fixture: Fixture, folder: Path
) -> Reference:
    runner, first = Runner(workload, spec), fixture.inputs()
    seed = _seed(spec)
    with in_case(spec.workload.name, spec.parameters):
        with users_code("the reference"):
            save_arrays(folder / "first", runner.right(first))
        right = Stored(folder / "first")
        require_sound_checks(workload, spec.parameters, first, right)
        waived = draw_second(
            runner, first, right, seed, folder / "inputs/second", folder / "second"
        )
        if workload.gate.kind == "numeric":
            amplify_second(runner, first, right, folder / "inputs/second", folder / "second")
        with users_code("setting the limits of the statistics"):
            limits = _limits(runner, first, right) if spec.statistical else {}
        with users_code("counting what a call needs"):
            needs = _needs(workload, spec, first, right)
    second = Stored(folder / "inputs/second", first, draw=1)
    same = [x for x in varying(workload, first) if not differs(second[x], first[x])]
    compared = workload.gate.kind in BY_VALUE and not waived
    altered = draw_altered(runner, first, same, seed, folder) if compared else {}
    tried = {name for x in altered.values() if x.matters for name in x.inputs}
    reference = Reference(
        folder=folder,
        limits=limits,
        needs=needs,
        check_seed=seed,
        not_redrawn=[x for x in same if x not in tried] if compared else [],
        altered=altered,
        redraw_waived=waived,
        checks_show=bool(
            rejected_when_stale(
                workload, spec.parameters, second, right, Stored(folder / "second") or right
            )
        ),
    )
    size_bytes = sum(x.nbytes for x in first.values())
    if workload.gate.kind == "numeric" and runner.is_quick and size_bytes <= MAX_BYTES:
        stresses = draw_stresses(runner, first, same, folder)
        nudged = nudged_outputs(runner, first, 0)
        in_float32, may_use_tf32 = _in_float32(runner, (first, second), reference.draws())
        reference = replace(
            reference,
            not_redrawn=[x for x in reference.not_redrawn if x not in stresses.get(FIXED, ())],
            in_float32=in_float32,
            may_use_tf32=may_use_tf32,
            from_inputs=_from_inputs(runner, first, right, nudged),
            stresses=stresses,
        )
        save_state(runner, first, folder)
        save_undecided(runner, first, folder / "first", first_run=nudged)
        save_undecided(runner, second, folder / "second")
    return reference


def draw_unseen(spec: ReferenceSpec, workload: Workload, fixture: Fixture, folder: Path) -> Draws:
    """They need no right outputs, so they can be drawn while the reference is computed."""
    folder.mkdir(parents=True, exist_ok=True)
    if workload.gate.kind not in BY_VALUE:
        return Draws(folder, 0)
    return Draws(folder, draw_more(Runner(workload, spec), fixture.inputs(), _seed(spec), folder))


def _seed(spec: ReferenceSpec) -> int:
    return secrets.choice(_SEEDS) if spec.check_seed is None else spec.check_seed


def _in_float32(
    runner: Runner, inputs: tuple[Stored, Stored], outputs: tuple[Stored, Stored]
) -> tuple[dict[str, Error], bool]:
    """Its errors, and whether they include those of TF32."""
    mode, cuda = None, torch_cuda()
    if cuda and cuda.is_tf32_supported():
        from fusebench.gate.tf32 import AsInTf32

        mode = AsInTf32()
    with mode or contextlib.nullcontext():
        pairs = zip(inputs, outputs, strict=True)
        errors = _largest(_errors(runner.in_float32(draw), right) for draw, right in pairs)
    return errors, bool(mode and mode.was_used)


def _from_inputs(
    runner: Runner, first: Stored, right: Stored, nudged: dict[str, Any]
) -> dict[str, Error]:
    """A field of a few values may by chance hardly move in one run."""
    has_few = any(0 < x.size < _FEW_VALUES and not is_discrete(x) for x in right.values())
    more = (nudged_outputs(runner, first, run) for run in ((2, 4) if has_few else ()))
    return _largest(_errors(x, right) for x in chain([nudged], more))


def _largest(runs: Iterable[dict[str, Error]]) -> dict[str, Error]:
    found: dict[str, Error] = {}
    for errors in runs:
        for name, error in errors.items():
            found[name] = found.get(name, Error()) | error
    return found


def _errors(outputs: dict[str, Any], right: Stored) -> dict[str, Error]:
    return {
        name: error_of(x, right[name])
        for name, x in outputs.items()
        if name in right and not is_discrete(x) and x.shape == right[name].shape
    }


def _needs(workload: Workload, spec: ReferenceSpec, inputs: Stored, right: Stored) -> Needs:
    """Counted here, since a simulator's work depends on how much its reference fired."""
    given, outputs = inputs.copies(), right.copies()
    scope = Scope(workload, spec.parameters, given, files=spec.files, inputs=given, outputs=outputs)
    if workload.needs is None:
        bytes_moved, operations = map(scope.evaluate, (workload.bytes_moved, workload.operations))
        needs = Needs(bytes_moved=bytes_moved or 0, operations=operations or 0)
    elif not isinstance(needs := scope.evaluate(workload.needs), Needs):
        raise InputError(f"`needs` must give a Needs, not {type(needs).__name__}")
    if needs.operations and not needs.operations_dtype:
        return replace(needs, operations_dtype=widest_float(inputs.dtypes.values()) or "float32")
    return needs


def _limits(runner: Runner, inputs: Stored, first_run: Stored) -> Limits:
    workload, parameters = runner.workload, runner.spec.parameters
    gate = workload.gate
    if gate.limits:
        given = Scope(workload, parameters, expected=first_run).evaluate(gate.limits)
        limits = {name: (float(low), float(high)) for name, (low, high) in given.items()}
    elif workload.reference is not None and takes(workload.reference, "replicate"):
        count = checked_replicates(Scope(workload, parameters).evaluate(gate.replicates))
        others = (runner.right(inputs, replicate=number) for number in range(1, count))
        runs = chain([first_run.copies()], others)
        on_host = ({name: to_host(value) for name, value in run.items()} for run in runs)
        limits = measured_limits(
            [statistics_of(workload, parameters, x, first_run) for x in on_host]
        )
    else:
        raise InputError("the reference must take `replicate` and vary with it, or set `limits`")
    for name, (low, high) in limits.items():
        if not (math.isfinite(low) and math.isfinite(high) and low <= high):
            raise InputError(f"`{name}` has the limits {low} to {high}")
    if not limits:
        raise InputError("there are none")
    return limits
