import numpy as np
import pytest
import torch
from fusebench.workloads.currents.rounding import rounded
from scipy import sparse

from fusebench.arrays import load_arrays, save_arrays
from fusebench.gate import check_outputs
from fusebench.workloads.currents import WORKLOAD
from fusebench.workloads.currents.parameters import Parameters

DEFAULT = {"rtol": 1e-5, "atol": 5e-5}


def case(**given):
    parameters = Parameters(**{"neurons": 123, "edges": 4097, "rate": 0.05, "batch": 3, **given})
    return parameters, WORKLOAD.fixture(parameters, {})


def failed_fields(outputs, fixture, parameters):
    own = WORKLOAD.tolerances(parameters).items()
    tolerances = {field: DEFAULT | t.model_dump(exclude_none=True) for field, t in own}
    reference = WORKLOAD.reference(fixture, parameters)
    assert set(outputs) == set(reference)
    return {c.field for c in check_outputs(outputs, reference, DEFAULT, tolerances) if c.problem}


@pytest.fixture(autouse=True)
def restore_autograd_threads():
    with torch.autograd.set_multithreading_enabled(True):
        yield


@pytest.mark.parametrize("arm", WORKLOAD.arms)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"batch": 1},
        {"batch": 9, "receptors": 3, "types": "random"},
        {"neurons": 3, "edges": 200},
        {"backward": False},
        {"form": "input"},
        {"dtype": "float16"},
        {"dtype": "bfloat16"},
    ],
    ids=str,
)
def test_every_arm_passes_the_gate(tmp_path, device, arm, given):
    parameters, fixture = case(**given)
    call = WORKLOAD.arms[arm].prepare(fixture, parameters, device)
    save_arrays(tmp_path / "outputs.npz.lz4", call())
    assert failed_fields(load_arrays(tmp_path / "outputs.npz.lz4"), fixture, parameters) == set()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_gate_notices_one_lost_edge(dtype):
    parameters, fixture = case(dtype=dtype)
    active = np.flatnonzero(fixture["spikes"].any(axis=0)[fixture["columns"]])
    broken = {**fixture, "weights": fixture["weights"].copy()}
    broken["weights"][active[0]] = 0
    outputs = WORKLOAD.reference(broken, parameters)
    assert failed_fields(outputs, fixture, parameters) == {"currents", "spike_gradient"}


def test_fixtures_follow_the_seed_and_share_their_network():
    first, again, wider, other = (case(**x)[1] for x in ({}, {}, {"batch": 5}, {"seed": 1}))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert np.array_equal(first["columns"], wider["columns"])
    assert not np.array_equal(first["columns"], other["columns"])


def test_degrees_are_heavy_tailed_and_activity_is_as_asked():
    _, fixture = case(neurons=4000, edges=400_000, rate=0.005)
    assert len(fixture["weights"]) == 400_000
    for ends in (fixture["targets"], fixture["columns"] % 4000):
        degrees = np.bincount(ends)
        assert degrees.max() > 8 * degrees.mean() > 8 * 1.25 * np.median(degrees)
    assert list(fixture["spikes"].sum(axis=1)) == [100] * 3


def test_a_file_supplies_the_wiring_with_rows_as_sources(tmp_path):
    sparse.save_npz(tmp_path / "n.npz", sparse.coo_array(([5, 7], ([0, 2], [1, 0])), shape=(3, 3)))
    fixture = WORKLOAD.fixture(Parameters(network="n.npz"), {"network": tmp_path / "n.npz"})
    assert set(zip(fixture["columns"] % 3, fixture["targets"], strict=True)) == {(0, 1), (2, 0)}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_is_torchs(dtype):
    values = np.random.default_rng(0).standard_normal(100_000, np.float32)
    expected = torch.tensor(values).to(getattr(torch, dtype)).float().numpy()
    assert np.array_equal(rounded(values, dtype), expected)
