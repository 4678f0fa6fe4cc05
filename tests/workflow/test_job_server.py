"""A job that is forked from a server must behave as one in a new interpreter would."""

import json
import os
import signal

import psutil
import pytest
from tests.support.checkout import Checkout
from tests.support.project import QUICK, Project, finished, is_alive, wait_until

WORKLOAD = """
import json, os, pathlib, subprocess, sys, tempfile, time
early = "torch" in sys.modules
{imports}
import numpy as np
from fusebench import Arm, Workload

def fixture(size=3):
    global scratch
    scratch = tempfile.TemporaryDirectory(dir=".", prefix="scratch")
    with open(f"notes-{{size}}", "a") as notes:
        print(json.dumps([early, np.random.rand()]), file=notes)
    {in_fixture}
    return dict(x=np.linspace(1, 2, size))

arms = dict(only=Arm("baseline", lambda x: x * x))
WORKLOAD = Workload(fixture=fixture, reference=np.square, arms=arms)
"""


def start(folder, imports="", in_fixture="", sizes=(3,)):
    project = Project(folder)
    project.write("w.py", WORKLOAD.format(imports=imports, in_fixture=in_fixture))
    section = {"file": "w.py", "cases": [{"size": list(sizes)}]}
    return project.start(QUICK | {"device": "cpu", "explain": False, "w": section})


def first_notes(folder):
    return [json.loads(x.read_text().splitlines()[0]) for x in folder.glob("notes-*")]


@pytest.mark.slow
def test_jobs_find_torch_imported_but_depend_on_it_and_share_no_random_state(tmp_path):
    done = finished(start(tmp_path, "import torch", sizes=(3, 5)))
    assert done.returncode == 0, done.stdout
    early, numbers = zip(*first_notes(tmp_path), strict=True)
    assert early == (True, True) and len(set(numbers)) == 2
    assert not list(tmp_path.glob("scratch*"))
    for record in (tmp_path / "results/loaded/fixture/w").iterdir():
        assert "/torch/__init__.py" in record.read_text()


@pytest.mark.slow
def test_a_file_that_sets_a_variable_imports_torch_itself(tmp_path):
    done = finished(start(tmp_path, "os.environ['ATEN_CPU_CAPABILITY'] = 'default'; import torch"))
    assert done.returncode == 0, done.stdout
    assert [early for early, _ in first_notes(tmp_path)] == [False]


def test_a_job_that_crashes_says_where_and_leaves_no_child(tmp_path):
    forks = "os.fork() or time.sleep(900) or os._exit(0)"
    child = f"pathlib.Path('pid').write_text(str({forks}))"
    done = finished(start(tmp_path, in_fixture=f"{child}; os.abort()"))
    assert done.returncode == 1 and "the job crashed" in done.stdout, done.stdout
    assert "Aborted" in done.stdout and "in fixture" in done.stdout
    wait_until(lambda: not is_alive(int((tmp_path / "pid").read_text())))


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_ends_a_jobs_children(tmp_path, ending, status):
    starts = "subprocess.Popen(['sleep', '900']).pid"
    waits = f"pathlib.Path('pid').write_text(str({starts})); time.sleep(900)"
    process, pid = start(tmp_path, in_fixture=waits), tmp_path / "pid"
    wait_until(lambda: pid.exists() and pid.read_text())
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert int(pid.read_text()) in family
    os.killpg(process.pid, ending)
    assert finished(process).returncode == status
    wait_until(lambda: not any(map(is_alive, family)))


@pytest.mark.slow
def test_a_long_fixture_says_that_it_runs_and_its_log_where(tmp_path):
    once = "time.sleep(33 * (len(open('notes-3').readlines()) == 1))"
    done = finished(start(tmp_path, in_fixture=once))
    assert "A fixture job is still running after 30 s; see " in done.stdout
    assert "in fixture" in next(tmp_path.glob("results/logs/fixture/*")).read_text()


WITH_POOLS = """
import multiprocessing, subprocess
from concurrent.futures import ProcessPoolExecutor
import numpy as np
from fusebench import Arm, Workload

def read(name):
    return float(open(name).read())

def fixture(size=3):
    print(subprocess.Popen(["sleep", "900"]).pid, file=open("pids", "a"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("{method}")) as pool:
        return dict(x=np.linspace(1, 2, size) * pool.submit(read, "scale.txt").result())

arms = dict(only=Arm("baseline", lambda x: x * x))
WORKLOAD = Workload(fixture=fixture, reference=np.square, arms=arms)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("method", "threads"), [("fork", 1), ("spawn", 1), ("spawn", 2)])
def test_a_fixture_may_use_processes_and_none_outlives_it(tmp_path, method, threads):
    """With two threads, the job has an interpreter of its own."""
    project = Checkout(tmp_path)
    project.write("w.py", WITH_POOLS.format(method=method))
    project.write("scale.txt", "2")
    config = QUICK | {"device": "cpu", "explain": False, "workloads": ["w"], "w": {"file": "w.py"}}
    project.write("mine.yaml", json.dumps(config))
    arguments = "--configfile", "mine.yaml", "--set-threads", f"fixture={threads}"
    done = project.snakemake(*arguments)
    assert done.returncode == 0, done.stdout
    wait_until(lambda: not any(is_alive(int(x)) for x in (tmp_path / "pids").read_text().split()))
    if method == "fork":
        assert project.pending_rules(*arguments) == set()
        project.write("scale.txt", "3")
        assert "fixture" in project.pending_rules(*arguments)
