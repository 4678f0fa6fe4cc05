"""The stages as plain functions, from a fixture to an archived verdict, without Snakemake."""

import pytest
from tests.support.project import QUICK, ROOT, default_config
from tests.support.simulator import WORKLOAD

from fusebench.analysis.tables import make_tables
from fusebench.archive.integrity import faults
from fusebench.archive.reading import read_run
from fusebench.gate.checks import check_samples
from fusebench.gate.criteria import settle_criteria
from fusebench.gate.reference import compute_reference, draw_unseen
from fusebench.measure.build import build_kernels
from fusebench.measure.fixture import draw_fixture
from fusebench.measure.launcher import Workspace
from fusebench.measure.rounds import run_rounds
from fusebench.measure.sampler import Prepared
from fusebench.planning.plan import make_plan
from fusebench.report.publishing import publish

ARMS = ["peer", "fused", {"name": "wrong", "use": "peer", "options": {"partitions": 3}}]
SECTION = {"file": str(ROOT / "tests/support/simulator.py"), "arms": ARMS, "trust_clock": True}


def test_from_fixture_to_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = default_config(**QUICK | {"rounds": 2}, device="cpu", workloads=["w"], w=SECTION)
    plan, workspace = make_plan(config), Workspace(revisions=tmp_path / "revisions")
    planned, device = plan.workloads["w"], plan.devices["cpu"]
    (case,) = planned.cases

    fixture = draw_fixture(planned.fixture_spec(case), WORKLOAD, tmp_path / "inputs")
    reference = compute_reference(
        planned.reference_spec(case), WORKLOAD, fixture, tmp_path / "right"
    )
    criteria = settle_criteria(planned.criteria_spec(), {case: fixture}, {case: reference})
    build = build_kernels(planned.build_spec(device), workspace)
    draws = draw_unseen(planned.reference_spec(case), WORKLOAD, fixture, tmp_path / "right/draws")
    given = reference.gate_inputs(planned.cases[case].parameters, draws)
    prepared = Prepared(build=build, fixtures={case: fixture}, gate_inputs={case: given})
    measured = run_rounds(planned.rounds_spec(device), prepared, tmp_path / "outputs", workspace)
    gate = planned.gate_spec(case), criteria[case], fixture, reference
    gated = check_samples(*gate, measured.samples, measured.folder)
    criteria = {case: gated.criteria}
    tables = make_tables(plan, [measured], {"w": criteria}, gated.checks)

    summary = tables.summary.set_index("arm")
    assert summary.gate.to_dict() == {"peer": "pass", "fused": "pass", "wrong": "fail"}
    assert (summary.verdict["fused"], summary.baseline["fused"]) == ("faster", "peer")
    assert summary.speedup["fused"] == pytest.approx(10)  # the arms report fixed times

    folder = publish(plan, [measured], {"w": criteria}, tables, tmp_path / "reports")
    assert faults(folder) == {} and read_run(folder).summary.speedup.equals(tables.summary.speedup)
    assert {path.name for path in tmp_path.iterdir()} == {"inputs", "right", "outputs", "reports"}
