import importlib.util

import pytest
from tests.support.project import QUICK, Project

CASES = {"brunel": {"neurons": 2000, "duration_s": 0.5}, "stdp": {"input_count": 10_000}}


def run(folder, device, *peers):
    sections = {name: {"arms": [*peers, "fused"], "cases": [x]} for name, x in CASES.items()}
    options = {"device": device, "warmups": 0, "calls": 1, "workloads": list(CASES)}
    project = Project(folder)
    done = project.fusebench(QUICK | options | sections)
    assert done.returncode == 0, done.stdout
    return project


@pytest.mark.slow
def test_brian2_passes_the_statistical_gate_and_names_its_phases(tmp_path):
    pytest.importorskip("brian2")
    project = run(tmp_path, "cpu", {"name": "brian2", "profile": True})
    assert list(project.table("summary").gate) == ["pass", "pass"]
    profiles = project.table("profiles")
    assert set(profiles.gate) == {"pass"} and set(profiles.gate_kind) == {"statistical"}
    assert "synapses_post" in project.text("summary.md").replace("\\", "")


@pytest.mark.gpu
def test_every_arm_passes_on_a_gpu(tmp_path):
    options = {"partitions": 0, "atomics": False, "bundles": False}
    project = run(tmp_path, "cuda", {"name": "brian2cuda", "options": options, "profile": True})
    has_peer = importlib.util.find_spec("brian2cuda") is not None
    assert list(project.table("summary").gate) == ["pass", "pass"]
    assert set(project.table("profiles").gate) == {"pass" if has_peer else "skipped"}
    assert ("spikemonitor" in project.text("summary.md")) == has_peer
