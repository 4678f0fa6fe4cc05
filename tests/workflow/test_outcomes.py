"""Repeats, requirements, refusals and privacy, through the real commands."""

import html
import shutil
import sys
from pathlib import Path

import pytest
from tests.support.checkout import Checkout
from tests.support.project import Project, toy

HOSTILE = "<script>alert(1)</script> | $\\bad{ `x` $(touch made) *é*"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.slow
def test_samples_are_measured_once_unless_asked_again(project):
    out = "my {output} folder"
    config = toy(["stock", "right"], {"size": 33})

    def run(config, *flags):
        done = project.fusebench(config, "--out", out, *flags)
        assert done.returncode == 0, done.stdout
        return done.stdout, project.table("samples", out)

    _, first = run(config)
    (first_run,) = project.runs(out)
    stored = {path.name: path.read_bytes() for path in first_run.iterdir()}
    assert not first.reused.any()
    assert "Nothing changed" in run(config)[0] and len(project.runs(out)) == 1

    config = toy(["stock", "right"], {"size": 33, "label": HOSTILE, "note": HOSTILE}, rtol=1e-6)
    _, renamed = run(config)
    assert renamed.reused.all() and set(renamed.measurement_id) == set(first.measurement_id)
    for page in (project.text(name, out) for name in ("index.html", "../index.html")):
        assert "<script>" not in page and "<i>" not in page and HOSTILE in html.unescape(page)
        assert "reused" in page and not list(project.folder.rglob("made"))

    (project.folder / out / ".snakemake/fusebench-remeasuring").write_text("another/run's")
    _, again = run(config, "--remeasure")
    assert not again.reused.any() and set(again.measurement_id).isdisjoint(first.measurement_id)
    shutil.rmtree(project.runs(out)[-1])
    said, archived_anew = run(config)
    assert set(archived_anew.measurement_id) == set(again.measurement_id)
    assert archived_anew.reused.all() and "samples are reused" in said
    assert len(project.runs(out)) == 3
    assert {path.name: path.read_bytes() for path in first_run.iterdir()} == stored

    shutil.rmtree(project.folder / out / ".snakemake")
    assert set(run(config | {"calls": 7})[1].calls) == {7}


@pytest.mark.slow
def test_a_module_that_an_arm_imports_counts_as_its_code(project):
    project.variables["PYTHONPATH"] += ":."
    config = toy(["stock", {"name": "imports", "options": {"module": "helper"}}], {"size": 5})
    project.write("helper.py", "def square(x):\n    return x * x\n")
    assert project.fusebench(config).returncode == 0

    project.write("helper.py", "def square(x):\n    open(__file__, 'a').write('#')\n    return x\n")
    done = project.fusebench(config)
    assert done.returncode == 2 and "helper.py changed during the run" in done.stdout
    assert len(project.runs()) == 1


@pytest.mark.slow
def test_the_classic_preset_with_a_requirement_that_is_missed(project):
    environment = project.folder / "my env"
    environment.symlink_to(sys.prefix)
    project.python = environment / Path(sys.executable).relative_to(sys.prefix)
    config = toy(["stock", "right"], {"size": 33, "calls": 9}, control=True, threads=1)
    done = project.fusebench(config, "--preset", "classic", "--require-speedup", "1e9")
    assert done.returncode == 1 and "MISSED toy/size=33: right must reach 1e+09x" in done.stdout

    samples = project.table("samples")
    assert list(samples.arm[:3]) == ["stock", "right", "right (control)"]
    assert samples.pid.nunique() == len(samples) == 18 and all(len(x) == 1 for x in samples.cpus)
    assert set(samples.warmups) == {2} and set(samples.calls) == {1}
    assert samples.code_digest.nunique() == 1 and set(project.table("summary").gate) == {"pass"}
    assert "Error in rule" not in done.stdout
    assert "A required speedup was missed" in project.text("summary.md")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            {"size": 13},
            "toy (size=13): the fixture raised RuntimeError: an unlucky fixture (toy.py",
        ),
        ({"size": 5, "atol": 16}, "`output`: rtol 8e-06 and atol 16 would accept zeros"),
        ({"size": 5}, "`tolerances`: unknown field `y`; the nearest valid one is `output`"),
    ],
)
def test_a_case_that_cannot_be_gated_is_refused_before_any_timing(project, case, message):
    config = toy(["stock"], case)
    config["toy"]["tolerances"] = {"y": {"rtol": 0}}
    done = project.fusebench(config)
    (line,) = (line for line in done.stdout.splitlines() if "jobs are done" not in line)
    assert done.returncode == 2 and message in line and not project.runs()


@pytest.mark.parametrize(
    "name", ["tables/summary.parquet", "logs/tables.log", "passed", "rounds/toy/cpu/notes.txt"]
)
def test_a_first_run_replaces_no_file_of_the_users(project, name):
    project.write(f"results/{name}", "mine")
    for _ in range(1 + (name == "passed")):  # a refusal must not pass for an earlier run
        done = project.fusebench(toy(["right"]))
        assert done.returncode == 2
        assert f"a run would replace results/{name.removesuffix('/notes.txt')}," in done.stdout
    assert (project.folder / "results" / name).read_text() == "mine"


def test_only_a_stage_that_breaks_shows_snakemakes_log(project):
    """What a workload prints, even in Snakemake's or our own words, decides nothing."""
    said = "fusebench: no such thing\\nError in rule outcome:"
    code = f"""
        import os
        from fusebench import Arm, Workload

        def fixture():
            print("{said}", flush=True)
            os._exit(3)

        WORKLOAD = Workload(fixture=fixture, reference=abs, arms={{"a": Arm("fused", abs)}})
    """
    project.write("dies.py", code)
    done = project.fusebench({"device": "cpu", "dies": {"file": "dies.py"}})
    assert done.returncode == 1 and "Error in rule fixture" in done.stdout, done.stdout
    assert "Nothing changed" not in done.stdout and not project.runs()


def test_bad_config_stops_snakemake_with_one_message(tmp_path):
    done = Checkout(tmp_path).snakemake("--config", "warmup=2")
    assert done.returncode == 2 and "Traceback" not in done.stdout
    assert "unknown key `warmup`; the nearest valid one is `warmups`" in done.stdout
    assert not (tmp_path / "results").exists()


def test_cuda_without_a_gpu_is_an_error(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = project.fusebench({"device": "cuda"})
    assert done.returncode == 2 and done.stdout.startswith("fusebench: device: cuda needs a GPU")
