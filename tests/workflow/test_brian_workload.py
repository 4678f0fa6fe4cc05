"""Whole runs of Brian2 scripts."""

import importlib.util

import pytest
import yaml
from tests.docs.pages import examples
from tests.support.project import QUICK, Project

pytest.importorskip("brian2")

(RING,), (CONFIG,) = (examples("docs/fusebench/brian.md", x) for x in ("python", "yaml"))
RING = RING.replace("neurons = ", 'prefs.codegen.target = "numpy"\nneurons = ', 1)
FAULTS = """
import os

FAULT = os.environ.get("FAULT")
ring.delay = (0 if FAULT == "delay" else 2) * ms
weight = float(open("weight.txt").read()) * (1.2 if FAULT == "weight" else 1)
"""
NOISE = 'cells.run_regularly("v += 0.002 * randn()")\n'


def ring(folder, before_run=""):
    project, (start, end) = Project(folder), RING.split("run(duration)")
    start = start.replace("v += 0.1", "v += weight")
    project.write("ring.py", f"{start}{FAULTS}{before_run}run(duration){end}")
    project.write("weight.txt", "0.1")
    return project


def config(arms, device="cpu", **case):
    section = {"script": "ring.py", "rounds": 1, "arms": arms, "cases": [case]}
    return QUICK | {"device": device, "ring": section}


@pytest.mark.slow
def test_the_manuals_example_passes_with_phases_and_costs(tmp_path):
    project, given = Project(tmp_path), yaml.safe_load(CONFIG.replace("[100, 10000]", "100"))
    project.write("ring.py", RING)
    done = project.fusebench(given | {"device": "cpu", "compile_time": True})
    assert done.returncode == 0, done.stdout
    summary, profiles = project.table("summary"), project.table("profiles")
    assert set(summary.gate) == {"pass"} and set(summary.role) == {"peer", "fused", "control"}
    assert summary.setup_seconds.notna().all() and summary.compile_seconds.notna().all()
    assert (
        set(profiles.gate) == {"pass"} and len(profiles) == 2 and "{}" not in set(profiles.phases)
    )
    assert "spikemonitor.equal_steps" in set(project.table("checks").field)


@pytest.mark.slow
@pytest.mark.parametrize("before_run", ["", NOISE], ids=["exact", "noisy"])
def test_a_changed_weight_and_a_lost_delay_fail(tmp_path, before_run):
    wrong = [{"name": x, "use": "fused", "env": {"FAULT": x}} for x in ("weight", "delay")]
    project = ring(tmp_path, before_run)
    done = project.fusebench(config([x | {"probes": False} for x in [{"name": "fused"}, *wrong]]))
    assert done.returncode == 1, done.stdout
    failed = project.table("summary").set_index("arm").failed_check.to_dict()
    assert failed == {"fused": "", "weight": "statistics", "delay": "statistics"}


@pytest.mark.slow
def test_a_peer_that_cannot_run_it_is_skipped_and_a_data_file_counts(tmp_path):
    project, given = ring(tmp_path, "store()\n"), config(["brian2", "fused"], duration=20)
    done = project.fusebench(given)
    assert done.returncode == 0 and "brian2 was skipped: in its build" in done.stdout, done.stdout
    assert "store/restore" in done.stdout
    assert project.table("summary").set_index("arm").gate["fused"] == "pass"
    assert project.fusebench(given).returncode == 0 and len(project.runs()) == 1
    project.write("weight.txt", "0.2")
    assert project.fusebench(given).returncode == 0 and len(project.runs()) == 2
    assert not project.table("samples").reused.any()


@pytest.mark.gpu
@pytest.mark.slow
def test_every_arm_passes_on_a_gpu(tmp_path):
    peer = {"name": "brian2cuda", "screen": True, "options": {"partitions": [1, 0]}}
    project = ring(tmp_path, "run(duration)\n")
    done = project.fusebench(config([peer, "fused"], "cuda"))
    assert done.returncode == 0, done.stdout
    assert set(project.table("summary").gate) == {"pass"}
    has_peer = importlib.util.find_spec("brian2cuda") is not None
    assert set(project.table("screens").gate) == {"pass" if has_peer else "skipped"}
