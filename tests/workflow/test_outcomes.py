"""Failures, repeats and bad input, through the real commands."""

import html
import shutil
import sys
from pathlib import Path

import pytest
from tests.support.checkout import Checkout

HOSTILE = "<script>alert(1)</script> | $\\bad{ `x` $(touch made) *é*"


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def toy(arms, case=(), **options):
    section = {"arms": arms, "cases": [{"size": [33, 64], **dict(case)}]}
    return {"workloads": ["toy"], "device": "cpu", "rounds": 2, "toy": section, **options}


def test_faulty_arms_cost_only_their_own_rows_and_fail_the_run(checkout):
    arms = ["stock", "right", "drops_tail", "dies_on_33", "hangs_on_33", "exhausts"]
    config = toy(arms, rounds=1, timeout_seconds=5)
    done = checkout.fusebench(config)
    assert done.returncode == 1
    assert (
        "drops_tail differs from the reference in `y`: 1 of 33 values, first at [32]" in done.stdout
    )

    statuses = checkout.table("samples").set_index(["arm", "label"]).status
    assert statuses[statuses != "ok"].to_dict() == {
        ("dies_on_33", "size=33"): "crashed",
        ("hangs_on_33", "size=33"): "timeout",
        ("exhausts", "size=33"): "out_of_memory",
        ("exhausts", "size=64"): "out_of_memory",
    }
    summary = checkout.table("summary").query("label == 'size=33'").set_index("arm")
    assert list(summary.gate[arms]) == ["pass", "pass", "fail", "skipped", "skipped", "skipped"]
    assert set(summary.speedup.dropna().index) == {"stock", "right"}
    assert "This run failed" in checkout.text("index.html")

    again = checkout.fusebench(config)
    assert again.returncode == 1 and "Nothing changed" in again.stdout
    assert len(checkout.runs()) == 1


def test_samples_are_measured_once_unless_asked_again(checkout):
    out = "my {output} folder"
    config = toy(["stock", "right"])

    def run(config, *flags):
        done = checkout.fusebench(config, "--out", out, *flags)
        assert done.returncode == 0, done.stdout
        return done.stdout, checkout.table("samples", out)

    _, first = run(config)
    (first_run,) = checkout.runs(out)
    stored = {path.name: path.read_bytes() for path in first_run.iterdir()}
    assert not first.reused.any()
    assert "Nothing changed" in run(config)[0] and len(checkout.runs(out)) == 1

    config = toy(["stock", "right"], {"label": HOSTILE, "note": HOSTILE})
    _, renamed = run(config)
    assert renamed.reused.all() and set(renamed.measurement_id) == set(first.measurement_id)
    page = checkout.text("index.html", out)
    assert "<script>" not in page and "<i>" not in page and HOSTILE in html.unescape(page)
    assert "reused" in page and not list(checkout.folder.rglob("made"))

    _, again = run(config, "--remeasure")
    assert not again.reused.any() and set(again.measurement_id).isdisjoint(first.measurement_id)
    shutil.rmtree(checkout.runs(out)[-1])
    assert set(run(config)[1].measurement_id) == set(again.measurement_id)
    assert len(checkout.runs(out)) == 3
    assert {path.name: path.read_bytes() for path in first_run.iterdir()} == stored


def test_a_process_for_each_sample_and_warmups_for_each_arm(checkout):
    config = toy([{"name": "stock", "warmups": 0}, "right"], process_per_sample=True, rounds=1)
    assert checkout.fusebench(config | {"threads": 1}).returncode == 0
    samples = checkout.table("samples")
    assert samples.pid.nunique() == 4 and all(len(cpus) == 1 for cpus in samples.cpus)
    assert samples.groupby("arm").warmups.max().to_dict() == {"stock": 0, "right": 3}
    assert set(checkout.table("summary").verdict) == {"inconclusive"}


def test_an_environment_whose_path_has_a_space(checkout):
    environment = checkout.folder / "my env"
    environment.symlink_to(sys.prefix)
    checkout.python = environment / Path(sys.executable).relative_to(sys.prefix)
    done = checkout.fusebench(toy(["stock", "right"], {"size": 5}, rounds=1))
    assert done.returncode == 0, done.stdout


def test_a_stage_that_breaks_shows_its_log(checkout):
    done = checkout.fusebench(toy(["stock"], {"size": 13}))
    assert done.returncode == 1 and "RuntimeError: an unlucky fixture" in done.stdout


def test_code_edited_during_the_rounds_is_not_reported(checkout):
    done = checkout.fusebench(toy(["edits", "stock"]))
    assert done.returncode == 1 and "toy.py changed during the run" in done.stdout
    assert not checkout.runs()


def test_bad_config_stops_snakemake_with_one_message(checkout):
    done = checkout.snakemake("--config", "warmup=2")
    assert done.returncode == 2 and "Traceback" not in done.stdout
    assert "unknown key `warmup`; the nearest valid one is `warmups`" in done.stdout
    assert not (checkout.folder / "results").exists()


def test_cuda_without_a_gpu_is_an_error(checkout, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = checkout.fusebench({"device": "cuda"})
    assert done.returncode == 2 and done.stdout.startswith("fusebench: device: cuda needs a GPU")


@pytest.mark.gpu
def test_the_memory_limit_holds(checkout):
    cases = [{"neurons": 10_000, "edges": 5_000_000}]
    config = {
        "rounds": 1,
        "memory_limit_gib": 0.03,
        "currents": {"arms": ["fused"], "cases": cases},
    }
    assert checkout.fusebench(config).returncode == 1
    (sample,) = checkout.table("samples").itertuples()
    assert sample.status == "out_of_memory"
    assert sample.memory_limit_bytes == pytest.approx(0.03 * 2**30, rel=1e-3)
