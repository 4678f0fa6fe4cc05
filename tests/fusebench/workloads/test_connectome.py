import numpy as np
import pytest
import torch
from tests.support import emulator
from tests.support.networks import A, B, C, written
from tests.support.project import ROOT, default_config

from fusebench import InputError
from fusebench.pipeline.tracking import JobParams
from fusebench.planning.config_file import read_config
from fusebench.planning.devices import CPU
from fusebench.planning.plan import make_plan
from fusebench.workloads.connectome import captured
from fusebench.workloads.connectome.fixture import make_fixture
from fusebench.workloads.connectome.fused import prepare_fused
from fusebench.workloads.connectome.parameters import Parameters
from fusebench.workloads.connectome.reference import compute_reference
from fusebench.workloads.connectome.stock import Windowed
from fusebench.workloads.connectome.synthetic import sensory_neurons, synthetic_brain
from spikefuse.connectome import Experiment, simulate


def test_the_synthetic_brain_has_the_published_statistics_and_activity():
    brain = synthetic_brain(138_639, np.random.default_rng(0).spawn(2)[0])
    assert (np.diff(brain.targets.astype(np.int64) << 32 | brain.sources) > 0).all()
    assert (brain.sources != brain.targets).all()
    sizes = np.bincount(np.abs(brain.weights).astype(int))
    histogram = [7_496_016, 2_679_736, 1_379_004, 836_714, 1_633_691, 699_958, 366_864]
    assert np.add.reduceat(sizes, [1, 2, 3, 4, 5, 10, 20]).tolist() == histogram
    assert np.abs(brain.weights).sum() == pytest.approx(54_492_922, rel=0.001)
    assert (brain.weights < 0).mean() == pytest.approx(0.4, abs=0.005)
    sent, received = np.bincount(brain.sources), np.bincount(brain.targets)
    assert [np.median(sent), sent.max()] == pytest.approx([79, 9_783], rel=0.01)
    assert received.max() == pytest.approx(10_356, rel=0.1)
    spikes = simulate(brain, Experiment(activate=sensory_neurons(brain), rate_hz=200), trials=4)
    assert len(spikes) / 4 == pytest.approx(17_000, rel=0.05)


def test_a_case_reads_its_network_with_all_three_files(tmp_path):
    files = {
        "network": written(
            tmp_path, "e.csv", f"a;b;n;roi\n{A};{B};5;AL\n{B};{A};7;AL\n{B};{B};1;LH"
        ),
        "network_neurons": written(tmp_path, "ids.csv", f"root_id\n{C}\n{B}\n{A}\n"),
        "network_signs": written(tmp_path, "nt.csv", f"root_id,nt_type\n{B},GABA\n"),
    }
    options = {"source": "a", "target": "b", "weight": 3, "where": {"roi": "AL"}}
    given = {key: path.name for key, path in files.items()} | {"network_options": options}
    inputs = make_fixture(Parameters(**given, activate=A, duration_s=0.01), files)
    edges = np.stack([inputs[name] for name in ("sources", "targets", "counts")], axis=1)
    assert (edges.tolist(), inputs["driven"].tolist()) == ([[2, 1, 5], [1, 2, -7]], [2])
    with pytest.raises(InputError, match="not in the network: 1, 2"):
        make_fixture(Parameters(**given, activate="1, 2"), files)

    config = default_config(device="cpu", currents={"cases": [given]})
    plan = make_plan(config, [tmp_path])
    (case,) = plan.workloads["currents"].cases
    assert len(JobParams(plan, on_cluster=False).fixture("currents", case)["files"]) == 3


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("arm", ["graph", "fused"])
def test_gpu_arms_equal_the_reference_without_a_gpu(monkeypatch, arm, precision):
    case = Parameters(neurons=1001, scattered=40, trials=2, duration_s=0.05, precision=precision)
    inputs = make_fixture(case, {})
    expected = compute_reference(inputs, case, 0)
    if arm == "graph":
        tensors = {name: torch.tensor(x) if np.ndim(x) else x for name, x in inputs.items()}
        run, noise = Windowed(tensors, case).run, tensors["kicks"]
    else:
        emulator.install(monkeypatch)
        run, noise = prepare_fused(inputs, case, "cuda"), inputs["noise_seed"]
    found = [run(noise) for _ in range(2)]
    assert not np.isin(expected["spikes"][:, 2], inputs["driven"]).all()
    assert all(np.array_equal(x[name], expected[name]) for x in found for name in expected)


@pytest.mark.parametrize(
    ("duration_s", "backend"),
    [(0.05, "eager"), (0.054, "eager"), pytest.param(0.05, "inductor", marks=pytest.mark.slow)],
)
def test_the_captured_arm_equals_the_reference_even_if_its_lists_overflow(
    monkeypatch, device, duration_s, backend
):
    monkeypatch.setattr(captured, "_MOST_WINDOWS", 10)
    if backend == "eager":
        monkeypatch.setattr(torch, "compile", lambda function, **options: function)
    case = Parameters(neurons=1001, scattered=40, rate_hz=900, trials=2, duration_s=duration_s)
    inputs = make_fixture(case, {})
    expected = compute_reference(inputs, case, 0)
    tensors = {k: torch.tensor(x, device=device) if np.ndim(x) else x for k, x in inputs.items()}
    arm = captured.Captured(tensors, case)
    assert not len(arm.run(torch.zeros_like(tensors["kicks"]))["spikes"])
    for is_replayed in (False, True, True):
        graphs, found = arm.graphs, arm.run(tensors["kicks"])
        assert (arm.graphs is graphs) == is_replayed
        assert all(np.array_equal(found[name].cpu(), expected[name]) for name in expected)


@pytest.mark.parametrize(
    "case",
    [
        {"call": "simulate", "trials": 2},
        {"call": "silence-each", "trials": 3, "top": 5, "sample": 3},
        {"call": "activate-each", "trials": 2, "top": 300},
        {"call": "closed-loop"},
    ],
)
def test_each_call_of_the_fused_arm_equals_its_reference(case):
    case = Parameters(neurons=3000, duration_s=0.1, **case)
    inputs = make_fixture(case, {})
    expected, found = compute_reference(inputs, case, 0), prepare_fused(inputs, case, "cpu")
    found = found(inputs["noise_seed"])
    found = getattr(found, "outputs", found)
    assert found.keys() == expected.keys() and all(x.any() for x in expected.values())
    assert all(np.allclose(found[name], expected[name], 0, 1e-12) for name in expected)


@pytest.mark.parametrize(("name", "counts"), [("connectome", (5, 6)), ("gpu", (8, 12))])
def test_the_shipped_configs_are_valid(tmp_path, name, counts):
    config = read_config(ROOT / f"config/{name}.yaml") | {"workloads": ["connectome"]}
    plan = make_plan(default_config(**config | {"device": "cpu"}), [tmp_path])
    assert (
        len(plan.workloads["connectome"].cases),
        len(plan.workloads["connectome"].program_specs(CPU)),
    ) == counts


def test_brian_is_skipped_where_there_are_several_trials():
    section = {"arms": ["brian2", "fused"], "cases": [{"trials": [1, 2]}]}
    plan = make_plan(default_config(device="cpu", workloads=["connectome"], connectome=section))
    assert "arm brian2 of connectome/trials=2: it runs one trial only" in plan.skipped
    assert len(plan.workloads["connectome"].program_specs(CPU)) == 1


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"network": "a.csv"}, "needs `activate` or `scattered`"),
        ({"network_signs": "a.csv"}, "`network_signs` needs `network`"),
        ({"network": "a.csv", "network_options": {"wieght": "n"}}, "weight"),
        ({"activate": "1", "scattered": 2}, "either"),
        ({"duration_s": 0.01005}, "whole number of steps"),
        ({"neurons": 1000, "scattered": 1001}, "cannot be activated"),
        ({"scattered": 100_000, "trials": 30}, "the limit is"),
        ({"rate_hz": 1e4}, "set `rate_hz` below 10,000"),
    ],
)
def test_a_bad_case_is_refused_in_planning(case, cause):
    config = default_config(device="cpu", workloads=["connectome"], connectome={"cases": [case]})
    with pytest.raises(InputError, match=cause):
        make_plan(config)
