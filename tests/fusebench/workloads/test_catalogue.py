"""The catalogue's workloads: each arm against the reference, and the cases that are refused."""

import importlib.util

import numpy as np
import pytest
import torch
from tests.support.project import default_config

from fusebench import InputError
from fusebench.api.arrays import by_name, to_host
from fusebench.api.binding import Scope
from fusebench.api.loading import load_workload
from fusebench.api.stored import Stored, save_arrays
from fusebench.gate.fields import compare
from fusebench.gate.limits import measured_limits, statistics_of
from fusebench.measure.worker.buffers import placer
from fusebench.measure.worker.inputs import Inputs
from fusebench.planning.plan import make_plan
from fusebench.workloads.plasticity import arms as plasticity
from spikefuse.spiking import LifLayer

AS_SPIKINGJELLY = {"input": "currents", "decay": 0.5, "refractory_steps": 0}
SMALL_RUN = {"channels": 17, "hidden": 33, "batch": 5, "steps": 18, "updates": 3}
PACKAGES = {"snntorch": "snntorch", "spikingjelly": "spikingjelly", "gemlite": "gemlite"}
CASES = [
    ("lif", {"neurons": 33001, "steps": 6}, ["eager", "compiled", "steps", "fused"]),
    ("lif", {"neurons": 4000, "steps": 18, "input": "constant"}, ["eager", "steps", "fused"]),
    ("lif", {"neurons": 301, "input": "currents"}, ["steps", "fused"]),
    ("lif", {"neurons": 301, "input": "currents", "backward": True}, ["fused"]),
    ("lif", {"neurons": 301, **AS_SPIKINGJELLY, "backward": True}, ["spikingjelly", "fused"]),
    ("lif", {"neurons": 301, **AS_SPIKINGJELLY}, ["spikingjelly", "eager_currents"]),
    (
        "lif",
        {"neurons": 301, "steps": 6, "input": "currents", "decay": 1, "backward": True},
        ["eager_currents", "compiled_currents", "fused"],
    ),
    ("layer", SMALL_RUN, ["eager", "compiled", "spikingjelly", "snntorch", "fused"]),
    ("layer", SMALL_RUN | {"recurrent": True}, ["eager", "spikingjelly", "snntorch", "fused"]),
    (
        "plasticity",
        {"pre": 200, "post": 200, "steps": 256, "activity": 0.5},
        ["eager", "events", "fused"],
    ),
    (
        "plasticity",
        {"pre": 301, "post": 203, "steps": 9},
        ["eager", "compiled", "events", "compiled_events", "fused"],
    ),
    ("similarity", {"keys": 2001, "width": 33, "queries": 19}, ["stock", "prenormalised", "fused"]),
    ("similarity", {"keys": 8200, "width": 8, "queries": 512}, ["onednn"]),
    ("sat", {"variables": 30, "walkers": 5, "flips": 90}, ["one_core", "per_flip", "fused"]),
    (
        "sat",
        {"variables": 30, "walkers": 5, "flips": 90, "rule": "walksat"},
        ["all_cores", "fused"],
    ),
    (
        "ternary",
        {"rows": 256, "columns": 512, "layers": 2},
        ["unpacked", "onednn", "int4", "fused"],
    ),
    ("ternary", {"rows": 256, "layers": 1, "dtype": "float16", "coarse": True}, ["gemlite"]),
    ("ternary", {"rows": 99, "columns": 203, "layers": 1, "dtype": "float16"}, ["onednn"]),
    (
        "ternary",
        {"rows": 99, "columns": 203, "vectors": 3, "dtype": "float32"},
        ["unpacked", "fused"],
    ),
]


class Case:
    def __init__(self, name, given, folder):
        self.workload = load_workload(name)
        self.parameters = self.workload.parameters(**given).model_dump()
        dtypes = self.scope().evaluate(self.workload.dtypes)
        save_arrays(folder, self.scope(files={}).evaluate(self.workload.fixture), dtypes)
        self.fixture = Stored(folder)

    def scope(self, inputs=None, options=None, **special):
        return Scope(self.workload, self.parameters, inputs, options, inputs=inputs, **special)

    def reference(self, replicate=0):
        inputs = self.fixture.copies(None if self.workload.gate.kind == "trajectory" else "float64")
        return self.on_host(
            self.scope(inputs, replicate=replicate).evaluate(self.workload.reference)
        )

    def outputs(self, name, device):
        arm = self.workload.arms[name]
        inputs = Inputs(self.fixture, placer(arm.data, device))
        scope, restore = (
            self.scope(inputs, arm.options, device=device),
            inputs.restorer(self.workload.in_place),
        )
        assert scope.evaluate(arm.skip) is None
        call = scope.bind(arm.call or scope.evaluate(arm.prepare))
        restore()
        return self.on_host(call())

    def statistics(self, outputs):
        return statistics_of(self.workload, self.parameters, outputs)

    def problems(self, found):
        tolerances, problems = self.scope().evaluate(self.workload.gate.tolerances), {}
        for field, expected in self.reference().items():
            limits = (
                vars(tolerances[field]) if field in tolerances else {"rtol": 1e-5, "atol": 5e-5}
            )
            problems[field] = compare(found[field], expected, **limits).problem
        return {field: problem for field, problem in problems.items() if problem}

    @staticmethod
    def on_host(outputs):
        return {field: to_host(value) for field, value in by_name(outputs).items()}


@pytest.fixture(autouse=True)
def own_torch_state():
    with torch.random.fork_rng([]), torch.autograd.set_multithreading_enabled(True):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize(
    ("name", "given", "arm"), [(name, given, arm) for name, given, arms in CASES for arm in arms]
)
def test_an_arm_agrees_with_the_reference(name, given, arm, device, tmp_path):
    if arm in PACKAGES and not importlib.util.find_spec(PACKAGES[arm]):
        pytest.skip(f"{PACKAGES[arm]} is not installed")
    if load_workload(name).arms[arm].device not in ("any", device):
        pytest.skip("it needs a GPU")
    if arm.startswith("compiled") and device == "cpu":
        pytest.skip("compiling for the CPU takes half a minute")
    case = Case(name, given, tmp_path)
    found = case.outputs(arm, device)
    if not case.workload.arms[arm].own_noise:
        assert not case.problems(found)
        return
    limits = measured_limits([case.statistics(case.reference(n)) for n in range(16)])
    for statistic, value in case.statistics(found).items():
        low, high = limits[statistic]
        assert 0.8 * value < low <= value <= high < 1.2 * value, statistic


def test_padded_lists_of_spikes_change_the_weights_as_the_reference_does(tmp_path, monkeypatch):
    monkeypatch.setattr(plasticity, "compiled", lambda step: step)
    case = Case("plasticity", {"pre": 301, "post": 40, "activity": 0.2}, tmp_path)
    assert not case.problems(case.outputs("compiled_events", "cpu"))


def test_a_layer_that_does_not_learn_its_decay_fails_the_gate(tmp_path, monkeypatch):
    case = Case("layer", SMALL_RUN, tmp_path)
    monkeypatch.setattr(LifLayer, "decay", property(lambda self: 0.5 + 0 * self.decay_logit))
    assert set(case.problems(case.outputs("fused", "cpu"))) == {"decay_gradients"}


def test_the_shortlist_finds_what_float64_finds_and_no_scores_nearly_tie(tmp_path):
    case = Case("similarity", {"keys": 30001, "width": 8, "queries": 300}, tmp_path)
    queries, keys = (case.fixture[x].astype(float) for x in ("query_vectors", "key_vectors"))
    queries, keys = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (queries, keys))
    scores, indices = torch.from_numpy(queries @ keys.T).topk(11)
    assert np.array_equal(case.reference()["indices"], indices[:, :10])
    assert -scores.diff().max() > 2e-6


@pytest.mark.parametrize(
    ("name", "case", "cause"),
    [
        ("lif", {"backward": True}, "needs `input: currents`"),
        ("lif", {"neurons": 1e12}, "its reference"),
        ("layer", {"hidden": 1e7}, "its reference"),
        ("plasticity", {"pre": 1e7, "post": 1e7}, "its reference"),
        ("similarity", {"keys": 10}, "more `keys`"),
        ("ternary", {"rows": 1e12}, "its reference"),
        ("ternary", {"coarse": True}, "needs `dtype: float16`"),
        ("sat", {"walkers": 1e6, "flips": 1e6}, "at most 1,000,000,000"),
        ("sat", {"formula": "p cnf 2 1\n1 3 0\n"}, "line 2"),
        ("sat", {"formula": "p cnf 2 1\n1 0\n", "clause_length": 5}, "only one of them"),
        ("sat", {"goal": "model", "variables": 1e6, "formulas": 1e4}, "its reference"),
        ("sat", {"formula": "p cnf 2 0\n"}, "nothing to time"),
        ("sat", {"formula": "p cnf 2 1\n1 0\n", "variables": 20}, "only one of them"),
    ],
)
def test_a_case_that_cannot_run_is_refused(name, case, cause, tmp_path):
    if "formula" in case:
        (tmp_path / "f.cnf").write_text(case["formula"])
        case = case | {"formula": str(tmp_path / "f.cnf")}
    config = default_config(device="cpu", workloads=[name], **{name: {"cases": [case]}})
    with pytest.raises(InputError, match=cause):
        make_plan(config)
