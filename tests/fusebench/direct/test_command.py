"""`fusebench bench` and `fusebench check` on files, and the pytest plugin."""

import json
import os
import subprocess
from xml.etree import ElementTree

import pytest
from tests.support.project import ROOT, Project

from fusebench.archive.integrity import faults, read_whole_run
from fusebench.cli import main

PROBLEM = """
import torch
print("noise")

class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear = torch.nn.Linear(features, features)

    def forward(self, x, scale):
        return self.linear(x).relu() * scale

def get_inputs():
    return [torch.randn(16, 32), 0.5]

def get_init_inputs():
    return [32]
"""
SOLUTION = """
import torch
{}

class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.layer = torch.nn.Linear(features, features)

    def forward(self, x, scale):
        y = torch.addmm(self.layer.bias, x, self.layer.weight.T)
        return {} * scale
"""
SOLUTIONS = {
    "a/right.py": (SOLUTION.format("", "y.clamp(min=0)"), ""),
    "b/right.py": (SOLUTION.format("", "y.abs()"), "values"),
    "patches.py": (SOLUTION.format("torch.mm = lambda a, b: a", "y.relu()"), "patches"),
    "exits.py": ("import os; os._exit(0)", "crashed"),
    "gives_up.py": ("raise SystemExit('no CUDA at https://al:pw999x@host.invalid/')", "crashed"),
    "unfinished.py": ("class ModelNew(:", "crashed"),
    "empty.py": ("", "crashed"),
}


def run(project, *arguments):
    command = [project.python, "-P", "-m", *arguments]
    environment = os.environ | project.variables
    return subprocess.run(
        command, cwd=project.folder, env=environment, capture_output=True, text=True, timeout=500
    )


def test_each_solution_costs_only_its_own_row(tmp_path):
    project = Project(tmp_path)
    project.write("problem.py", PROBLEM)
    for name, (text, _) in SOLUTIONS.items():
        project.write(name, text)
    flags = "--json", "--rounds", "2", "--out", "run", "--junit", "junit.xml"
    done = run(project, "fusebench", "bench", "problem.py", *SOLUTIONS, *flags)
    rows = {row["arm"]: row for row in json.loads(done.stdout)}
    assert done.returncode == 1 and faults(tmp_path / "run") == {}, done.stderr
    assert {x: row["failed_check"] for x, row in rows.items()} == {
        name: check for name, (_, check) in SOLUTIONS.items()
    }
    right = rows.pop("a/right.py")
    assert right["gate"] == "pass" and right["speedup_low"] <= right["speedup"]
    assert {(x["gate"], x["verdict"], x["speedup"]) for x in rows.values()} == {
        ("fail", "failed", None)
    }
    assert "defines no ModelNew" in rows["empty.py"]["problem"]
    assert "SyntaxError" in rows["unfinished.py"]["problem"]
    assert "SystemExit: no CUDA" in rows["gives_up.py"]["problem"]
    assert "pw999x" not in done.stdout + (tmp_path / "junit.xml").read_text()
    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("8", "6")


@pytest.mark.slow
def test_a_solution_gets_its_own_module_where_the_problem_has_a_namesake(tmp_path):
    project = Project(tmp_path)
    by_path = "import sys; sys.path.insert(0, __file__[:-3]); import utils"
    files = {
        "p/problem.py": "import utils" + PROBLEM.replace(".relu()", ".clamp(min=utils.LEAST)"),
        "p/utils.py": "LEAST = 0",
        "right/one.py": SOLUTION.format("import utils", "y.clamp(min=utils.FLOOR)"),
        "right/utils.py": "FLOOR = 0",
        "wrong/one.py": SOLUTION.format("import utils", "y.clamp(min=utils.LEAST)"),
        "wrong/utils.py": "LEAST = 0.5",
        "deep/down/two.py": SOLUTION.format(by_path, "y.clamp(min=utils.LEAST)"),
        "deep/down/two/utils.py": "LEAST = 0.5",
    }
    for name, text in files.items():
        project.write(name, text)
    done = run(project, "fusebench", "check", *list(files)[::2], "--json", "--out", "run")
    rows = {row["arm"]: row for row in json.loads(done.stdout)}
    checks = {name: row["failed_check"] for name, row in rows.items()}
    assert checks == {"right/one.py": "", "wrong/one.py": "values", "two.py": "crashed"}
    assert "each have a module `utils`" in rows["two.py"]["problem"]
    summary = read_whole_run(tmp_path / "run").summary.set_index("arm")
    assert summary.speedup.isna().all() and summary.verdict["right/one.py"] == "not timed"


def test_a_problem_may_hold_its_own_solution_and_turn_a_switch_for_both(tmp_path):
    project = Project(tmp_path)
    switch = "torch.backends.cudnn.allow_tf32 = False"
    project.write("both.py", PROBLEM + SOLUTION.format(switch, "y.clamp(min=0)"))
    done = run(project, "fusebench", "check", "both.py")
    assert done.returncode == 0 and done.stdout.startswith("ModelNew on both passes"), done.stderr


def test_a_workload_file_needs_no_config(tmp_path):
    done = run(Project(tmp_path), "fusebench", "check", ROOT / "tests/gallery/ranks.py", "--json")
    assert {row["arm"]: row["failed_check"] for row in json.loads(done.stdout)} == {
        "last_of_ties": "",
        "repeats_an_index": "values",
        "remembers": "fresh_inputs",
    }
    assert done.returncode == 1 and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py does not exist"),
        (["notes.txt"], "notes.txt is not a Python file"),
        (["problem.py", "--out", "."], "is not an empty folder"),
        (["problem.py", "--out", "notes.txt/run"], "notes.txt is a file"),
        (["problem.py", "--json", "absent.py"], "absent.py does not exist"),
        (["problem.py", "--junit", "notes.txt"], "is no JUnit report"),
    ],
)
def test_bad_arguments_are_refused_before_any_code_runs(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "problem.py").write_text("raise SystemExit")
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["bench", *arguments]) == 2 and message in capsys.readouterr().err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_pytest_plugin_fails_skips_and_sums_up(tmp_path):
    project = Project(tmp_path)
    project.variables |= {"CUDA_VISIBLE_DEVICES": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    project.write(
        "test_mine.py",
        """
        import torch

        WEIGHT = torch.randn(8)

        def scaled(x):
            return x * WEIGHT

        def test_right(fusebench):
            fusebench.bench(scaled, lambda x: WEIGHT.mul(x), (torch.randn(8),), rounds=2)

        def test_wrong(fusebench):
            fusebench.check(scaled, torch.relu, (torch.randn(64, 8),))

        def test_on_a_gpu(fusebench_gpu):
            raise NotImplementedError
        """,
    )
    said = run(project, "pytest", "-p", "fusebench.pytest_plugin", "-rs").stdout
    assert "1 failed, 1 passed, 1 skipped" in said and "needs a GPU here, but" in said, said
    assert "test_right: candidate on 8 passes; " in said and "against baseline" in said
    assert "test_wrong: candidate on 64x8 fails (values)" in said
