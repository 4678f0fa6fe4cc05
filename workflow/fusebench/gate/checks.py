"""Check what every arm returned in every round of one case. The verdict is data, not an exit."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusebench.api.stored import Stored, is_saved
from fusebench.api.workload import BY_VALUE, Workload
from fusebench.errors import describe
from fusebench.gate.conduct import misconduct
from fusebench.gate.diagnosis import CHECKS, ON_SECOND_INPUTS, Judge, diagnose, numeric_judge
from fusebench.gate.fields import Finding, compare, identical
from fusebench.gate.findings import Findings
from fusebench.gate.hints import hints
from fusebench.gate.limits import statistics_of
from fusebench.gate.own_checks import own_check
from fusebench.gate.records import CaseCriteria, Check, Criterion, Gated, Reference
from fusebench.gate.stock import StockErrors
from fusebench.gate.stress import CONTIGUOUS
from fusebench.measure.records import Fixture, Sample
from fusebench.measure.redaction import without_inherited
from fusebench.measure.worker.messages import Conduct, Timed
from fusebench.planning.specs import GateSpec

Result = tuple[str, Criterion | None, Finding]
Results = Iterator[Result]
_OF_VALUES = ("values", "nan_positions", "zeros")
_THREADS = 6  # the largest case would otherwise keep one core busy long after the rest


def needs_workload(criteria: CaseCriteria) -> bool:
    return bool(criteria.statistics) or any(x.own_check for x in criteria.fields.values())


def check_samples(
    spec: GateSpec,
    criteria: CaseCriteria,
    fixture: Fixture,
    reference: Reference,
    samples: Sequence[Sample],
    outputs: Path,
    workload: Workload | None = None,
    checked: Collection[str] = (),
) -> Gated:
    """Checks those of the spec's case that finished. See `needs_workload` for the `workload`.

    Samples whose ids are among the `checked` only help to judge the others. The `criteria` are
    then those that their check returned.
    """
    own = [x for x in samples if x.case == spec.case and isinstance(x.result, Timed)]
    gate = _CaseGate(spec, criteria, fixture, reference, own, outputs, workload, bool(checked))
    # A workload's own functions may not be safe in threads.
    with ThreadPoolExecutor(1 if needs_workload(criteria) else _THREADS) as pool:
        new = [x for x in own if x.measurement_id not in checked]
        distinct = {(x.outputs, x.arm): x for x in new}
        values = dict(zip(distinct, pool.map(gate.of_values, distinct.values()), strict=True))
        each = pool.map(gate.checks, new, [values[x.outputs, x.arm] for x in new])
        checks = [check for found in each for check in found]
    return Gated(
        spec.workload.name, spec.case, gate.criteria, checks, gate.findings.fails_on_extremes
    )


class _CaseGate:
    def __init__(
        self,
        spec: GateSpec,
        criteria: CaseCriteria,
        fixture: Fixture,
        reference: Reference,
        samples: Sequence[Sample],
        outputs: Path,
        workload: Workload | None,
        is_settled: bool,
    ) -> None:
        self._spec, self._outputs, self._workload = spec, outputs, workload
        self._references = reference.expected()
        self._stock_errors = StockErrors(spec, self._references, samples, outputs)
        self.criteria = criteria = criteria if is_settled else self._stock_errors.widened(criteria)
        self._stock_errors.admit_defining_arm(criteria)
        self._events, self._limits = spec.events, criteria.limits
        self._fields, self._statistics = criteria.fields, criteria.statistics
        self._inputs = reference.inputs(fixture)
        self.findings = Findings(spec, criteria, reference, self._inputs[0], samples, outputs)
        self._blamed = {name for sample in samples for name in _conduct(sample).patches}
        self._stock = [_conduct(sample) for sample in samples if sample.arm in spec.stock]

    def of_values(self, sample: Sample) -> list[Result]:
        folders = (self._outputs / sample.outputs).glob("*")
        calls = {folder.name: Stored(folder) for folder in folders if is_saved(folder)}
        if "timed" not in calls:
            return []
        if self._spec.kinds[sample.arm] in BY_VALUE:
            return [*self._numeric(sample, calls, self._has_steps(sample)), *self._weak_reference()]
        return [*self._forced(calls), *self._statistical(calls), *self._replayed(calls)]

    def checks(self, sample: Sample, of_values: Sequence[Result]) -> list[Check]:
        """One for each field. Failures come first, with the likeliest cause at the top."""
        conduct, has_steps = _conduct(sample), self._has_steps(sample)
        is_fused = self._spec.roles[sample.arm] == "fused"
        results: list[Result] = [
            *((name, None, found) for name, found in misconduct(conduct, is_fused, self._stock)),
            *of_values,
        ]

        def urgency(item: tuple[str, Any, Finding]) -> tuple[Any, ...]:
            found = item[2]
            step = found.first[:1] if has_steps else ()
            is_effect = item[1] is not None and item[0] not in self._events  # of events that part
            return (
                not found.check,
                step,
                bool(self._events) and is_effect,
                CHECKS.index(found.check or CHECKS[0]),
            )

        checks = [_check(sample, *result) for result in sorted(results, key=urgency)]
        if is_fused and not checks[0].problem:
            checks += self._found(sample, conduct)
        return checks

    def _has_steps(self, sample: Sample) -> bool:
        return self._spec.kinds[sample.arm] == "trajectory" and not self._events

    def _found(self, sample: Sample, conduct: Conduct) -> Iterator[Check]:
        if problem := self.findings.only_views(sample):
            yield _check(sample, "", None, Finding(np.inf, "lazy_outputs", problem))
        if problem := self.findings.unread_inputs(sample):
            yield _check(sample, "", None, Finding(np.inf, "fresh_inputs", problem))
        for check, text in self.findings.of(sample):
            found = Finding(np.inf, check, text) if self._spec.strict else Finding(0)
            yield replace(_check(sample, "", None, found), finding=text)
        for name, culprit in conduct.others_patches.items() if sample.probed else ():
            if name in self._blamed:
                continue
            text = f"{culprit} changed {name}, which was put back"
            yield replace(_check(sample, "", None, Finding(0)), finding=text)

    def _weak_reference(self) -> Results:
        """Against such a reference, no arm can be shown to be right."""
        for field in self.criteria.mostly_nan:
            problem = (
                "the reference is NaN in most places, which an arm could fill in without any "
                "work; draw inputs that it is defined for, or list the field in `mostly_nan`"
            )
            yield field, None, Finding(np.inf, "reference", problem)
        if not (self.criteria.redraw_shows or self.criteria.redraw_waived):
            problem = (
                "the reference does not move with its inputs, so a cached result would pass; "
                "give the workload a `redraw`, which may return {} if that is meant"
            )
            yield "", None, Finding(np.inf, "reference", problem)

    def _numeric(self, sample: Sample, calls: Mapping[str, Stored], has_steps: bool) -> Results:
        for field, rule in self._fields.items():
            judge = self._judge(field, calls, self._events.get(field))
            found = diagnose(judge, calls, _conduct(sample).repeats)
            if found.check and has_steps and found.first:
                step = f"it diverges at step {found.first[0]}"
                found = replace(found, problem=f"{step}: {found.problem}")
            if found.check in _OF_VALUES and CONTIGUOUS in calls and not judge(CONTIGUOUS).check:
                cause = "it ignores an input's strides, since it is right on contiguous copies"
                found = replace(found, check="strides", problem=f"{cause}: {found.problem}")
            notes = self._notes(sample.arm, field, found, calls)
            yield field, rule, replace(found, problem="; ".join([found.problem, *notes]))

    def _notes(
        self, arm: str, field: str, found: Finding, calls: Mapping[str, Stored]
    ) -> list[str]:
        """What a failure's message adds: advice for a stock arm, or else hints at the cause."""
        rule, expected = self._fields[field], self._references[0].fields[field]
        is_off = found.check in ("fresh_inputs", "values")
        if is_off and (advice := self._stock_errors.advice(arm, field, rule)):
            return [advice]
        seed = self.criteria.check_seed
        return list(hints(field, found, rule, calls, expected, self._inputs, seed))

    def _judge(
        self, field: str, calls: Mapping[str, Stored], event_columns: Sequence[str] | None = None
    ) -> Judge:
        def by_the_workload(call: str) -> Finding:
            assert self._workload is not None
            draw = call in ON_SECOND_INPUTS
            given = self._inputs[draw], calls[call], self._references[draw].fields
            return own_check(self._workload, self._spec.parameters, field, *given)

        rule = self._fields[field]
        own = by_the_workload if rule.own_check else None
        return numeric_judge(field, calls, *self._references, rule, event_columns, own)

    def _forced(self, calls: Mapping[str, Stored]) -> Results:
        for field, rule in self._fields.items() if "forced" in calls else []:
            found = self._judge(field, calls)("forced")
            if found.first:
                found = replace(
                    found, check="forced", problem=f"in the forced call: {found.problem}"
                )
            yield field, rule, found

    def _replayed(self, calls: Mapping[str, Stored]) -> Results:
        """One stored result would have the right statistics."""
        same = "other_inputs" in calls and identical(calls["other_inputs"], calls["timed"])
        if same and not identical(*(x.fields for x in self._references)):
            problem = "it returns the same bits once the inputs hold other values, as a cache would"
            yield "", None, Finding(np.inf, "fresh_inputs", problem)

    def _statistical(self, calls: Mapping[str, Stored]) -> Results:
        @functools.cache
        def measured(call: str) -> dict[str, float] | str:
            assert self._workload is not None
            try:
                given = calls[call].copies(), self._references[0].fields
                return statistics_of(self._workload, self._spec.parameters, *given)
            except Exception as error:  # one arm's odd outputs must not cost the others' rows
                return without_inherited(describe(error))

        def judge(name: str, call: str) -> Finding:
            values, rule, (low, high) = measured(call), self._statistics[name], self._limits[name]
            if isinstance(values, str) or name not in values:
                cause = values if isinstance(values, str) else f"there are only {', '.join(values)}"
                return Finding(np.inf, "fields", f"the statistic cannot be computed: {cause}")
            pair = np.array([values[name]]), np.array([(low + high) / 2])
            found = compare(*pair, rule.rtol, rule.atol)
            if not found.check:
                return found
            problem = f"it is {values[name]:.6g}, outside the limits {low:.6g} to {high:.6g}"
            return Finding(found.worst, "statistics", problem)

        for name, rule in self._statistics.items():
            yield name, rule, diagnose(functools.partial(judge, name), calls)


def _conduct(sample: Sample) -> Conduct:
    assert isinstance(sample.result, Timed)
    return sample.result.conduct


def _check(sample: Sample, field: str, rule: Criterion | None, found: Finding) -> Check:
    return Check(
        measurement_id=sample.measurement_id,
        field=field,
        rtol=rule.rtol if rule else None,
        atol=rule.atol if rule else None,
        worst=found.worst,
        check=found.check,
        problem=found.problem,
    )
