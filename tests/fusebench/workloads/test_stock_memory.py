"""The estimates of the stock arms' GPU memory, and the skips that follow from them."""

import json
import weakref
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from tests.support.project import ROOT
from torch.utils._python_dispatch import TorchDispatchMode

from fusebench.errors import UnsupportedError
from fusebench.workloads import currents, training
from fusebench.workloads.currents.fixture import make_fixture
from fusebench.workloads.currents.memory import stock_peaks
from fusebench.workloads.training.memory import stock_bytes

FLYWIRE_LEFT = 66_778, 1_078_438


def published(workload):
    """The stock arms on a GPU: each one's name, parameters, neurons and edges, and peak."""
    name = workload.__name__.split(".")[-1]
    summary = pd.read_parquet(ROOT / f"reports/published/{name}/summary.parquet")
    rows = summary[summary.role == "baseline"]
    assert len(rows) >= 5
    for row in rows.itertuples():
        parameters = workload.Parameters(**json.loads(row.parameters))
        size = FLYWIRE_LEFT if parameters.network else parameters.synthetic_size()
        yield row.arm, parameters, size, row.peak_bytes


def test_the_estimates_for_currents_match_the_published_peaks():
    for arm, parameters, size, peak in published(currents):
        assert stock_peaks(arm, parameters, *size).call_bytes == pytest.approx(peak, rel=0.1)


def test_the_estimates_for_training_match_the_published_peaks():
    for arm, parameters, size, peak in published(training):
        options = {"is_compiled": "compiled" in arm, "recompute": "recompute" in arm}
        assert stock_bytes(parameters, *size, **options) == pytest.approx(peak, rel=0.05)


class LiveTensors(TorchDispatchMode):
    """Counts bytes as a GPU's allocator does, except for the scratch memory of an operation."""

    def __init__(self):
        super().__init__()
        self.sizes, self.peak_bytes = {}, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for x in result if isinstance(result, tuple) else [result]:
            if isinstance(x, torch.Tensor) and x.layout == torch.strided:
                storage = x.untyped_storage()
                if id(storage) not in self.sizes:
                    self.sizes[id(storage)] = storage.nbytes()
                    weakref.finalize(storage, self.sizes.pop, id(storage))
        self.peak_bytes = max(self.peak_bytes, sum(self.sizes.values()))
        return result


@pytest.mark.parametrize("arm", ["gather", "sparse", "per_receptor"])
@pytest.mark.parametrize("given", [{}, {"backward": False}, {"types": "random"}], ids=str)
def test_the_estimate_of_a_setup_matches_its_tensors(arm, given):
    parameters = currents.Parameters(neurons=200, **given)
    fixture = make_fixture(parameters, {})
    with torch.autograd.set_multithreading_enabled(True), LiveTensors() as live:
        inputs = {name: torch.tensor(x).clone() for name, x in fixture.items()}
        currents.WORKLOAD.arms[arm].prepare.load()(inputs, parameters)
    estimate = stock_peaks(arm, parameters, *parameters.synthetic_size()).setup_bytes
    assert estimate == pytest.approx(live.peak_bytes, rel=0.1)


class OnGpu:
    """A stand-in for an input, which has only a size."""

    device = torch.device("cuda", 0)

    def __init__(self, *shape):
        self.shape = shape

    def __len__(self):
        return self.shape[0]

    def requires_grad_(self, _):
        return self


def use_gpu(monkeypatch, gib, share=1.0):
    properties = SimpleNamespace(total_memory=gib * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda device: share)


def skip_reason(workload, arm, inputs, **options):
    """None if the arm goes on to its edges, which `inputs` lacks."""
    with pytest.raises((UnsupportedError, KeyError)) as raised:
        workload.WORKLOAD.arms[arm].prepare.load()(inputs, workload.Parameters(), **options)
    return str(raised.value) if raised.type is UnsupportedError else None


def test_a_training_arm_is_skipped_only_where_it_does_not_fit(monkeypatch):
    inputs = {"rest_mv": OnGpu(66_658), "recurrent_weights": OnGpu(23_525_415)}
    use_gpu(monkeypatch, 16)
    assert skip_reason(training, "eager", inputs, recompute=False) == (
        "it needs about 24.23 GiB of GPU memory, and this GPU has 16.00 GiB; "
        "with the option `recompute` it needs 3.83 GiB"
    )
    assert skip_reason(training, "eager", inputs, recompute=True) is None
    use_gpu(monkeypatch, 80)
    assert skip_reason(training, "eager", inputs, recompute=False) is None
    use_gpu(monkeypatch, 80, share=1 / 40)
    reason = skip_reason(training, "compiled", inputs, recompute=True)
    assert reason.endswith("2.84 GiB of GPU memory, and `memory_limit_gib` allows 2.00 GiB")


def test_an_arm_of_currents_is_skipped_if_its_setup_does_not_fit(monkeypatch):
    inputs = {"basis": OnGpu(121, 4), "weights": OnGpu(23_525_415), "spikes": OnGpu(8, 5 * 66_658)}
    use_gpu(monkeypatch, 1.25)
    assert skip_reason(currents, "gather", inputs) is None
    assert "needs about 1.57 GiB" in skip_reason(currents, "sparse", inputs)
    use_gpu(monkeypatch, 1)
    assert all(skip_reason(currents, arm, inputs) for arm in ("gather", "per_receptor"))
