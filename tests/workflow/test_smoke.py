"""The real workflow on config/smoke.yaml, and what each kind of change runs again."""

import os
import re

import pytest
import yaml
from tests.support.checkout import Checkout

from fusebench.archive.integrity import faults
from fusebench.planning.config import validate_config

AFTER_GATE = {"tables", "archive", "outcome", "report"}
AFTER_ROUNDS = {"gate", *AFTER_GATE}


@pytest.fixture(scope="module")
def smoke(tmp_path_factory, device):
    checkout = Checkout(tmp_path_factory.mktemp("a checkout"))
    settings = (f"device={device}", "allow_busy_gpu=true")
    checkout.arguments = ("--configfile", "config/smoke.yaml", "--config", *settings)
    done = checkout.snakemake(*checkout.arguments)
    assert done.returncode == 0, done.stdout
    return checkout


def test_every_arm_passes_and_the_fastest_stock_arm_is_the_baseline(smoke):
    summary = smoke.table("summary")
    assert list(summary.label.unique()) == ["tiny-b1", "tiny-b3"]
    assert len(summary) == 8 and set(summary.gate) == {"pass"}
    assert set(summary.gate_kind) == {"numeric"} and set(summary.clock) == {"wall"}
    for _, case in summary[summary.role != "control"].groupby("case"):
        stock = case[case.role == "baseline"]
        assert set(case.baseline) == {stock.arm[stock.median_seconds.idxmin()]}
    assert set(summary.baseline[summary.role == "control"]) == {"fused"}
    assert (summary.speedup_low <= summary.speedup).all()
    assert (summary.speedup <= summary.speedup_high).all()


def test_rounds_are_mirrored_and_run_in_fresh_confined_processes(smoke, device):
    samples = smoke.table("samples").sort_values(["round", "position"])
    first, second = (list(zip(r.arm, r.case, strict=True)) for _, r in samples.groupby("round"))
    assert first == second[::-1] and len(first) == 8
    assert samples.measured_at.is_monotonic_increasing and samples.measurement_id.is_unique
    assert samples.groupby(["round", "arm"]).pid.nunique().eq(1).all()
    assert samples.pid.nunique() == 8
    assert all(set(cpus) <= os.sched_getaffinity(0) and len(cpus) <= 4 for cpus in samples.cpus)
    assert all(f'"torch": {len(s.cpus)}' in s.thread_pools for s in samples.itertuples())
    assert samples.seconds.notna().all() and samples.process_seconds.notna().all()
    if device == "cuda":
        assert set(samples.visible_gpus) == {1} and samples.device_seconds.notna().all()
        assert set(samples.gpu_uuid) == {smoke.provenance()["comparisons"][0]["device"]["uuid"]}
        assert (samples.peak_bytes > 4 * 9001).all()


def test_the_archive_stands_alone(smoke, device):
    provenance, page = smoke.provenance(), smoke.text("index.html")
    assert provenance["format_version"] == 4
    (run,) = smoke.runs()
    assert faults(run) == {}
    assert validate_config(yaml.safe_load(smoke.text("config.yaml"))).options.rounds == 2
    assert all(
        url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="([^"]*)"', page)
    )
    assert ("CPU run" in page.partition("<h2>")[0]) == (device == "cpu")
    assert all(kernel["flags"] for kernel in provenance["comparisons"][0]["kernels"])
    assert "spikefuse/currents/operation.py" in provenance["comparisons"][0]["sources"]
    assert str(smoke.folder) not in page + smoke.text("provenance.json")


def test_nothing_runs_again_without_a_change(smoke):
    done = smoke.snakemake(*smoke.arguments)
    assert done.returncode == 0 and "Nothing to be done" in done.stdout
    assert len(smoke.runs()) == 1


def test_only_the_kernels_of_the_device_count(smoke, device):
    cuda, cpu = (f"kernels/spikefuse/currents/{name}" for name in ("types.cuh", "currents.cpp"))
    used, unused = (cuda, cpu) if device == "cuda" else (cpu, cuda)
    with smoke.edited(used, "// edited\n"):
        assert smoke.pending_rules(*smoke.arguments) == {"build", "rounds", *AFTER_ROUNDS}
    with smoke.edited(unused, "// edited\n"):
        assert smoke.pending_rules(*smoke.arguments) == set()


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("workloads/currents/stock.py", {"rounds", *AFTER_ROUNDS}),
        ("gate/fields.py", {"reference", "draws", "criteria", "rounds", *AFTER_ROUNDS}),
        ("workloads/currents/reference.py", {"reference", "criteria", "rounds", *AFTER_ROUNDS}),
        ("analysis/statistics.py", AFTER_GATE),
        ("report/style.css", {"archive", "outcome", "report"}),
    ],
)
def test_a_source_edit_runs_what_it_affects(smoke, name, rules):
    with smoke.edited(f"workflow/fusebench/{name}", "\n"):
        assert smoke.pending_rules(*smoke.arguments) == rules


@pytest.mark.parametrize(
    ("setting", "rules"),
    [
        ("rounds=4", {"rounds", *AFTER_ROUNDS}),
        ("rtol=1e-4", {"criteria", *AFTER_ROUNDS}),
        ("rounds=4 rtol=1e-4", {"criteria", "rounds", *AFTER_ROUNDS}),
    ],
)
def test_a_config_edit_runs_what_it_affects(smoke, setting, rules):
    assert smoke.pending_rules(*smoke.arguments, *setting.split()) == rules
