"""Widen the default tolerances to what the stock arms need, as far as rounding explains that."""

import contextlib
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fusebench.api.arrays import is_discrete
from fusebench.api.stored import Stored, is_saved
from fusebench.api.workload import Tolerance
from fusebench.errors import InputError, in_case
from fusebench.gate.criteria import redraw_shows
from fusebench.gate.fields import compare
from fusebench.gate.records import CaseCriteria, Criterion
from fusebench.gate.rounding import BFLOAT16_UNIT, Error, error_of
from fusebench.gate.tolerances import floating_criterion, least_perturbation
from fusebench.gate.undecided import Expected
from fusebench.measure.records import Sample
from fusebench.measure.worker.messages import Timed
from fusebench.planning.specs import GateSpec

FEW = 0.1  # of a field's values; thresholds and near ties seldom decide more


def given_tolerances(criteria: CaseCriteria) -> dict[str, Criterion]:
    return {name: x for name, x in criteria.fields.items() if x.given not in (None, Tolerance())}


class StockErrors:
    """Those of each stock arm's first finished sample, on both draws of the inputs."""

    def __init__(
        self,
        spec: GateSpec,
        references: tuple[Expected, Expected],
        samples: Sequence[Sample],
        outputs: Path,
    ) -> None:
        self._spec, self._references = spec, references
        self._calls: dict[str, list[tuple[Stored, Expected]]] = {}
        self._on_gpu = False
        for sample in samples:
            is_compared = spec.kinds.get(sample.arm) != "statistical" and sample.case == spec.case
            if is_compared and sample.arm in spec.stock and isinstance(sample.result, Timed):
                self._on_gpu |= sample.result.gpu is not None
                if sample.arm not in self._calls:
                    self._calls[sample.arm] = list(self._saved(sample, outputs))
        self.error = functools.cache(self._error)

    def widened(self, criteria: CaseCriteria) -> CaseCriteria:
        fields = {name: self._widened(name, rule) for name, rule in criteria.fields.items()}
        if fields == criteria.fields:
            return criteria
        shows = criteria.checks_show or redraw_shows(fields, *(x.fields for x in self._references))
        return replace(criteria, fields=fields, redraw_shows=shows)

    def admit_defining_arm(self, criteria: CaseCriteria) -> None:
        """Its own values are right too in a field where rounding takes it past a few thresholds.

        It is what the reference was derived from, so it cannot have another formula.
        """
        for outputs, right in self._calls.get(self._spec.defining_arm or "", ()):
            for field, rule in criteria.fields.items():
                if field in outputs and field not in given_tolerances(criteria):
                    values = outputs[field]
                    found = compare(values, right.nearest(field, values), rule.rtol, rule.atol)
                    if found.check == "values" and found.share <= FEW:
                        right.alternatives[field] = values

    def advice(self, arm: str, field: str, rule: Criterion) -> str:
        """For a stock arm that fails in this field."""
        if arm in self._calls and not (rule.basis or rule.own_check):
            return "if rounding or a tie decides these values, give the field an `atol` or `checks`"
        if not (rule.basis and (error := self.error(arm, field)) and self._fails(arm, field, rule)):
            return ""
        proposal = self._proposal(arm, field, rule)
        if rule.given != Tolerance() and rule.basis.explains(error, self._on_gpu):
            return f"that is only rounding, so {proposal}"
        if error.relative(rule.basis.rms) < 0.01:
            return f"that is more than rounding, but if it is meant, {proposal}"
        if rule.basis.condition > 1e5:
            return "if this field is zero but for rounding, list it in the gate's `near_zero`"
        return ""

    def require_attainable(self, given: Mapping[str, Criterion]) -> None:
        """Refuse a given tolerance that every stock arm misses by rounding alone."""
        missed = []
        for arm in self._calls if {*self._calls} == {*self._spec.stock} else ():
            if not (miss := next(self._misses(arm, given), None)):
                return
            missed.append(miss)
        if missed:
            with in_case(self._spec.workload.name, self._spec.parameters):
                raise InputError(missed[0])

    def _misses(self, arm: str, given: Mapping[str, Criterion]) -> Iterator[str]:
        for field, rule in given.items():
            if not (self._fails(arm, field, rule) and (error := self.error(arm, field))):
                continue
            rule = self._widened(field, rule)
            problem = self._fails(arm, field, rule)
            if problem and rule.basis and rule.basis.explains(error, self._on_gpu):
                yield (
                    f"the baseline {arm} itself misses rtol {rule.rtol:.3g} and atol "
                    f"{rule.atol:.3g} in `{field}` by rounding alone: {problem}; "
                    f"{self._proposal(arm, field, rule)}"
                )

    def _proposal(self, arm: str, field: str, rule: Criterion) -> str:
        error = self.error(arm, field)
        assert rule.basis is not None and error is not None
        pair = rule.basis.tolerance(error)
        proposal = f"set rtol: {pair.rtol:.2g} and atol: {pair.atol:.2g}"
        derivable = rule.basis.explains(error, self._on_gpu)
        return proposal + (", or give neither, so that they are derived" if derivable else "")

    def _widened(self, field: str, rule: Criterion) -> Criterion:
        if not (rule.basis and rule.given and None in (rule.given.rtol, rule.given.atol)):
            return rule
        sound = [
            error
            for arm in self._calls
            if (error := self.error(arm, field))
            and (arm == self._spec.defining_arm or rule.basis.explains(error, self._on_gpu))
        ]
        stock, rules = functools.reduce(operator.or_, sound, Error()), [rule]
        if self._spec.defining_arm:  # a deep network in TF32 errs as bfloat16 does
            coarser = max(rule.perturbation, least_perturbation(BFLOAT16_UNIT))
            rules.append(replace(rule, perturbation=coarser))
        for tried in rules:
            with contextlib.suppress(InputError):  # so wide that it would accept a fake
                return floating_criterion(self._references[0].fields[field], tried, stock)
        return rule

    def _error(self, arm: str, field: str) -> Error | None:
        errors = []
        for outputs, right in self._calls.get(arm, ()):
            if field not in outputs or is_discrete(values := outputs[field]):
                return None
            if values.shape != (expected := right.nearest(field, values)).shape:
                return None
            errors.append(error_of(values, expected))
        return functools.reduce(operator.or_, errors) if errors else None

    def _fails(self, arm: str, field: str, rule: Criterion) -> str:
        found = ((x[field], right) for x, right in self._calls[arm] if field in x)
        pairs = ((values, right.nearest(field, values)) for values, right in found)
        return next(filter(None, (compare(*x, rule.rtol, rule.atol).problem for x in pairs)), "")

    def _saved(self, sample: Sample, outputs: Path) -> Iterator[tuple[Stored, Expected]]:
        calls = ["forced"] if self._spec.kinds[sample.arm] == "forced" else ["timed", "fresh"]
        for call, right in zip(calls, self._references, strict=False):
            if is_saved(folder := outputs / sample.outputs / call):
                yield Stored(folder), right
