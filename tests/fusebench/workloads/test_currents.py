import numpy as np
import pytest
import torch
from scipy import sparse

from fusebench.api.arrays import dtype_name, to_host
from fusebench.api.binding import Scope
from fusebench.api.stored import Stored, save_arrays
from fusebench.gate.fields import compare
from fusebench.measure.worker.buffers import placer
from fusebench.measure.worker.inputs import Inputs
from fusebench.workloads.currents import WORKLOAD
from fusebench.workloads.currents.fixture import make_fixture, redraw
from fusebench.workloads.currents.parameters import Parameters
from fusebench.workloads.currents.reference import compute_reference


def case(**given):
    parameters = Parameters(**{"neurons": 123, "edges": 4097, "rate": 0.05, "batch": 3, **given})
    return parameters, make_fixture(parameters, {})


def stored(folder, fixture, parameters):
    save_arrays(folder, fixture, WORKLOAD.dtypes(parameters))
    return Stored(folder)


def failed_fields(outputs, fixture, parameters):
    reference = compute_reference(fixture.copies("float64"), parameters)
    assert set(outputs) == set(reference)
    rtols = {field: own.rtol for field, own in WORKLOAD.gate.tolerances(parameters).items()}
    return {
        field
        for field, expected in reference.items()
        if compare(to_host(outputs[field]), expected, rtols.get(field) or 1e-5, 5e-5).check
    }


@pytest.fixture(autouse=True)
def restore_autograd_threads():
    with torch.autograd.set_multithreading_enabled(True):
        yield


@pytest.mark.parametrize("arm", [name for name, x in WORKLOAD.arms.items() if x.role != "peer"])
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
    fixture = stored(tmp_path, fixture, parameters)
    inputs = Inputs(fixture, placer("torch", device))
    scope = Scope(WORKLOAD, parameters.model_dump(), inputs=inputs)
    outputs = scope.evaluate(WORKLOAD.arms[arm].prepare)()
    assert failed_fields(outputs, fixture, parameters) == set()
    assert dtype_name(outputs["currents"]) == parameters.dtype


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize(
    "given", [{}, {"batch": 1}, {"backward": False}, {"form": "input"}], ids=str
)
def test_dpointnet_and_the_kernels_agree_also_on_new_spikes(given, xla):
    pytest.importorskip("bmtk.simulator.dpointnet")
    parameters, fixture = case(**given)
    inputs = {name: torch.tensor(x) for name, x in fixture.items()}
    theirs = WORKLOAD.arms["bmtk"].prepare.load()(inputs, parameters, xla)
    ours = WORKLOAD.arms["fused"].prepare.load()(inputs, parameters)
    for seed in (1, 2):
        for name, values in redraw(fixture["spikes"], parameters, seed).items():
            inputs[name].detach().copy_(torch.tensor(values))
        expected = {name: torch.tensor(x) for name, x in theirs().items()}
        torch.testing.assert_close(ours(), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_gate_notices_one_lost_edge(tmp_path, dtype):
    parameters, fixture = case(dtype=dtype)
    active = np.flatnonzero(fixture["spikes"].any(axis=0)[fixture["columns"]])
    broken = {**fixture, "weights": fixture["weights"].copy()}
    broken["weights"][active[0]] = 0
    broken, fixture = (
        stored(tmp_path / "a", broken, parameters),
        stored(tmp_path / "b", fixture, parameters),
    )
    outputs = compute_reference(broken.copies("float64"), parameters)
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
    fixture = make_fixture(Parameters(network="n.npz"), {"network": tmp_path / "n.npz"})
    assert set(zip(fixture["columns"] % 3, fixture["targets"], strict=True)) == {(0, 1), (2, 0)}
