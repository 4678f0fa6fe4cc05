"""`fusebench bench` and `fusebench check` on folders, through the real workflow."""

import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pandas as pd
import psutil
import pytest
from tests.support.kernelbench import problem, solution, write_files
from tests.support.project import ROOT, Project, finished

from fusebench.archive.integrity import faults
from fusebench.cli import main
from fusebench.pipeline import suite_command
from fusebench.planning.specs import Device

pytestmark = pytest.mark.slow
ODD = 'it\'s {a} "b" $c'


def run(project, *arguments):
    command = [project.python, "-P", "-m", "fusebench", *arguments]
    environment = os.environ | project.variables
    return subprocess.run(
        command, cwd=project.folder, env=environment, capture_output=True, text=True, timeout=900
    )


def test_each_fault_costs_only_its_row_and_only_changes_run_again(tmp_path):
    project, out = Project(tmp_path), tmp_path / f"out {ODD}"
    # Without a compiler or its cache, torch.compile fails.
    project.variables |= {"CXX": "false", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    files = {
        "p/level1/1_relu.py": problem(),
        "s/level_1_problem_1_sample_0_kernel.py": solution(),
        "s/level_1_problem_1_sample_1_kernel.py": "class ModelNew(:",
        "s/level_1_problem_1_sample_2_kernel.py": solution(first="import os; os.abort()"),
        f"p/{ODD}.py": problem(first="import os; os._exit(0)") + solution(),
        "p/unsolved.py": problem(),
    }
    write_files(tmp_path, files)
    command = "bench", "p", "s", "--json", "--rounds", "2", "--out", out, "--junit", "junit.xml"
    done = run(project, *command)
    assert done.returncode == 1 and "[2/2]" in done.stderr, done.stderr
    assert "rule " not in done.stderr and "rule " in (out / "results/snakemake.log").read_text()
    refused, right, broken, crashed, unsolved = json.loads(done.stdout)
    assert right["gate"] == "pass" and right["speedup_eager"] == pytest.approx(right["speedup"])
    assert right["speedup_compiled"] is None and "compiled failed" in right["warning"]
    assert "SyntaxError" in broken["problem"] and "Aborted" in crashed["problem"]
    assert (refused["case"], refused["verdict"]) == (ODD, "refused")
    assert unsolved["verdict"] == "no solution" and faults(out / right["archive"]) == {}
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "4"

    again = run(project, *command)
    assert again.returncode == 1 and "Nothing changed" in again.stderr
    write_files(tmp_path, {f"p/{ODD}.py": problem(first="import absent") + solution()})
    rows = json.loads(run(project, *command).stdout)
    assert "ModuleNotFoundError" in rows[0]["problem"] and not rows[0]["reused"]
    assert rows[1] == right | {"reused": True} and len(list(out.glob("reports/2*"))) == 2
    assert not any(tmp_path.name in x.read_text() for x in out.glob("reports/2*/**/*.md"))


def test_a_problem_or_a_solution_that_hangs_is_given_up(tmp_path):
    sleeps = "__import__('time').sleep(1e6)"
    files = {"p/a.py": problem(sleeps), "p/a_new.py": solution(), "p/b.py": problem()}
    write_files(tmp_path, files | {"p/b_1.py": solution(sleeps), "p/b_2.py": solution()})
    done = run(Project(tmp_path), "check", "p", "--json", "--timeout-seconds", "15")
    a, hung, right = json.loads(done.stdout)
    assert a["verdict"] == "refused" and "did not return within 15 s" in a["problem"]
    assert (hung["failed_check"], right["gate"], done.returncode) == ("timeout", "pass", 1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(tmp_path, ending):
    second_waits = (
        "import os, time\n"
        "if os.path.exists('hold') and os.path.exists('first'):\n"
        "    open('waiting', 'w').close(), time.sleep(1e6)\n"
        "open('first', 'w').close()\n"
        "raise KeyError"
    )
    write_files(tmp_path, {f"p/{x}.py": problem(first=second_waits) + solution() for x in "ab"})
    project = Project(tmp_path)
    project.write("hold", "")
    process = project.module("fusebench", "check", "p", "--device", "cpu")
    while not (tmp_path / "waiting").exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.1)
    started = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(ending)
    said = finished(process).stdout
    assert ending == signal.SIGKILL or "the same command resumes" in said
    _, alive = psutil.wait_procs(started, timeout=10)
    assert all(x.status() == psutil.STATUS_ZOMBIE for x in alive)

    (tmp_path / "hold").unlink()
    done = run(project, "check", "p", "--device", "cpu", "--json")
    rows = json.loads(done.stdout)
    assert done.returncode == 2 and all("KeyError" in x["problem"] for x in rows)
    assert sorted(x["reused"] for x in rows) == [False, True]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="each GPU needs a CPU")
def test_two_simulated_gpus_each_run_one_job_at_a_time(tmp_path, monkeypatch):
    gpus = [Device(f"gpu{x}", "cuda", "H100", f"GPU-{x}", 90, "580") for x in range(2)]
    monkeypatch.setattr(suite_command, "select_devices", lambda *_: (gpus, ""))
    monkeypatch.setattr(suite_command, "_require_free", lambda device: None)
    monkeypatch.chdir(tmp_path)
    meets = (
        "import glob, os, time\n"
        "gpu = os.environ['CUDA_VISIBLE_DEVICES']\n"
        "os.mkdir(f'busy {gpu}')\n"
        "open(f'seen {gpu} {sorted(os.sched_getaffinity(0))}', 'w').close()\n"
        "while len(glob.glob('seen *')) < 2: time.sleep(0.1)\n"
        "os.rmdir(f'busy {gpu}')\n"
        "raise KeyError"
    )
    write_files(tmp_path, {f"p/{x}.py": problem(first=meets) + solution() for x in "abc"})
    assert main(["check", "p", "--gpus", "0,1"]) == 2
    assert pd.read_parquet("fusebench-out/solutions.parquet").problem.str.contains("KeyError").all()
    first, second = (json.loads(x.name.split(" ", 2)[2]) for x in sorted(tmp_path.glob("seen *")))
    assert not {*first} & {*second}


def test_a_wheel_runs_a_folder(tmp_path):
    site = tmp_path / "my env/site-packages"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", site, ROOT], check=True)
    project = Project(tmp_path / "mine")
    project.variables["PYTHONPATH"] = str(site)
    write_files(project.folder, {"p/relu.py": problem(), "p/relu_new.py": solution()})
    done = run(project, "check", "p")
    assert done.returncode == 0 and "1 (100%)" in done.stdout, done.stderr
    (provenance,) = project.folder.glob("fusebench-out/problems/*/provenance.json")
    assert json.loads(provenance.read_text())["commit"] is None, "the checkout ran, not the wheel"


@pytest.mark.gpu
@pytest.mark.free_gpu
def test_a_folder_runs_on_a_gpu_against_both_baselines(tmp_path):
    write_files(tmp_path, {"p/relu.py": problem(), "p/relu_new.py": solution()})
    done = run(Project(tmp_path), "bench", "p", "--gpus", "0", "--rounds", "2", "--json")
    (row,) = json.loads(done.stdout)
    assert row["device"] != "cpu" and row["speedup_eager"] and row["speedup_compiled"], done.stderr
