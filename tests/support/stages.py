"""The stages before the timing, for a workload that is defined in a test."""

from types import SimpleNamespace

from fusebench import Arm, Workload
from fusebench.gate.criteria import settle_criteria
from fusebench.gate.reference import compute_reference, draw_unseen
from fusebench.measure.fixture import draw_fixture
from fusebench.planning import specs


def settled(folder, fixture, reference, parameters=(), dtypes=(), check_seed=12345, **keys):
    arms = {"stock": Arm("baseline", reference)}
    workload = Workload(fixture=fixture, reference=reference, arms=arms, **keys)
    source, gate = specs.WorkloadSource("w", None, None, folder), workload.gate
    given = source, dict(parameters), {}
    drawn = draw_fixture(specs.FixtureSpec(*given, [], dict(dtypes)), workload, folder / "in")
    spec = specs.ReferenceSpec(*given, dict(dtypes), statistical=False, check_seed=check_seed)
    right = compute_reference(spec, workload, drawn, folder / "out")
    settings = specs.GateSettings(gate.kind, (), None, gate.mostly_nan, list(gate.checks))
    case = specs.CaseTolerances(
        given[1], None, None, gate.tolerances, dict(dtypes), gate.near_zero, {}
    )
    criteria = settle_criteria(
        specs.CriteriaSpec(source, settings, {"c": case}), {"c": drawn}, {"c": right}
    )
    first, second = right.inputs(drawn)
    return SimpleNamespace(
        first=first,
        second=second,
        reference=right,
        criteria=criteria["c"],
        draw_unseen=lambda: draw_unseen(spec, workload, drawn, folder / "draws"),
    )
