"""What the operation refuses, and how `fused` chooses a backend."""

import numpy as np
import pytest
import torch
from tests.support.currents import assert_agree, random_problem

from spikefuse.choices import parse_fused
from spikefuse.currents import Shadow, fused_availability, recurrent_currents
from spikefuse.currents.cpu import CpuBackend
from spikefuse.currents.plain import PlainBackend
from spikefuse.currents.selection import select_backend
from spikefuse.errors import InputError
from spikefuse.runtime import CompileError, UnsupportedDtypeError, load_cpu


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("weights", lambda x: x[:-1]),
        ("weights", lambda x: x[:, None]),
        ("weights", lambda x: x.detach().numpy()),
        ("weights", lambda x: x.to("meta")),
        ("basis", lambda x: x[:-1]),
        ("basis", lambda x: x[:, :0]),
        ("basis", lambda x: x.half()),
        ("spikes", lambda x: x[:, :-1]),
        ("spikes", lambda x: x[0]),
        ("spikes", lambda x: x.bool()),
        ("spikes", lambda x: x.to_sparse()),
    ],
)
def test_an_error_names_the_argument_even_after_a_good_call(name, spoil, fused):
    problem = random_problem()
    good = dict(zip(("spikes", "weights", "basis"), problem.operands(), strict=True))
    good.update(connectivity=problem.connectivity(), fused=fused)
    recurrent_currents(**good)
    with pytest.raises(InputError, match=f"^`{name}` "):
        recurrent_currents(**{**good, name: spoil(good[name])})


def test_a_shadow_of_another_network_is_refused():
    problem = random_problem()
    spikes, weights, basis = problem.operands()
    shadow = Shadow(weights, problem.connectivity())
    with pytest.raises(InputError, match="another Connectivity"):
        recurrent_currents(spikes, shadow, basis, problem.connectivity())


@pytest.mark.parametrize(
    "auto",
    ["auto", b"auto", np.str_("auto"), np.bytes_("auto"), np.array("auto"), np.array(b"auto")],
)
def test_spellings_of_auto(auto):
    assert parse_fused(auto) == "auto"


@pytest.mark.parametrize(
    "value", [0, 1, np.True_, np.False_, np.array(True), None, "true", np.array(["auto"])]
)
def test_other_selectors_are_refused(value):
    with pytest.raises(InputError, match="`fused` is"):
        parse_fused(value)


def test_the_selector_chooses_the_backend():
    connectivity = random_problem().connectivity()
    backends = [
        type(select_backend(connectivity, mode, torch.float32, torch.float32, 4))
        for mode in (False, True, "auto")
    ]
    assert backends == [PlainBackend, CpuBackend, CpuBackend]


def test_float64_is_an_error_when_fusion_is_required_and_plain_otherwise(device):
    problem = random_problem(dtype=torch.float64)
    problem.weights = problem.weights.double()
    with pytest.raises(UnsupportedDtypeError, match=r"compute dtype .*64 and master dtype .*64"):
        problem.solve(device, True)
    assert_agree(problem.solve(device, "auto"), problem.answers(), atol=1e-12)


def test_without_a_compiler_auto_falls_back_and_says_why(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    load_cpu.cache_clear()
    problem = random_problem()
    assert "no-such-compiler" in fused_availability(problem.connectivity()).reason
    assert_agree(problem.solve("cpu", "auto"), problem.answers())
    with pytest.raises(CompileError):
        problem.solve("cpu", True)
    with pytest.raises(UnsupportedDtypeError):  # the dtype is named, whatever else is missing
        random_problem(dtype=torch.float64).solve("cpu", True)


def test_backward_computes_only_the_gradient_that_is_required(monkeypatch):
    asked, backward = [], CpuBackend.backward
    monkeypatch.setattr(CpuBackend, "backward", lambda *a: asked.append(backward(*a)) or asked[-1])
    problem = random_problem()
    for frozen in (0, 1):
        operands = problem.operands()
        operands[frozen].requires_grad_(False)
        recurrent_currents(*operands, problem.connectivity(), fused=True).sum().backward()
    assert [[x is None for x in gradients] for gradients in asked] == [[True, False], [False, True]]


def test_lazy_zeros_and_lazy_negation_are_read_as_their_values(device):
    problem = random_problem()
    spikes, weights, basis = problem.operands(device)
    negated = [torch._neg_view(-tensor) for tensor in (spikes, weights, basis)]
    currents = recurrent_currents(*negated, problem.connectivity(device), fused=True)
    assert_agree([currents], problem.answers()[:1])
    gradients = torch.autograd.grad(currents.sgn().sum(), (spikes, weights))
    assert not any(gradient.any() for gradient in gradients)
