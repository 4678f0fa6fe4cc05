import functools

import numpy as np
import pytest
import torch
from scipy import sparse
from tests.support.emulator.tensors import emulated

from fusebench.api.arrays import to_host
from fusebench.gate.fields import compare
from fusebench.gate.limits import measured_limits, statistics_of
from fusebench.workloads.training import WORKLOAD, fused, stock
from fusebench.workloads.training.fields import GRADIENTS, TRAINED
from fusebench.workloads.training.fixture import make_fixture
from fusebench.workloads.training.parameters import Parameters
from fusebench.workloads.training.reference import compute_reference
from spikefuse import glif

ARMS = {
    "eager": functools.partial(stock.prepare_eager, recompute=False),
    "recompute": functools.partial(stock.prepare_eager, recompute=True),
    "fused": fused.prepare_fused,
    "fused_recompute": functools.partial(fused.prepare_fused, recompute=True),
}


class Case:
    def __init__(self, dtype):
        self.parameters = Parameters(neurons=301, edges=60_001, steps=75, batch=3, dtype=dtype)
        self.fixture = make_fixture(self.parameters, {})
        wide = {k: x.astype(float) if x.dtype.kind == "f" else x for k, x in self.fixture.items()}
        runs = [
            compute_reference(wide, self.parameters, k)
            for k in range(WORKLOAD.gate.replicates(self.parameters))
        ]
        self.reference = runs[0]
        self.limits = measured_limits([self.statistics(run) for run in runs])

    def statistics(self, outputs):
        on_host = {name: to_host(x) for name, x in outputs.items()}
        return statistics_of(WORKLOAD, self.parameters.model_dump(), on_host)

    def failures(self, prepare, device="cpu", **changed):
        """Of the forced call, which comes after a timed one, and of that timed call."""
        arrays = self.fixture | changed
        inputs = {name: torch.tensor(x, device=device) for name, x in arrays.items()}
        for name in TRAINED:
            inputs[name] /= 2  # so that a copy made in the set-up is stale
        step = prepare(inputs, self.parameters)
        for name in TRAINED:
            inputs[name] *= 2
        found = self.statistics(step())
        for name in TRAINED:
            assert (to_host(inputs[name]) != arrays[name]).mean() > 0.1  # the optimizer ran
            inputs[name].copy_(torch.tensor(arrays[name]))
        outputs = step({"spike_bits": torch.tensor(self.reference["spike_bits"], device=device)})
        forced = {
            name
            for name, own in WORKLOAD.gate.tolerances(self.parameters).items()
            if compare(
                to_host(outputs[name]), to_host(self.reference[name]), own.rtol, own.atol
            ).check
        }
        return forced, {k for k, (low, high) in self.limits.items() if not low <= found[k] <= high}


@pytest.fixture(scope="module", params=["float32", "float16"])
def case(request):
    return Case(request.param)


@pytest.mark.parametrize("arm", ARMS)
def test_every_arm_passes_the_gate(case, device, arm):
    assert case.failures(ARMS[arm], device) == (set(), set())


def test_the_emulated_gpu_kernels_pass_the_gate(case):
    with emulated():
        assert case.failures(fused.prepare_fused) == (set(), set())


def test_dpointnet_passes_the_gate():
    pytest.importorskip("bmtk.simulator.dpointnet")
    assert Case("float32").failures(WORKLOAD.arms["bmtk"].prepare.load()) == (set(), set())


@pytest.mark.slow
def test_the_compiled_arm_passes_the_gate(device):
    prepare = functools.partial(stock.prepare_compiled, recompute=False)
    assert Case("float16").failures(prepare, device) == (set(), set())


@pytest.mark.parametrize(
    "wrong",
    [
        {"recurrent_dampening_factor": 0.45},
        {"voltage_gradient_dampening": 0.51},
        {"pseudo_gauss": True},
    ],
    ids=str,
)
def test_the_gate_rejects_a_wrong_backward_pass(case, monkeypatch, wrong):
    monkeypatch.setattr(glif, "Model", functools.partial(glif.Model, options=glif.Options(**wrong)))
    assert case.failures(fused.prepare_fused)[0] >= set(GRADIENTS)


def test_the_gate_rejects_late_spikes_and_wrong_weights(case):
    late = np.minimum(case.fixture["delays_ms"] + 1, 5)
    assert case.failures(fused.prepare_fused, delays_ms=late)[0] >= {"voltage", *GRADIENTS}
    forced, timed = case.failures(
        fused.prepare_fused, lgn_weights=1.05 * case.fixture["lgn_weights"]
    )
    assert "voltage" in forced and "mean_rate_hz" in timed


def test_at_the_in_degree_of_v1_cells_fire_at_4_to_9_hz():
    parameters = Parameters(neurons=3000, steps=200, batch=2)
    fixture = make_fixture(parameters, {})
    step = fused.prepare_fused({name: torch.tensor(x) for name, x in fixture.items()}, parameters)
    assert 4 < step()["rates_hz"].mean() < 9


def test_a_file_supplies_the_wiring_and_its_signs(tmp_path):
    matrix = sparse.coo_array(([5, -7], ([0, 2], [1, 0])), shape=(3, 3))
    sparse.save_npz(tmp_path / "n.npz", matrix)
    fixture = make_fixture(Parameters(network="n.npz"), {"network": tmp_path / "n.npz"})
    ends = (fixture["recurrent_sources"], fixture["recurrent_targets"])
    signs = np.sign(fixture["recurrent_weights"])
    assert set(zip(*ends, signs, strict=True)) == {(0, 1, 1), (2, 0, -1)}
