"""Arms that fail, and runs that are interrupted or meet another."""

import os
import signal

import psutil
import pytest
from tests.support.project import TOY, Project, finished, is_alive, toy, wait_until


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")


def survivors(project):
    """The workers that left a child, and those children, if they are still running."""
    pids = map(int, (project.folder / "children").read_text().split())
    return [pid for pid in pids if is_alive(pid)]


@pytest.mark.slow
def test_faulty_arms_cost_only_their_own_rows(project):
    peer = {"name": "peer", "use": "imports", "role": "peer"}
    arms = ["stock", "right", "dies_on_33", "hangs_on_33", "exhausts", "imports", "needs_a_gpu"]
    config = toy([*arms, peer], rounds=2, timeout_seconds=4)
    done = project.fusebench(config)
    assert done.returncode == 1 and project.runs(), done.stdout
    assert not survivors(project)

    samples = project.table("samples")
    assert samples[samples.status != "ok"].groupby(["arm", "label"]).status.agg(list).to_dict() == {
        ("dies_on_33", "size=33"): ["crashed"],
        ("hangs_on_33", "size=33"): ["timeout"],
        **{("exhausts", f"size={size}"): ["out_of_memory"] for size in (33, 64)},
        **{("imports", f"size={size}"): ["crashed"] for size in (33, 64)},
    }
    summary = project.table("summary").set_index(["label", "arm"])
    assert set(summary.speedup["size=33"].dropna().index) == {"stock", "right"}
    assert summary.speedup["size=64"][["dies_on_33", "hangs_on_33"]].notna().all()
    assert tuple(summary.loc["size=33", "peer"][["gate", "problem"]]) == ("skipped", "")
    for why in (
        "ended with status 7",
        "no result within 4 s",
        "MemoryError",
        "No module named 'absent_package' (toy.py, line",
        "peer was skipped",
        "arm needs_a_gpu of toy: it needs a GPU",
    ):
        assert why in project.text("summary.md")


@pytest.mark.slow
def test_a_baseline_may_decline_a_case_but_may_not_lack_a_package(project):
    done = project.fusebench(toy(["declines_64", "right"]))
    assert done.returncode == 0, done.stdout
    assert "declines_64 was skipped: it needs more memory" in project.text("summary.md")
    right = project.table("summary").set_index(["arm", "label"]).loc["right"]
    assert list(right.speedup.notna()) == [True, False]

    absent = {"name": "imports", "role": "baseline"}
    assert project.fusebench(toy([absent, "right"], {"size": 5})).returncode == 1


@pytest.mark.slow
def test_an_absent_peer_is_a_skip_until_it_is_installed(project):
    project.write("site/other.py", "")
    project.variables["PYTHONPATH"] += os.pathsep + "site"
    config = toy([{"name": "imports", "role": "peer"}], {"size": 5}, control=True)
    done = project.fusebench(config, "--out", "out")
    assert done.returncode == 0 and "imports was skipped" in done.stdout, done.stdout

    project.write("site/absent_package.py", "from numpy import square")
    assert project.fusebench(config, "--out", "out").returncode == 0
    assert set(project.table("summary", "out").gate) == {"pass"}


@pytest.mark.parametrize(
    ("ending", "status"),
    [(signal.SIGKILL, -signal.SIGKILL), pytest.param(signal.SIGINT, 130, marks=pytest.mark.slow)],
)
def test_the_same_command_resumes_after_a_signal(project, ending, status):
    config = toy(["stock", "right"], {"size": 33})
    assert project.fusebench(config).returncode == 0
    kept = set(project.table("samples").measurement_id)

    config["second"] = {"file": TOY, "arms": ["stock", "hangs_while_told_to"]}
    children = project.folder / "children"
    (project.folder / "hang").touch()
    children.touch()
    process = project.start(config)
    wait_until(lambda: children.read_text() or process.poll() is not None)
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    os.killpg(process.pid, ending)
    done = finished(process)
    assert done.returncode == status, done.stdout
    wait_until(lambda: not survivors(project) and not any(map(is_alive, family)))
    assert len(project.runs()) == 1

    (project.folder / "hang").unlink()
    done = project.fusebench(config)
    assert done.returncode == 0, done.stdout
    samples = project.table("samples")
    assert set(samples[samples.reused].measurement_id) == kept
    assert set(samples[~samples.reused].workload) == {"second"}


@pytest.mark.slow
def test_invocations_take_turns(project):
    project.start(toy(["stock", "right"], {"size": 33}, rounds=4), "--check").communicate()
    outs = ["first", "first", "second"]
    processes = [project.module("fusebench", "run", "my config.yaml", "--out", x) for x in outs]
    done = [finished(process) for process in processes]
    assert [run.returncode for run in done] == [0, 0, 0], [run.stdout for run in done]
    assert len(project.runs("first")) == 1
    spans = sorted(
        (times.min(), times.max())
        for times in (project.table("samples", out).measured_at for out in outs[1:])
    )
    assert spans[0][1] < spans[1][0]
    assert "round 2 of 4, about" in done[2].stdout
