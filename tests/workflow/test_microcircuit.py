import importlib.util
import json

import pytest
from tests.support.project import QUICK, Project

TENTH = {"label": "tenth", "scale": 0.1, "in_degree_scale": 0.1, "record": True}


def run(folder, device, arms, cases):
    section = {"arms": arms, "cases": cases, "energy_seconds": 1}
    project = Project(folder)
    options = {"device": device, "workloads": ["microcircuit"], "microcircuit": section}
    done = project.fusebench(QUICK | options)
    assert done.returncode == 0, done.stdout
    return project


@pytest.mark.slow
def test_both_arms_pass_and_are_drawn_or_nest_is_skipped_with_its_reason(tmp_path):
    project = run(tmp_path, "cpu", [{"name": "nest", "probes": False}, "fused"], [TENTH])
    has_nest = importlib.util.find_spec("nest") is not None
    summary, page = project.table("summary").set_index("arm"), project.text("index.html")
    assert summary.gate.to_dict() == {"nest": "pass" if has_nest else "skipped", "fused": "pass"}
    assert ("No module named 'nest'" in summary.warning["nest"]) != has_nest
    assert ("nest-simulator" in project.text("provenance.json")) == has_nest
    assert page.count("A dot for each spike") == 1 + has_nest and page.count("Box plots for") == 3
    assert "not measured: only a GPU has a counter" in page
    rates = json.loads(project.table("samples").set_index("arm").figures["fused"])[1]
    assert rates["groups"][3] == "L4I" and rates["means"][3] == pytest.approx(5, rel=0.05)


@pytest.mark.gpu
def test_the_full_scale_passes_within_6_gib_and_has_an_energy_or_a_reason(tmp_path):
    project = run(tmp_path, "cuda", ["fused"], [{"label": "full"}])
    (row,) = project.table("summary").fillna({"joules_per_event": 0, "no_energy": ""}).itertuples()
    assert row.gate == "pass" and row.peak_bytes < 6 * 2**30
    assert (row.joules_per_event > 0) != bool(row.no_energy)
