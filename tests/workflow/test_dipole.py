import importlib.metadata
import importlib.util

import pytest
from tests.support.project import QUICK, Project


@pytest.mark.slow
def test_every_arm_passes_the_gate_or_is_an_absent_peer(tmp_path, device):
    peer = {"cpu": "cuphoton_numpy", "cuda": "cuphoton_cupy"}[device]
    cases = [{"batch": 5, "noise": 0.2, "weighted": True, "mode": "split"}]
    section = {"arms": ["plain", peer, "fused", "fused_jacobian"], "cases": cases}
    project = Project(tmp_path)
    done = project.fusebench(QUICK | {"device": device, "workloads": ["dipole"], "dipole": section})
    assert done.returncode == 0, done.stdout

    summary, has_peer = project.table("summary"), importlib.util.find_spec("cuphoton") is not None
    assert set(summary.gate[summary.arm != peer]) == {"pass"} and len(summary) == 4
    assert set(summary.gate[summary.arm == peer]) == {"pass" if has_peer else "skipped"}
    assert all(("cuphoton" in parameters) == has_peer for parameters in summary.parameters)
    assert set(project.table("checks").field) >= {"covariance", "status", "evaluations"}
    versions = project.provenance()["comparisons"][0]["versions"]
    assert versions.get("cuphoton") == (
        importlib.metadata.version("cuphoton") if has_peer else None
    )
