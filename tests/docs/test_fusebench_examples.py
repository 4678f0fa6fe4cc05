"""Every example of the fusebench manual and of the config's page that needs no cluster."""

import functools
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from tests.docs.pages import (
    PAGES,
    RUNNABLE,
    assert_shows,
    commands,
    examples,
    run_in_bash,
    sections,
)
from tests.support.checkout import Checkout
from tests.support.project import QUICK, Project, finished

import fusebench
from fusebench.cli import main

WALK_THROUGH, WORKLOADS = "docs/fusebench/README.md", "docs/fusebench/workloads.md"
CONFIG = "config/README.md"
ON_THE_CPU = QUICK | {"device": "cpu"}
# By page: what must hold of the names that its Python example leaves.
PYTHON = {
    "docs/fusebench/floors.md": lambda needs, **_: (
        needs(np.zeros(4, np.float32), steps=3).bytes_moved == 32
    ),
    "docs/fusebench/gate.md": lambda gate, top_k, **_: (
        gate.statistics(np.arange(2)) == {"rate": 0.5}
        and top_k.checks["indices"](np.array([5, 1, 5]), {"indices": [2]}, {"values": [5]}).all()
    ),
}


def apply(diff, file):
    old, new = ("".join(x[1:] for x in diff.splitlines(True) if x[0] == sign) for sign in "-+")
    assert file.read_text().count(old) == 1, old
    file.write_text(file.read_text().replace(old, new))


def outcomes(project):
    """Of the fused arm. A verdict depends on the clock, so the tests leave it alone."""
    fused = project.table("summary").query("arm == 'fused'")
    return set(zip(fused.gate, fused.failed_check.fillna(""), strict=True))


def test_the_walk_through_goes_as_it_is_told(tmp_path):
    project, config = Project(tmp_path), tmp_path / "fusebench.yaml"
    for role in ("AUTHOR", "COMMITTER"):
        project.variables |= {f"GIT_{role}_NAME": "A", f"GIT_{role}_EMAIL": "a@example.org"}
    start, commit, run_edited, run_corrected, keep = examples(WALK_THROUGH, "sh")
    edit, correction, second_baseline = examples(WALK_THROUGH, "diff")
    _, failure, last_table, verified = examples(WALK_THROUGH, "text")

    def run(script, status=0):
        done = run_in_bash(project, script)
        assert done.returncode == status, done.stdout
        return done.stdout

    # To save time, there is one case, and the unedited example's run is left to test_wheel.py.
    assert commands(start) == [["fusebench", "init"], ["fusebench", "run"]]
    run("fusebench init")
    text = config.read_text().replace("[1000, 100000]", "1000")
    config.write_text(text + yaml.safe_dump(ON_THE_CPU))

    run(commit)
    apply(edit, tmp_path / "leaky.cpp")
    # The figures depend on the compiler, and on the seed of the gate's second inputs.
    assert_shows(run(run_edited, status=1), failure.partition("997")[0])
    assert outcomes(project) == {("fail", "values")}

    apply(correction, tmp_path / "leaky.cpp")
    apply(second_baseline, config)
    assert_shows(run(run_corrected), last_table.splitlines()[0])
    assert outcomes(project) == {("pass", "")}

    assert_shows(run(keep), verified)
    kept = pd.read_parquet(tmp_path / "first-step/summary.parquet")
    assert set(kept.arm) == {"stock", "fused", "committed"} and len(project.runs()) == 2


@pytest.mark.parametrize("page", PYTHON)
def test_the_python_example_runs(page):
    names = {}
    exec("\n".join(examples(page, "python")), names)
    assert PYTHON[page](**names)


def test_the_examples_of_check_and_bench_run(capsys, monkeypatch):
    script, test = examples("docs/fusebench/python.md", "python")
    names, calls = {"__name__": "__main__"}, []
    quick = functools.partial(fusebench.bench, rounds=2)  # equal arms would take the time limit
    monkeypatch.setattr(fusebench, "bench", quick)
    exec(script, names)
    assert names["result"].gate == "pass" and names["result"].speedup_low > 0
    exec(*examples("README.md", "python"), {})
    assert " candidate pass " in capsys.readouterr().out

    exec(test.replace('device="cuda"', 'device="meta"'), names)
    names["test_silu"](SimpleNamespace(bench=lambda *given, **options: calls.append(given)))
    ((candidate, baseline, (x,)),) = calls
    assert candidate(x).shape == baseline(x).shape


@pytest.fixture
def softplus(tmp_path):
    project = Project(tmp_path)
    project.write("softplus.py", *examples(WORKLOADS, "python"))
    return project


def test_the_workload_example_runs(softplus):
    config = yaml.safe_load(examples(WORKLOADS, "yaml")[0].replace("[1e4, 1e7]", "1e4"))
    done = softplus.fusebench(config | ON_THE_CPU)
    assert done.returncode == 0 and "blocked block=65536" in done.stdout, done.stdout


@pytest.mark.slow
def test_the_example_of_commit_against_commit_runs(softplus):
    softplus.git("init", "--quiet", "--initial-branch", "main")
    softplus.git("add", "softplus.py")
    softplus.git("commit", "--quiet", "--message", "Add softplus")
    text = examples(WORKLOADS, "yaml")[1].replace("~/nightly/bin/python", sys.executable)
    done = softplus.fusebench(yaml.safe_load(text) | ON_THE_CPU | {"rounds": 2})  # for an interval
    assert done.returncode in (0, 1, 3), done.stdout

    summary = softplus.table("summary").set_index("arm")
    assert summary.gate.to_dict() == dict.fromkeys(["before", "after", "nightly"], "pass")
    requirements = set(summary.requirement[["after", "nightly"]])  # which depend on the clock
    status = 1 if "missed" in requirements else 3 if "undecided" in requirements else 0
    assert requirements <= {"met", "missed", "undecided"} and done.returncode == status


def config_commands(program):
    (script,) = examples(CONFIG, "sh")
    return [arguments for name, *arguments in commands(script) if name == program]


def write_config_example(folder):
    (folder / "mine.yaml").write_text(examples(CONFIG, "yaml")[0] + "device: cpu\n")


# The config's example is a sweep at V1's size, so its commands only plan their runs here.
@pytest.mark.parametrize("arguments", config_commands("fusebench"), ids=" ".join)
def test_fusebench_plans_the_config_example(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    write_config_example(tmp_path)
    assert main([*arguments, "--check"]) == 0
    assert capsys.readouterr().out == "currents on cpu: 7 cases\n"


@pytest.mark.parametrize("arguments", config_commands("snakemake"), ids=" ".join)
def test_snakemake_plans_the_config_example(tmp_path, arguments):
    checkout = Checkout(tmp_path)
    write_config_example(checkout.folder)
    done = finished(checkout.module("snakemake", "--dry-run", *arguments))
    assert done.returncode == 0 and "rule rounds:" in done.stdout, done.stdout


def test_no_example_is_left_out():
    found = Counter(
        (Path(page).stem if page != CONFIG else "config", language)
        for page in PAGES
        if page.startswith(("docs/fusebench/", "config/"))
        for blocks in sections(page).values()
        for language, _ in blocks
        if language in RUNNABLE
    )
    assert found == {
        ("README", "sh"): 5,
        ("README", "diff"): 3,
        ("workloads", "python"): 1,
        ("workloads", "yaml"): 2,
        ("floors", "python"): 1,
        ("gate", "python"): 2,
        ("python", "python"): 2,
        ("kernelbench", "sh"): 2,  # run in tests/fusebench/direct and test_suite.py
        ("brian", "python"): 1,  # run in test_brian_scripts.py, as is its config
        ("brian", "yaml"): 1,
        ("config", "sh"): 1,
        ("config", "yaml"): 1,
        ("running", "sh"): 2,  # run in test_early_stops.py, and by `make test-slurm`
    }
