import importlib.util
import re

import pytest
from tests.support.project import QUICK, ROOT, Project

HAS_BRIAN = importlib.util.find_spec("brian2") is not None
WRONG = {
    "late": ("same_noise", {"delay_ms": 1.9}),
    "heavy": ("same_noise", {"synapse_mv": 0.276}),
    "heavy_peer": ("own_noise", {"synapse_mv": 0.33}),
}

pytestmark = pytest.mark.slow


def config(arms, *cases, device="cpu"):
    section = {"file": str(ROOT / "tests/gallery/connectome.py"), "arms": arms, "cases": [*cases]}
    return QUICK | {"device": device, "warmups": 0, "calls": 1, "fly": section}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a fly"))
    wrong = [{"name": name, "use": use, "options": x} for name, (use, x) in WRONG.items()]
    one = {"label": "one", "neurons": 2000, "duration_s": 0.5}
    three = {"label": "three", "neurons": 1001, "duration_s": 0.05, "scattered": 40, "trials": 3}
    three |= {"precision": "float64", "arms": ["eager", "fused"]}
    done = project.fusebench(config(["eager", "brian2", "fused", "own_noise", *wrong], one, three))
    assert done.returncode == 1, done.stdout
    return project


def test_right_arms_pass_and_wrong_ones_fail(project):
    rows = project.table("summary")
    assert {(x.label, x.arm): (x.gate_kind, x.gate) for x in rows.itertuples()} == {
        **{
            (x, arm): ("trajectory", "pass") for x in ("one", "three") for arm in ("eager", "fused")
        },
        ("one", "brian2"): ("statistical", "pass" if HAS_BRIAN else "skipped"),
        ("one", "own_noise"): ("statistical", "pass"),
        ("one", "late"): ("trajectory", "fail"),
        ("one", "heavy"): ("trajectory", "fail"),
        ("one", "heavy_peer"): ("statistical", "fail"),
    }


@pytest.mark.parametrize("arm", ["late", "heavy"])
def test_a_failure_names_the_first_divergent_step_and_neuron(project, arm):
    (problem,) = project.table("summary").query("arm == @arm").problem
    assert re.search(r"`spikes`: it diverges at step \d+, trial 0, neuron \d+", problem)


def test_the_report_gives_the_real_time_factor(project):
    rows = project.table("summary").query("arm == 'fused'")
    assert list(rows.real_time_factor * rows.median_seconds) == pytest.approx([0.5, 0.15])
    assert "| Real time |" in project.text("summary.md")
    assert "Real time" in project.text("index.html")


@pytest.mark.gpu
def test_every_arm_passes_on_a_gpu(tmp_path):
    has_peer = importlib.util.find_spec("brian2cuda") is not None
    one = {"label": "one", "neurons": 2000, "duration_s": 0.5}
    three = {"label": "three", "neurons": 1001, "duration_s": 0.05, "scattered": 40, "trials": 3}
    arms = ["eager", "graph", "brian2cuda", "fused"]
    project = Project(tmp_path)
    done = project.fusebench(config(arms, one, three | {"precision": "float64"}, device="cuda"))
    assert done.returncode == 0, done.stdout
    assert {(x.label, x.arm): x.gate for x in project.table("summary").itertuples()} == {
        **{(x, arm): "pass" for x in ("one", "three") for arm in ("eager", "graph", "fused")},
        ("one", "brian2cuda"): "pass" if has_peer else "skipped",
    }


def test_a_silent_network_is_refused_before_any_timing(tmp_path):
    case = {"neurons": 1000, "duration_s": 0.01, "rate_hz": 1e-6}
    done = Project(tmp_path).fusebench(config(["fused"], case))
    assert done.returncode == 2 and "an arm that does nothing would pass" in done.stdout
