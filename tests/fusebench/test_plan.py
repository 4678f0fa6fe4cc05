"""Config in, specs out."""

import dataclasses
import re

import numpy as np
import pytest
import yaml
from scipy import sparse
from tests.support.project import ROOT, default_config

from fusebench import plan as planning
from fusebench.hardware import Device
from fusebench.plan import Plan
from fusebench.settings import InputError

GPU = Device("gpu0", "cuda", "NVIDIA H100", "GPU-1", 90, "580.1")


def plan_of(*cases, section=(), **options):
    small = [{"neurons": 50, "edges": 200, **case} for case in cases or [{}]]
    currents = {"cases": small, **dict(section)}
    return Plan(default_config(**{"device": "cpu", "currents": currents, **options}))


def labels(plan):
    return [case["label"] for case in plan.tables()["labels"]["currents"].values()]


def on_gpu(monkeypatch, gpu=GPU):
    monkeypatch.setattr(planning, "select_devices", lambda *_: ([gpu], ""))


@pytest.mark.parametrize("name", ["config", "gpu"])
def test_shipped_configs_have_the_headline_cases(monkeypatch, name):
    on_gpu(monkeypatch)
    plan = Plan(default_config(**yaml.safe_load((ROOT / f"config/{name}.yaml").read_text())))
    assert labels(plan)[:3] == ["v1-b1", "v1-b8", "v1-b32"]


def test_lists_sweep_and_labels_tell_the_points_apart():
    plan = plan_of({"label": "b{batch}{x}", "batch": [1, 2], "dtype": ["float32", "Float16"]})
    assert labels(plan) == [f"b{b}{{x}} dtype=float{bits}" for b in (1, 2) for bits in (32, 16)]


def test_numbers_as_yaml_and_the_command_line_deliver_them():
    plan = plan_of({"edges": "2e2"}, rtol="5e-12", rounds="4", device="CPU", workloads="currents")
    (case,) = plan.cases("currents")
    assert plan.gate("currents", "cpu", case)["tolerance"]["rtol"] == 5e-12
    assert plan.rounds("currents", "cpu")["rounds"] == 4
    assert case == plan_of().cases("currents")[0]


def test_the_most_specific_tolerance_wins():
    section = {"atol": 0.5, "tolerances": {"currents": {"rtol": 0.25}}}
    plan = plan_of({"dtype": "float16"}, section=section, rtol=0.125, atol=1)
    spec = plan.gate("currents", "cpu", *plan.cases("currents"))
    assert spec["tolerance"] == {"rtol": 0.125, "atol": 0.5}
    assert spec["field_tolerances"] == {
        "currents": {"rtol": 0.25, "atol": 0.5},
        "spike_gradient": {"rtol": 2**-10, "atol": 0.5},
    }


def test_the_most_specific_warmups_win():
    section = {"arms": [{"name": "sparse", "warmups": 0}, {"name": "fused", "warmups": 5}]}
    arms = ["gather", "sparse", {"name": "fused", "warmups": 9}]
    (case,) = plan_of({"arms": arms}, section=section, warmups=2).rounds("currents", "cpu")["cases"]
    assert case["arm_warmups"] == {"gather": 2, "sparse": 0, "fused": 9}


@pytest.mark.parametrize("change", [{"uuid": "GPU-2"}, {"driver": "590.2"}])
def test_another_gpu_or_driver_changes_only_the_rounds(monkeypatch, change):
    def specs(gpu):
        on_gpu(monkeypatch, gpu)
        plan = plan_of()
        (case,) = plan.cases("currents")
        kept = [plan.fixture("currents", case), plan.reference("currents", case)]
        return plan.rounds("currents", "gpu0"), [*kept, plan.build("currents", "gpu0")]

    before, after = specs(GPU), specs(dataclasses.replace(GPU, **change))
    assert before[0] != after[0] and before[1] == after[1]


def test_flags_in_cxx_change_the_rounds(monkeypatch):
    before = plan_of().rounds("currents", "cpu")
    monkeypatch.setenv("CXX", "c++ -O0")
    assert plan_of().rounds("currents", "cpu") != before


def test_a_network_file_is_known_by_its_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    digests = set()
    for size in (3, 4):
        sparse.save_npz("net.npz", sparse.csr_array(np.eye(size)))
        plan = plan_of({"network": "net.npz", "neurons": None, "edges": None})
        digests.add(plan.fixture("currents", *plan.cases("currents"))["file_digests"]["network"])
    assert len(digests) == 2


def test_an_optional_case_without_its_file_is_skipped_aloud():
    absent = {"network": "absent.npz", "neurons": None, "edges": None, "label": "real"}
    plan = plan_of({}, absent | {"optional": True})
    assert plan.skipped == ["currents/real: absent.npz does not exist"]
    with pytest.raises(InputError, match=r"cases\[1\]: absent.npz does not exist"):
        plan_of({}, absent)


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ([], {"Rounds": 2}, "unknown key `Rounds`; the nearest valid one is `rounds`"),
        ([], {"curents": {}}, "nearest valid one is `currents`"),
        ([], {"workloads": ["current"]}, "unknown workload `current`"),
        ([], {"workloads": []}, "workloads: "),
        ([], {"rounds": 0}, "rounds: input should be greater than 0"),
        ([], {"rounds": 2.5}, "rounds: "),
        ([], {"rounds": True}, "rounds: expected a number"),
        ([], {"rtol": "1,5"}, "rtol: expected a number"),
        ([], {"atol": float("nan")}, "atol: "),
        ([], {"device": "gpu"}, "device: input should be 'auto', 'cpu' or 'cuda'"),
        ([], {"gpus": [0, 0]}, "gpus: `0` is listed twice"),
        ([], {"currents": None}, "`currents` needs a list of `cases`"),
        ([], {"section": {"case": []}}, "currents: unknown key `case`"),
        ([], {"section": {"arms": ["fusd"]}}, "currents.arms: unknown arm `fusd`"),
        ([], {"section": {"arms": [{"name": "fused", "warmup": 1}]}}, "one is `warmups`"),
        ([], {"section": {"tolerances": {"current": {}}}}, "unknown field `current`"),
        ([{"bach": 1}], {}, "cases[0]: unknown key `bach`; the nearest valid one is `batch`"),
        ([{"batch": []}], {}, "cases[0].batch: the list is empty"),
        ([{"batch": [1, -1]}], {}, "cases[0].batch: input should be greater than 0"),
        ([{"batch": [2, 2]}], {}, "has the same parameters"),
        ([{"label": "a"}, {"label": "a", "batch": 3}], {}, "two cases have the label `a`"),
        ([{"batch": [*range(1, 99)], "seed": [*range(99)]}], {}, "at most 200 cases"),
        ([{"batch": 10**9}], {}, "the limit is 2,147,483,647"),
        ([{"network": "x.npz"}], {}, "leave out `neurons` and `edges`"),
        ([{"device": "cuda"}], {}, "no case to run on cpu"),
    ],
)
def test_mistakes_are_named(cases, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_of(*cases, **options)
