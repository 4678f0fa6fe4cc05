"""Settle what the gate demands in each case of a workload, and refuse a demand that cannot fail."""

import contextlib
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import NONE, is_discrete
from fusebench.api.backward import GRADIENT
from fusebench.api.blocks import count_of
from fusebench.api.workload import BY_VALUE, Arrays, Tolerance
from fusebench.errors import InputError, in_case, located, require_known
from fusebench.gate.fields import fails
from fusebench.gate.records import CaseCriteria, Criteria, Criterion, Reference
from fusebench.gate.rounding import FLOAT32_UNIT, Basis, Error, precision, sizes_of
from fusebench.gate.tolerances import (
    PERTURBATION,
    STATISTICAL_PERTURBATION,
    criterion,
    expected_dtype,
    floating_criterion,
    widest_float,
)
from fusebench.gate.undecided import NUDGE
from fusebench.measure.records import Fixture, FixtureFacts
from fusebench.planning.specs import CaseTolerances, CriteriaSpec, GateSettings

_STATISTICS_RTOL = 1e-5  # for rounding, where runs do not differ at all
_UNKNOWN_CONDITION = 16


def settle_criteria(
    spec: CriteriaSpec, fixtures: Mapping[str, Fixture], references: Mapping[str, Reference]
) -> Criteria:
    def settle(key: str) -> CaseCriteria:
        with in_case(spec.workload.name, spec.cases[key].parameters):
            return _case(spec.gate, spec.cases[key], fixtures[key].facts, references[key])

    with ThreadPoolExecutor(4) as pool:
        criteria = dict(zip(spec.cases, pool.map(settle, spec.cases), strict=True))
    _require_known_names(spec, criteria)
    return criteria


def redraw_shows(fields: Mapping[str, Criterion], first: Arrays, second: Arrays) -> bool:
    compared = ((name, rule) for name, rule in fields.items() if not rule.own_check)
    return any(fails(first[x], second[x], y.rtol, y.atol) for x, y in compared)


def _require_known_names(spec: CriteriaSpec, criteria: Criteria) -> None:
    """A name may be unknown in some cases, as a gradient is in a forward pass, but not in all."""
    outputs, inputs, statistics = (
        {name.partition("[")[0] for case in criteria.values() for name in getattr(case, key)}
        for key in ("outputs", "inputs", "statistics")
    )
    inputs |= {name.partition(".")[0] for name in inputs}
    for case in spec.cases.values():
        for what, names, known in (
            ("`tolerances`", case.by_field, outputs),
            ("`near_zero`", case.near_zero, outputs | statistics),
            ("`mostly_nan`", spec.gate.mostly_nan, outputs),
            ("`dtypes`", case.dtypes, outputs | inputs),
        ):
            with located(f"{spec.workload.name}: {what}"):
                for name in names:
                    require_known(name.partition("[")[0], known, "field")


def _case(
    gate: GateSettings, case: CaseTolerances, inputs: FixtureFacts, reference: Reference
) -> CaseCriteria:
    stored, redrawn = reference.draws()
    for key, named in (("events", case.events), ("forcing", gate.forcing)):
        with located(f"the gate's `{key}`"):
            for field in named:
                require_known(field, stored, "field")
    names = list(stored) if gate.kind != "statistical" else []
    # Each reading of a stored field would unpack it again.
    first, second = ({x: draw[x] for x in names} for draw in (stored, redrawn))
    sizes = {x: sizes_of([first[x], second[x]]) for x in names if not is_discrete(first[x])}
    # A field near zero is a difference of larger values, whose size its own does not show.
    sizes |= {x: max(sizes.values()) for x in case.near_zero if x in sizes}
    fields = {}
    for field in names:
        with located(f"the gate cannot check `{field}`"):
            dtype = _dtype(case, inputs, field, first[field], stored.dtypes[field])
            fields[field] = _field(
                gate, case, inputs, reference, field, first[field], dtype, sizes.get(field)
            )

    statistics = {x: _statistic(gate, case, x, *ends) for x, ends in reference.limits.items()}
    compared = {name: rule for name, rule in fields.items() if name not in gate.forcing}
    for rules, needed in ((compared, gate.kind != "statistical"), (statistics, bool(statistics))):
        if needed and not any(rule.sensitivity for rule in rules.values()):
            raise InputError("the reference has no field that an arm could get wrong")
    floating = [name for name in compared if name in sizes and name not in gate.mostly_nan]
    return CaseCriteria(
        fields=compared,
        statistics=statistics,
        limits=reference.limits,
        inputs=list(inputs.dtypes),
        outputs=list(stored),
        needs=reference.needs,
        check_seed=reference.check_seed,
        not_redrawn=reference.not_redrawn,
        redraw_waived=reference.redraw_waived,
        redraw_shows=reference.checks_show or redraw_shows(compared, first, second),
        checks_show=reference.checks_show,
        mostly_nan=[x for x in floating if 2 * count_of(np.isnan, first[x]) > first[x].size],
        stresses=reference.stresses if gate.kind == "numeric" else None,
    )


def _dtype(
    case: CaseTolerances, inputs: FixtureFacts, field: str, expected: NDArray[Any], own: str
) -> str:
    """That an arm's field must have. `own` is the reference's."""
    return (
        case.dtypes.get(field)
        or (field.startswith(GRADIENT) and inputs.gradients.get(field.removeprefix(GRADIENT)))
        or expected_dtype(expected, own, inputs.dtypes.values())
    )


def _field(
    gate: GateSettings,
    case: CaseTolerances,
    inputs: FixtureFacts,
    reference: Reference,
    field: str,
    expected: NDArray[Any],
    dtype: str,
    sizes: tuple[float, float] | None,
) -> Criterion:
    perturbation = gate.perturbation or PERTURBATION
    near_zero, checked = field in case.near_zero, field in gate.checked
    if checked or dtype == NONE:
        return Criterion(0, 0, dtype, False, 0, perturbation, float(checked), own_check=checked)
    own = case.by_field.get(field, Tolerance())
    if sizes is None:  # whole numbers take only an atol of their own field
        steps = (own.atol or 0) if expected.dtype.kind in "iu" else 0
        return criterion(expected, 0, steps, dtype, near_zero, perturbation)

    given = Tolerance(
        case.rtol if own.rtol is None else own.rtol, case.atol if own.atol is None else own.atol
    )
    widest = precision(widest_float(inputs.dtypes.values()) or "float32") or (0, 0)
    unit, smallest = precision(dtype) or widest
    shapes = inputs.shapes.values()
    rows = [shape[-1] for shape in shapes if len(shape) > 1]
    moved = reference.from_inputs.get(field)
    per_nudge = unit / (NUDGE * FLOAT32_UNIT)
    basis = Basis(
        # A wider output, or one from integers, is seldom computed beyond float32.
        unit=max(unit, min(widest[0], FLOAT32_UNIT)),
        input_unit=max((x[0] for x in map(precision, inputs.dtypes.values()) if x), default=0),
        smallest=smallest,
        count=max(1, expected.size),
        typical=sizes[0],
        rms=sizes[1],
        terms=max([1, *rows, *(math.prod(shape) / max(1, expected.size) for shape in shapes)]),
        recurrent=gate.kind != "numeric",
        condition=min(moved.relative(sizes[1]), 1) / (NUDGE * FLOAT32_UNIT)
        if moved
        else _UNKNOWN_CONDITION,
        in_float32=reference.in_float32.get(field, Error()),
        of_one_rounding=Error(moved.rtol * per_nudge, moved.atol * per_nudge) if moved else Error(),
        may_use_tf32=reference.may_use_tf32,
    )
    rule = Criterion(0, 0, dtype, near_zero, 0, perturbation, 0, given, basis)
    with contextlib.suppress(InputError):  # so wide that it would accept a fake
        return floating_criterion(expected, rule, Error())
    narrower = replace(basis, of_one_rounding=Error(), may_use_tf32=False)
    return floating_criterion(expected, replace(rule, basis=narrower), Error())


def _statistic(
    gate: GateSettings, case: CaseTolerances, name: str, low: float, high: float
) -> Criterion:
    own = gate.perturbation if gate.kind == "statistical" else None
    perturbation = own or STATISTICAL_PERTURBATION
    try:
        return criterion(
            np.array([(low + high) / 2]),
            rtol=_STATISTICS_RTOL if case.rtol is None else case.rtol,
            atol=(high - low) / 2,
            dtype="",
            near_zero=bool({name, name.partition("[")[0]} & {*case.near_zero}),
            perturbation=perturbation,
        )
    except InputError:
        advice = "make the case longer or larger"
        if gate.kind in BY_VALUE:
            advice += ", or leave out the arms that have their own noise"
        raise InputError(
            f"the gate cannot check the statistic `{name}`: its limits, {low:.3g} to "
            f"{high:.3g}, would accept zero or values {perturbation:.0%} off; {advice}"
        ) from None
