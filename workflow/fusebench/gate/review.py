"""Gate the first round at once, so that no time is spent on an arm that has failed."""

from collections.abc import Sequence
from pathlib import Path

from fusebench.api.workload import Workload
from fusebench.gate.checks import check_samples
from fusebench.gate.records import CaseCriteria, Gated, Reference
from fusebench.gate.stock import StockErrors, given_tolerances
from fusebench.measure.records import Fixture, Review, Sample
from fusebench.planning.specs import GateSpec


def review(
    spec: GateSpec,
    criteria: CaseCriteria,
    fixture: Fixture,
    reference: Reference,
    samples: Sequence[Sample],
    outputs: Path,
    workload: Workload | None = None,
) -> Gated:
    """As `check_samples`, but a tolerance that no baseline meets is an InputError."""
    if given := given_tolerances(criteria):
        StockErrors(spec, reference.expected(), samples, outputs).require_attainable(given)
    return check_samples(spec, criteria, fixture, reference, samples, outputs, workload)


def summed_up(samples: Sequence[Sample], cases: Sequence[Gated]) -> Review:
    wrong = {check.measurement_id for case in cases for check in case.checks if check.problem}
    return Review(
        failed=[(x.case, x.arm) for x in samples if x.measurement_id in wrong],
        failing_on_extremes=[case.case for case in cases if case.fails_on_extremes],
    )
