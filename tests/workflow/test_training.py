import pytest
from tests.support.project import QUICK, Project


@pytest.mark.slow
def test_a_training_step_passes_the_forced_gate(tmp_path, device):
    case = {"neurons": 301, "edges": 9001, "steps": 100, "batch": 3, "dtype": "float16"}
    section = {"arms": ["eager", "fused"], "cases": [case]}
    project = Project(tmp_path)
    done = project.fusebench(
        QUICK | {"device": device, "workloads": ["training"], "training": section}
    )
    assert done.returncode == 0, done.stdout
    summary = project.table("summary")
    assert set(summary.gate) == {"pass"} and set(summary.gate_kind) == {"forced"}
    checked = set(project.table("checks").field)
    assert checked >= {"loss", "recurrent_gradient", "background_gradient", "mean_rate_hz"}
