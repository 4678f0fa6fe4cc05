"""Config in, specs out."""

import dataclasses
import re

import pytest
import yaml
from tests.support.project import ROOT, default_config

from fusebench import InputError
from fusebench.planning import devices
from fusebench.planning import plan as planning
from fusebench.planning.plan import make_plan
from fusebench.planning.specs import Device

GPU = Device("gpu0", "cuda", "NVIDIA H100", "GPU-1", 90, "580.1")


def plan_of(*cases, section=(), **options):
    small = [{"neurons": 50, "edges": 200, **case} for case in cases or [{}]]
    currents = {"cases": small, **dict(section)}
    return make_plan(default_config(**{"device": "cpu", "currents": currents, **options}))


def arm(**settings):
    return {"name": "fused", **settings}


def labels(plan):
    return [case.label for case in plan.workloads["currents"].cases.values()]


def rounds_spec(plan, device="cpu"):
    return plan.workloads["currents"].rounds_spec(plan.devices[device])


def on_gpu(monkeypatch, gpu=GPU):
    monkeypatch.setattr(planning, "select_devices", lambda *_: ([gpu], ""))


@pytest.mark.parametrize("name", ["config", "gpu"])
def test_shipped_configs_have_the_headline_cases(monkeypatch, name):
    on_gpu(monkeypatch)
    plan = make_plan(default_config(**yaml.safe_load((ROOT / f"config/{name}.yaml").read_text())))
    assert labels(plan)[:3] == ["v1-b1", "v1-b8", "v1-b32"]


def test_lists_sweep_and_labels_tell_the_points_apart():
    plan = plan_of({"label": "b{batch}{x}", "batch": [1, 2], "dtype": ["float32", "Float16"]})
    assert labels(plan) == [f"b{b}{{x}} dtype=float{bits}" for b in (1, 2) for bits in (32, 16)]


def test_numbers_as_yaml_and_the_command_line_deliver_them():
    plan = plan_of({"edges": "2e2"}, rtol="5e-12", rounds="4", device="CPU", workloads="currents")
    (case,) = plan.workloads["currents"].cases
    assert plan.workloads["currents"].criteria_spec().cases[case].rtol == 5e-12
    assert rounds_spec(plan).rounds == 4
    assert case in plan_of().workloads["currents"].cases


def test_a_case_overrides_its_section_which_overrides_the_options():
    plan = plan_of({"calls": 7, "l2": "Flushed"}, {"batch": 2}, section={"calls": 5, "rounds": 2})
    spec = rounds_spec(plan)
    assert [(case.calls, case.l2) for case in spec.cases.values()] == [(7, "flushed"), (5, "warm")]
    assert spec.rounds == 2
    assert rounds_spec(make_plan(plan.config)) == spec


def test_each_gpu_gets_its_own_comparison(monkeypatch):
    second = dataclasses.replace(GPU, key="gpu1", uuid="GPU-2")
    monkeypatch.setattr(devices, "visible_gpus", lambda: None)
    monkeypatch.setattr(devices, "gpu_device", [GPU, second].__getitem__)
    plan = plan_of(device="cuda", gpus=[0, 1])
    uuids = [rounds_spec(plan, device).worker.device.uuid for device in plan.devices]
    assert uuids == ["GPU-1", "GPU-2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "auto"}, "set `device` to cuda or cpu"), ({"gpus": [0, 1]}, "scheduler chooses")],
)
def test_a_cluster_is_planned_without_a_gpu_at_hand(options, message):
    config = default_config(device="cuda", threads=64)
    worker = rounds_spec(make_plan(config, on_cluster=True), "gpu0").worker
    assert worker.device.uuid is None and worker.threads == 64
    with pytest.raises(InputError, match=message):
        make_plan(config | options, on_cluster=True)


def test_the_most_specific_warmups_win():
    section = {"arms": [{"name": "sparse", "warmups": 0}, {"name": "fused", "warmups": 5}]}
    arms = ["gather", "sparse", {"name": "fused", "warmups": 9}]
    (case,) = rounds_spec(plan_of({"arms": arms}, section=section, warmups=2)).cases.values()
    assert case.arm_warmups == {"gather": 2, "sparse": 0, "fused": 9, "fused (control)": 9}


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
        ([], {"m": {"scirpt": "a.py"}}, "`m` is no built-in workload, so it needs `script`"),
        ([], {"curents": {}}, "nearest valid one is `currents`"),
        ([], {"workloads": ["current"]}, "unknown workload `current`"),
        ([], {"workloads": []}, "workloads: "),
        ([], {"rounds": 0}, "rounds: expected `auto` or a count from 1 to 1000, not 0"),
        ([], {"rounds": 2.5}, "rounds: "),
        ([], {"rounds": True}, "rounds: expected `auto` or a count"),
        ([], {"rtol": "1,5"}, "rtol: expected a number"),
        ([], {"atol": float("nan")}, "atol: "),
        ([], {"device": "gpu"}, "device: input should be 'auto', 'cpu' or 'cuda'"),
        ([], {"gpus": [0, 0]}, "gpus: `0` is listed twice"),
        ([], {"currents": None}, "currents: expected `key: value` pairs"),
        ([], {"section": {"case": []}}, "currents: unknown key `case`"),
        ([], {"section": {"arms": ["fusd"]}}, "currents.arms[fusd]: unknown arm `fusd`"),
        ([], {"section": {"arms": [{"name": "fused", "warmup": 1}]}}, "one is `warmups`"),
        ([], {"workloads": ["mine.py"]}, "a section with a `file`"),
        ([], {"a/b": {"file": "x.py"}}, "`a/b` cannot name a workload"),
        ([], {"rounds": 1, "require_speedup": 2}, "takes at least 2 rounds"),
        ([{"arms": ["fused"], "require_speedup": 2}], {}, "needs a fused arm and a baseline"),
        ([{"l2": "cold"}], {}, "cases[0].l2: input should be 'warm' or 'flushed'"),
        ([{"arms": [arm(options={"block": 1})]}], {}, "unknown key `block`; none can be set"),
        ([{"arms": [arm(revision="--all")]}], {}, "fused]: "),
        ([{"arms": [arm(repository=".")]}], {}, "`repository` needs a `revision`"),
        ([{"arms": [arm(python="./absent")]}], {}, "the interpreter ./absent does not exist"),
        ([{"arms": [arm(python="false")]}], {}, "false does not run as Python 3.11"),
        ([{"arms": [arm(env={"A=B": "1"})]}], {}, "cannot be an environment variable"),
        ([{"arms": [arm(env={"A": "(withheld)"})]}], {}, "fill it in"),
        ([{"arms": [arm(env={"CUDA_VISIBLE_DEVICES": 1})]}], {}, "`gpus` chooses the GPU"),
        ([{}, {"batch": 2, "arms": [arm(env={"A": 1})]}], {}, "was defined differently before"),
        ([{"gpus": [1]}], {}, "`gpus` cannot be set here; move it to the top level"),
        ([{"constant": ["x"]}], {}, "`constant` is an argument of Workload"),
        ([], {"currents": {"tolerances": {"rtol": 1e-3}}}, "these go by field"),
        ([{"bach": 1}], {}, "cases[0]: unknown key `bach`; the nearest valid one is `batch`"),
        ([{"batch": []}], {}, "cases[0].batch: the list is empty"),
        ([{"batch": [1, -1]}], {}, "cases[0].batch: input should be greater than 0"),
        ([{"batch": [2, 2]}], {}, "has the same parameters"),
        ([{"label": "a"}, {"label": "a", "batch": 3}], {}, "two cases have the label `a`"),
        ([{"batch": [*range(1, 99)], "seed": [*range(99)]}], {}, "at most 200 cases"),
        ([{"batch": 10**9}], {}, "the limit is 2,147,483,647"),
        ([{"network": "x.npz"}], {}, "leave out `neurons` and `edges`"),
        ([{"arms": [arm(screen=True)]}], {}, "fused]: `screen` chooses among variants"),
        ([{"arms": [arm(screen=True, profile=True)]}], {}, "either `screen` or `profile`"),
        ([{"arms": [arm(profile=True), "sparse"], "require_speedup": 2}], {}, "needs a fused arm"),
        ([{"device": "cuda"}], {}, "no case to run on cpu"),
    ],
)
def test_mistakes_are_named(cases, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_of(*cases, **options)
