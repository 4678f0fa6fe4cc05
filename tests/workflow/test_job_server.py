"""A job that is forked from a server must behave as one in a new interpreter would."""

import json
import os
import signal

import psutil
import pytest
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


def test_a_job_that_dies_fails_the_run_even_if_its_child_lives_on(tmp_path):
    forks = "os.fork() or os.closerange(0, 3) or time.sleep(900) or os._exit(0)"
    child = f"pathlib.Path('pid').write_text(str({forks}))"
    try:
        done = finished(start(tmp_path, in_fixture=f"{child}; os.abort()"))
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    assert done.returncode == 1 and "the job died" in done.stdout, done.stdout
    assert "in fixture" in done.stdout


@pytest.mark.slow
def test_ctrl_c_ends_a_jobs_children(tmp_path):
    starts = "subprocess.Popen(['sleep', '900']).pid"
    waits = f"pathlib.Path('pid').write_text(str({starts})); time.sleep(900)"
    process, pid = start(tmp_path, in_fixture=waits), tmp_path / "pid"
    wait_until(lambda: pid.exists() and pid.read_text())
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert int(pid.read_text()) in family
    os.killpg(process.pid, signal.SIGINT)
    assert finished(process).returncode == 130
    wait_until(lambda: not any(map(is_alive, family)))
