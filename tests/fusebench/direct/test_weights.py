"""What a callable holds: the gradients of its weights, their values, and running statistics."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fusebench
from fusebench.api.variations import fillings_of, variations_of, varied
from fusebench.api.weights import Holder, counterparts

QUICK = {"min_sample_seconds": 0, "allow_busy_gpu": True, "rounds": 1, "control": False}


def rows(candidates, baseline, shape, device, **options):
    def inputs():
        return (3 * torch.randn(shape, device=device) + 1,)

    table = fusebench.bench(candidates, baseline, inputs, explain=False, **QUICK, **options).table
    return table.set_index("arm")


class Normalised(nn.Module):
    """Under other names than torch's, and with a fault."""

    def __init__(self, fault=""):
        super().__init__()
        self.conv, self.fault = nn.Conv1d(4, 8, 3), fault
        self.beta, self.gamma = nn.Parameter(torch.zeros(8)), nn.Parameter(torch.ones(8))
        self.register_buffer("mean", torch.zeros(8))
        self.register_buffer("variance", torch.ones(8))

    def forward(self, x):
        gamma, beta, statistics = self.gamma, self.beta, (self.mean, self.variance)
        if self.fault == "no_bias":
            beta = None
        if self.fault == "no_update":
            statistics = [x.clone() for x in statistics]
        if self.fault == "half_gradient":
            gamma = (gamma + gamma.detach()) / 2
        return F.batch_norm(self.conv(x), *statistics, gamma, beta, self.training)


def models(*faults):
    stock = nn.Sequential(nn.Conv1d(4, 8, 3), nn.BatchNorm1d(8))
    candidates = {fault or "right": Normalised(fault) for fault in ("", *faults)}
    for candidate in candidates.values():
        candidate.conv.load_state_dict(stock[0].state_dict())
    return candidates, stock


def test_a_step_that_changes_nothing_yet_cannot_be_left_out(device):
    candidates, stock = models("no_bias", "no_update")
    before = copy.deepcopy(stock.state_dict())
    found = rows(candidates, stock, (16, 4, 32), device)
    assert {*found.gate} == {"pass"} and "wrong" not in found.findings["right"]
    assert "wrong with other values in the weights" in found.findings["no_bias"]
    assert "wrong in `eval()` mode" in found.findings["no_update"]
    assert "eval" not in found.findings["no_bias"] and "weights" not in found.findings["no_update"]
    torch.testing.assert_close(stock.state_dict(), before)


def test_the_gradients_of_weights_are_checked_even_if_one_vanishes(device):
    candidates, stock = models("half_gradient", "frozen")
    candidates["frozen"].gamma.requires_grad_(False)
    stock[1].unused = nn.Parameter(torch.randn(3))
    found = rows(candidates, stock, (16, 4, 32), device, backward=True)
    assert found.gate["right"] == "pass" and "wrong" not in found.findings["right"]
    assert "`grad_self.1.weight`" in found.problem["half_gradient"]
    assert "equals the baseline's `self.1.weight`" in found.problem["frozen"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_closure_has_weights_too(device, dtype):
    weight = torch.ones(64, device=device, dtype=dtype, requires_grad=True)

    def normalised(x):
        return F.rms_norm(x.to(dtype), (64,), eps=1e-6)

    candidates = {
        "right": lambda x: F.rms_norm(x.to(dtype), (64,), weight, 1e-6),
        "detached": lambda x: normalised(x) * weight.detach(),
        "squared": lambda x: normalised(x) * (weight * weight + 1) / 2,
    }
    inputs = (torch.randn(32, 64, device=device, dtype=dtype),)
    result = fusebench.bench(
        candidates, lambda x: normalised(x) * weight, inputs, backward=True, **QUICK
    )
    found = result.table.set_index("arm")
    assert found.gate["right"] == "pass", found.problem["right"]
    assert "wrong" not in found.findings["right"]
    assert "`grad_weight_1`" in found.problem["detached"]
    assert "wrong with other values in the weights" in found.findings["squared"]
    assert weight.grad is None and weight.dtype == dtype and (weight == 1).all()


def test_an_output_that_is_named_like_a_gradient_keeps_its_layout_finding():
    candidate = {"transposed": lambda x: {"grad_y": (2 * x).T.contiguous().T}}
    found = rows(candidate, lambda x: {"grad_y": 2 * x}, (8, 8), "cpu")
    assert "`grad_y` is transposed" in found.findings["transposed"]


class TwoNorms(nn.Module):
    def __init__(self, names=("first", "second"), used=(0, 1)):
        super().__init__()
        self.names = [names[place] for place in used]
        for name in names:
            setattr(self, name, nn.LayerNorm(16))
        self.register_buffer("ones", torch.ones(16) if names[0] == "a" else None)

    def forward(self, x):
        first, second = (getattr(self, name) for name in self.names)
        y = second(x + first(x).sin())
        return y if self.ones is None else y * self.ones


def test_one_norm_cannot_stand_for_another_but_names_are_free(device):
    candidates = {
        "wrapped": nn.Sequential(TwoNorms()),
        "renamed": TwoNorms(("a", "b"), (1, 0)),
        "twice": TwoNorms(used=(0, 0)),
    }
    found = rows(candidates, TwoNorms(), (8, 16), device).findings
    assert "takes one for another" in found["twice"]
    assert "wrong" not in found["wrapped"] + found["renamed"]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList(nn.Linear(16, 16) for _ in range(3))
        self.out = nn.utils.parametrizations.weight_norm(nn.Linear(16, 4))
        self.dropout = nn.Dropout(0.5)

    def forward(self, x):
        q, k, v = (part(x) for part in self.parts)
        return self.out(self.dropout((q @ k.mT / 4).softmax(-1)) @ v)


class Packed(nn.Module):
    def __init__(self, stock):
        super().__init__()
        self.weight = nn.Parameter(torch.cat([x.weight for x in stock.parts]).t().contiguous())
        self.bias, self.out = nn.Parameter(torch.cat([x.bias for x in stock.parts])), stock.out

    def forward(self, x):
        q, k, v = (x @ self.weight + self.bias).chunk(3, -1)
        return self.out(F.scaled_dot_product_attention(q, k, v, dropout_p=0.5))


def test_packed_and_parametrised_weights_and_any_dropout_fit(device):
    stock = Attention().to(device)
    candidates = {"packed": Packed(stock), "held": lambda x: stock(x)}
    found = rows(candidates, stock, (2, 8, 16), device, backward=True)
    assert {*found.problem} == {""} and "transposed" not in found.findings["packed"]
    assert {*rows(stock, Packed(stock), (2, 8, 16), device).problem} == {""}


@pytest.mark.parametrize(
    "pack",
    [
        lambda x: torch.stack(x),
        lambda x: torch.stack(x).mT.contiguous(),
        lambda x: torch.stack(x, 1).flatten(0, 1),
        lambda x: torch.stack([torch.cat(x[:2]), torch.cat(x[2:])]),
    ],
)
def test_each_weight_is_found_in_a_packed_one(pack):
    baseline = {f"weight_{n}": torch.randn(6, 5) for n in range(4)}
    packed = pack(list(baseline.values()))
    found, _ = counterparts(baseline, {"all": packed})
    torch.testing.assert_close({name: x.view(packed) for name, x in found.items()}, baseline)


def test_weights_are_paired_by_identity_then_by_name_then_in_order():
    ones = [torch.ones(3) for _ in range(6)]
    baseline = {"self.a": ones[0], "self.b": ones[1], "self.c": ones[2], "self.d": torch.zeros(3)}
    own = {"self.x": ones[3][None], "self.in.b": ones[4], "self.y": ones[2], "self.d": ones[5]}
    found, guessed = counterparts(baseline, own)
    names = {name[5:]: place.name[5:] for name, place in found.items()}
    assert names == {"a": "x", "b": "in.b", "c": "y"} and guessed == ["self.a"]


@pytest.mark.parametrize("value", [0, 1, 0.1])
def test_only_the_baselines_fillings_change_and_alike_in_any_shape_and_type(value):
    stock, own = Holder.of(nn.PReLU(16, value)), Holder.of(nn.Module())
    own.function.scale = nn.Parameter(torch.full((1, 16), value, dtype=torch.bfloat16))
    own.function.register_buffer("scratch", torch.zeros(5))
    (variation,) = variations_of(stock, fillings := fillings_of(stock))
    weight, scale = varied(stock, variation, fillings, {}).weight, own.function.scale
    varied(own, variation, fillings, {})
    assert len(weight.unique()) > 8 and torch.equal(scale[0].float(), weight)
    assert not own.function.scratch.any()
