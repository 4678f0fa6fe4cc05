"""Rounds that end early, and what a later run takes over from an earlier one."""

import pytest
from tests.support.project import QUICK, Project

WORKLOAD = """
import os
from pathlib import Path

import numpy as np
from fusebench import Arm, SelfTimed, Workload

def timed(x, seconds=1.0, error=0.0, unsteady=False):
    if unsteady:  # in every other process
        seconds *= 1 + len(list(Path().glob("seen-*"))) % 2
    return SelfTimed(x * x * np.float32(1 + error), seconds)

def prepare(seconds=1.0, error=0.0, unsteady=False):
    if unsteady:
        Path(f"seen-{os.getpid()}").touch()
    if not (compiled := Path(os.environ["TRITON_CACHE_DIR"], "kernel")).exists():
        compiled.parent.mkdir(parents=True)
        compiled.touch()
    return lambda x: timed(x, seconds, error, unsteady)

WORKLOAD = Workload(
    fixture=lambda seed=0: {"x": np.random.default_rng(seed).random(33, np.float32)},
    reference=np.square,
    arms={"timed": Arm("fused", prepare=prepare)},
)
"""


@pytest.fixture
def run(tmp_path):
    project = Project(tmp_path)
    project.write("mine.py", WORKLOAD)

    def run(arm, *arguments, **options):
        arms = [{"name": "stock", "use": "timed", "role": "baseline"}]
        arms += [{"name": "timed", "options": arm, "probes": False}]
        section = {"file": "mine.py", "arms": arms, "trust_clock": True}
        config = QUICK | {"device": "cpu", "rounds": "auto", "mine": section} | options
        done = project.fusebench(config, *arguments)
        assert project.runs(), done.stdout
        return done, project.table("summary").set_index("arm")

    return run


@pytest.mark.slow
def test_a_wrong_arm_stops_at_once_and_is_measured_when_a_tolerance_admits_it(run):
    done, summary = run({"error": 1e-3, "seconds": 0.5})
    assert done.returncode == 1 and list(summary.rounds) == [1, 1]
    assert summary.compile_seconds.notna().all()

    done, summary = run({"error": 1e-3, "seconds": 0.5}, rtol=0.01)
    assert done.returncode == 0 and list(summary.rounds) == [4, 4]
    assert summary.verdict["timed"] == "faster" and not summary.reused.any()
    assert summary.compile_seconds.isna().all()  # the first run's caches were kept


def test_an_undecided_requirement_has_its_own_status(run, tmp_path):
    options = {"require_speedup": 0.7, "time_limit_seconds": 0.01}
    done, summary = run({"unsteady": True}, "--junit", "junit.xml", **options)
    assert done.returncode == 3 and "UNDECIDED mine/" in done.stdout, done.stdout
    assert (summary.requirement["timed"], summary.rounds["timed"]) == ("undecided", 8)
    assert 'type="undecided"' in (tmp_path / "junit.xml").read_text()
    assert len(list(tmp_path.glob("results/rounds/mine/cpu/*/timed"))) < 4  # of 16 samples


@pytest.mark.slow
def test_compile_time_is_measured_again_on_request(run):
    assert run({}, compile_time=False)[1].compile_seconds.notna().all()
    assert run({}, compile_time=True)[1].compile_seconds.notna().all()
    assert run({}, compile_time=False)[1].compile_seconds.isna().all()


ON_EXTREMES = """
import numpy as np
from fusebench import Arm, Workload

def softmax(x, is_stable=True, notes="unused"):
    if abs(x).max() > 50:
        open(notes, "w").close()
    powers = np.exp(x - x.max() * is_stable)
    return powers / powers.sum()

WORKLOAD = Workload(
    fixture=lambda seed=0: {"x": np.random.default_rng(seed).standard_normal(333, np.float32)},
    reference=lambda x: softmax(x),
    arms={"stock": Arm("baseline", softmax), "fused": Arm("fused", softmax)},
)
"""


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_stock_code_meets_extreme_values_only_if_a_fused_arm_fails_on_them(tmp_path, strict):
    project, config = Project(tmp_path), QUICK | {"device": "cpu", "rounds": 2, "strict": strict}
    project.write("mine.py", ON_EXTREMES)
    stable = {"sound": (True, True), "worse": (True, False), "alike": (False, False)}
    for name, (stock, fused) in stable.items():
        arms = [{"name": "stock", "options": {"is_stable": stock, "notes": f"met-{name}"}}]
        arms += [{"name": "fused", "options": {"is_stable": fused}}]
        config[name] = {"file": "mine.py", "arms": arms, "explain": False}
    done = project.fusebench(config)
    assert done.returncode == strict, done.stdout
    rows = project.table("summary").query("arm == 'fused'").set_index("workload")
    said = (rows.findings + rows.problem).str.contains("NaN or infinity")
    assert said.to_dict() == {"sound": False, "worse": True, "alike": False}
    assert {x.name for x in tmp_path.glob("met-*")} == {"met-worse", "met-alike"}
