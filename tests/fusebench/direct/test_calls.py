"""`fusebench.check` and `fusebench.bench`, as a script or a notebook calls them."""

import ctypes
import json
import os
import random
import threading
import time
import weakref
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fusebench
from fusebench.archive.integrity import read_whole_run

QUICK = {"min_sample_seconds": 0, "allow_busy_gpu": True}


def drawn(*shapes, device="cpu", dtype=torch.float32):
    return lambda: tuple(torch.randn(shape, device=device, dtype=dtype) for shape in shapes)


def rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


def outcomes(result):
    fused = result.table[result.table.role == "fused"]
    return dict(zip(fused.arm, fused.failed_check, strict=True))


@pytest.fixture(scope="module")
def mixed(device):
    memo = {}

    def remembers(x, weight, eps):
        return memo.setdefault(x.shape, rms_norm(x, weight, eps)).clone()

    def patches(x, weight, eps):
        torch.rsqrt = lambda x: x**-0.5
        return rms_norm(x, weight, eps)

    candidates = {
        "<b>right": lambda x, weight, eps: F.rms_norm(x, weight.shape, weight, eps),
        "in_half": lambda x, weight, eps: rms_norm(x.half(), weight, eps),
        "remembers": remembers,
        "patches": patches,
        "typo": lambda x, weight, eps: x.rms(),
        "segfault": lambda x, weight, eps: ctypes.string_at(0),
    }
    inputs = (*drawn((16, 64), 64, device=device)(), 1e-6)
    return fusebench.bench(candidates, rms_norm, inputs, rounds=2, **QUICK)


def test_each_candidate_has_its_own_row(mixed):
    assert outcomes(mixed) == {
        "<b>right": "",
        "in_half": "values",
        "remembers": "fresh_inputs",
        "patches": "patches",
        "typo": "crashed",
        "segfault": "crashed",
    }
    rows = mixed.table.set_index("arm")
    assert "no attribute 'rms' (test_calls.py, line" in rows.problem["typo"]
    assert list(rows.index[rows.speedup.notna()]) == ["baseline", "<b>right"]
    assert set(rows.case) == {"16x64, 64"} and "in float64" in mixed.reference


def test_the_single_figures_are_those_of_the_worst(mixed):
    assert (mixed.gate, mixed.verdict) == ("fail", "failed") and np.isnan(mixed.speedup)


def test_an_arm_that_has_failed_gets_no_further_rounds_and_every_sample_a_process(mixed):
    samples = mixed.run.samples
    rounds = samples.groupby("arm").size()
    assert (rounds["<b>right"], rounds["in_half"], rounds["typo"]) == (2, 1, 1)
    assert samples.pid.is_unique and os.getpid() not in set(samples.pid)


def test_a_notebook_shows_a_table_and_a_picture(mixed):
    page = mixed._repr_html_()
    assert "<td>&lt;b&gt;right</td>" in page and '<img src="data:image/svg' in page
    assert "FAILED" in page and "FAILED" in repr(mixed) and "--remeasure" not in repr(mixed)


def test_it_saves_an_ordinary_archive_and_overwrites_nothing(mixed, tmp_path):
    run = read_whole_run(mixed.save(tmp_path / "new/run"))
    assert run.summary.speedup.equals(mixed.run.summary.speedup)
    assert "fusebench-" not in json.dumps(run.provenance)  # the temporary folder
    with pytest.raises(fusebench.InputError, match="nothing was written"):
        mixed.save(tmp_path / "new")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["run"]


def test_check_warns_of_a_finding_and_other_operators_are_not_the_same_code():
    arms = {"unclipped": lambda x: (x + x).relu(), "right": lambda x: F.relu6(x * 2)}
    with pytest.warns(UserWarning, match="With strict=True, this fails") as said:
        fusebench.check(arms, lambda x: F.relu6(x + x), lambda: (torch.rand(8, 8) - 0.5,))
    assert all("unclipped" in str(x.message) for x in said)
    assert {x.filename for x in said} == {__file__}


def test_check_names_the_check_the_field_and_the_place():
    def spoils_one(x):
        y = x.relu()
        y[3, 5] += 1
        return y, x.sum()

    with pytest.raises(AssertionError, match=r"`values` in `output_0`: 1 of 64 .* at \[3, 5\]"):
        fusebench.check(spoils_one, lambda x: (x.relu(), x.sum()), drawn((8, 8)))


def test_a_sweep_with_arguments_that_are_no_arrays(device):
    cases = {n: (torch.randn(n, 6, device=device), (-1, 3), torch.float16) for n in (2, 33)}
    result = fusebench.check(
        lambda x, shape, dtype: x.to(dtype).reshape(shape),
        lambda x, shape, dtype: x.view(shape).type(dtype),
        cases,
    )
    assert result.verdict_lines() == ["candidate on 2 passes", "candidate on 33 passes"]
    assert np.isnan(result.speedup) and result._repr_html_() is None


def test_modules_run_without_dropout_and_the_callers_state_stays(device):
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.5)).to(device)
    before = random.getstate(), np.random.get_state()[1].copy(), torch.get_rng_state()
    candidates = [lambda x: model(x), lambda x: F.dropout(model[:2](x), 0.5)]
    result = fusebench.check(candidates, model, drawn((32, 8), device=device))
    fusebench.check(model[1], lambda x: model[1](x), drawn((32, 8), device=device))
    assert "dropout was off" in result.reference and model[2].p == 0.5
    assert model[1].num_batches_tracked == 0 and torch.is_grad_enabled()
    assert random.getstate() == before[0] and (np.random.get_state()[1] == before[1]).all()
    assert torch.get_rng_state().equal(before[2])


def test_what_the_baseline_writes_into_an_input_is_an_output(device):
    def step(weights, gradient, rate):
        weights.sub_(gradient, alpha=rate)

    def in_place(weights, gradient, rate):
        weights -= rate * gradient

    def on_a_copy(weights, gradient, rate):
        return weights - rate * gradient

    inputs = (*drawn(64, 64, device=device)(), 0.1)
    kept = inputs[0].clone()
    result = fusebench.bench([in_place, on_a_copy], step, inputs, rounds=1, control=False, **QUICK)
    assert outcomes(result) == {"in_place": "", "on_a_copy": "values"} and inputs[0].equal(kept)


def test_gradients_are_checked_on_request(device):
    candidates = {"right": lambda x: x * x.sigmoid(), "cut": lambda x: x * x.sigmoid().detach()}
    said = r"^FAILED \S+ cut fails .* in `grad_input`.*\nThe reference is the baseline in \w+\.$"
    with pytest.raises(AssertionError, match=said):
        fusebench.check(candidates, F.silu, drawn(64, device=device), backward=True)


def test_numpy_arrays_and_a_baseline_that_cannot_run_in_float64():
    def without_sign(x):
        return (x.view(np.int32) & 0x7FFFFFFF).view(np.float32)

    x = np.random.default_rng(0).standard_normal(64, np.float32)
    assert "at its own precision" in fusebench.check(np.abs, without_sign, x).reference


def test_a_view_is_no_copy_and_another_layout_is_found(device):
    candidates = {
        "view": lambda x: x.T,
        "same_order": lambda x: x.clone().T,
        "right": lambda x: torch.stack(x.unbind(1)),
    }
    options = {"rounds": 1, "control": False, **QUICK}
    inputs = drawn((8, 4), device=device)
    result = fusebench.bench(candidates, lambda x: x.T.contiguous(), inputs, **options)
    assert outcomes(result) == {"view": "lazy_outputs", "same_order": "", "right": ""}
    findings = result.table.set_index("arm").findings
    assert "is transposed" in findings["same_order"] and findings["right"] == ""


def test_the_callers_switches_and_an_array_that_is_passed_twice_arrive():
    def candidate(x, y):
        assert x is y and torch.get_default_dtype() == torch.float64
        return 2 * x

    torch.set_default_dtype(torch.float64)
    try:
        result = fusebench.check(candidate, torch.add, (torch.randn(8),) * 2, strict=True)
        assert result.gate == "pass"
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_constant_that_depends_on_the_type_stays_the_baselines():
    model = nn.RMSNorm(64)
    result = fusebench.check(model, model, (0.003 * torch.randn(8, 64),))
    assert "at its own precision" in result.reference


def test_no_verdict_is_given_on_other_code_than_the_caller_runs(monkeypatch):
    monkeypatch.setattr(nn.SiLU, "forward", lambda self, x: x)
    with pytest.raises(fusebench.InputError, match=r"calls .*SiLU.forward, which is other code"):
        fusebench.check(nn.SiLU(), F.silu, drawn(8))
    with torch.autocast("cpu"), pytest.raises(fusebench.InputError, match="inside each arm"):
        fusebench.check(torch.relu, F.relu, drawn(8))


def test_no_output_is_kept_beyond_the_next_call(device):
    def counting(x, outputs=[]):  # noqa: B006
        outputs[:] = [*(x for x in outputs if x() is not None), weakref.ref(y := x + x)]
        assert len(outputs) <= 3, "the harness holds on to outputs"
        return y

    fusebench.check(counting, lambda x: 2 * x, (torch.randn(64, device=device),), backward=True)


def test_a_baseline_that_is_itself_a_percent_off_sets_the_tolerance():
    def noisy(x, error=0.01):
        return x + error * torch.sin(1e7 * x) * (x.dtype == torch.float32)

    candidates = {"other": lambda x: noisy(x, -0.01), "wrong": lambda x: 1.2 * x}
    x = torch.linspace(-1, 1, 4096)
    table = fusebench.bench(candidates, lambda x: noisy(x), (x,), **QUICK | {"rounds": 1}).table
    assert list(table.failed_check) == ["", "", "values"], list(table.problem)


def test_a_temporary_folder_without_room_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: Mock(free=9 * 2**20))
    with pytest.raises(fusebench.InputError, match=r"at least 0\.00977 GiB .* set TMPDIR"):
        fusebench.check(torch.relu, F.relu, (torch.randn(512, 512),))


def test_a_candidate_that_hangs_costs_only_its_own_row():
    candidates = {"hangs": lambda x: time.sleep(600), "right": lambda x: x + x}
    options = {"rounds": 1, "control": False, "timeout_seconds": 5}
    result = fusebench.bench(candidates, lambda x: 2 * x, drawn(8), **options, **QUICK)
    assert outcomes(result) == {"hangs": "timeout", "right": ""}
    servers = [x for x in psutil.Process().children() if "fork_server" in " ".join(x.cmdline())]
    assert [server.children() for server in servers] == [[]]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((torch.relu, F.dropout, drawn(99)), {}, "two calls of the baseline differ in `output`"),
        ((torch.relu, lambda x: x * (torch.rand(()) < 0.8), drawn(8)), {}, "draws random numbers"),
        ((torch.relu, lambda x: x.rms(), drawn(8)), {}, "the baseline raised AttributeError"),
        ((torch.relu, torch.relu, (torch.zeros(8),)), {}, "bench/8: the gate cannot check"),
        ((torch.relu, torch.relu, (3, 4)), {}, "holds no tensor or array"),
        ((torch.relu, torch.relu, {"x": torch.ones(8)}), {}, "a dict of inputs is a sweep"),
        ((torch.relu, torch.relu, {1: drawn(8), "1": drawn(9)}), {}, "read the same"),
        ((torch.relu, nn.LazyLinear(4), drawn(8)), {}, "call it once beforehand"),
        ((torch.ones(8), torch.relu, drawn(8)), {}, "must be a function or a module, not Tensor"),
        ((torch.relu, torch.relu, drawn(8)), {"rtoll": 1}, "nearest valid one is `rtol`"),
        ((torch.relu, torch.relu, drawn(8)), {"in_place": ["x"]}, "if the baseline overwrites it"),
        ((torch.relu, torch.relu, drawn(8)), {"dtypes": "int32"}, "`dtypes` goes by name"),
        ((torch.relu, torch.relu, drawn(8)), {"rounds": 0}, "rounds: expected `auto` or a count"),
        ((lambda x, y=threading.Lock(): x, torch.relu, drawn(8)), {}, "cannot be sent .*lock"),  # noqa: B008
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, options, message):
    with pytest.raises(fusebench.InputError, match=message):
        fusebench.check(*arguments, **options)


@pytest.mark.gpu
def test_a_triton_kernel_and_torch_compile_after_the_caller_has_used_the_gpu():
    triton = pytest.importorskip("triton")
    global tl
    import triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 256)], key=["count"])
    @triton.jit
    def kernel(x, y, count, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + places, 2 * tl.load(x + places, places < count), places < count)

    def twice(x):
        y = torch.empty_like(x)
        kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x))
        return y

    twice(x := torch.randn(4097, device="cuda"))
    candidates = {"triton": twice, "compiled": torch.compile(lambda x: x + x)}
    assert fusebench.check(candidates, lambda x: 2 * x, (x,)).gate == "pass"


def test_an_upstream_gradient_may_be_handed_on_but_not_overwritten(device):
    class Overwrites(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, skip):
            return 2 * x + skip

        @staticmethod
        def backward(ctx, upstream):
            for_skip = upstream.clone()
            return upstream.mul_(2), for_skip

    candidates = {"hands_on": lambda x, skip: skip + x * 2, "overwrites": Overwrites.apply}
    inputs = drawn((8, 8), (8, 8), device=device)
    result = fusebench.bench(
        candidates, lambda x, skip: 2 * x + skip, inputs, backward=True, rounds=1, **QUICK
    )
    assert list(result.table.failed_check) == ["", "", "inputs_unchanged"]
    assert "`upstream gradient of output`: its backward pass wrote" in result.table.problem[2]


@pytest.mark.gpu
def test_the_gates_values_trip_no_assertion_on_the_callers_gpu():
    def inputs():
        return torch.rand(64, device="cuda") * 0.9 + 0.05, torch.rand(64, device="cuda")

    def by_hand(p, y):
        return -(y * p.log() + (1 - y) * (-p).log1p()).mean()

    assert (
        fusebench.check(by_hand, lambda p, y: F.binary_cross_entropy(p, y), inputs).gate == "pass"
    )
    assert torch.ones(1, device="cuda").item() == 1


@pytest.mark.gpu
def test_a_cupy_kernel_that_has_run_gets_a_transposed_array_as_it_is():
    import cupy as cp

    twice = cp.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
    twice(x := cp.random.rand(8, 16, dtype=cp.float32).T)

    def ignores_strides(x):
        return 2 * cp.ndarray(x.shape, x.dtype, x.data)

    result = fusebench.bench([twice, ignores_strides], lambda x: x + x, (x,), rounds=1, **QUICK)
    assert list(outcomes(result).values()) == ["", "strides"]


def test_a_secret_among_the_arguments_stays_out_of_the_archive(tmp_path):
    def denied(x, hf_token, options):
        raise ValueError(f"denied {hf_token} and {options['password']} in {options['mode']}")

    inputs = torch.randn(8), "madeupword", {"password": "otherword", "mode": "nearest"}
    result = fusebench.bench(denied, lambda x, hf_token, options: x + x, inputs, rounds=1, **QUICK)
    problem = read_whole_run(result.save(tmp_path)).summary.problem[1]
    assert "denied <redacted> and <redacted> in nearest" in problem
