"""Wrong arguments of the catalogue's functions are refused before any launch."""

import math

import pytest
import torch
from tests.support.emulator.tensors import emulated

from spikefuse import sat, similarity, spiking, ternary
from spikefuse.errors import InputError
from spikefuse.spiking import Lif, Poisson, State, Stdp, Traces
from spikefuse.tensors import Kernels

V, M = torch.zeros(4), torch.zeros(4, 4)
R, PACKED, FORMULA = V.int(), ternary.pack(M), sat.Formula([[1, 2]])
CALLS = {
    spiking.poisson_encode: (V, 0),
    spiking.lif_step: (V, R, V),
    spiking.lif_step_weighted: (V, R, M, V),
    spiking.spike_rate: (V, V),
    spiking.reset_membrane: (V, R),
    spiking.bias_logits: (V, V, 1),
    spiking.membrane_speed: (V, V, 1),
    spiking.routing_entropy: (M,),
    spiking.lif_run: (M, State(V, R, V)),
    spiking.stdp_step: (M, V, V, Traces(V, V)),
    similarity.cosine_scores: (M, M),
    similarity.cosine_top_k: (M, M, 1),
    ternary.linear: (V, PACKED),
    ternary.matmul: (PACKED, M),
}
SPOILERS = {
    "dtype": lambda x: x.double(),
    "array": lambda x: x.numpy(),
    "sparse": lambda x: x.to_sparse(),
    "shape": lambda x: x.new_zeros(3, 5, 3),
    "device": lambda x: x.to("meta"),
}


@pytest.fixture(autouse=True)
def no_launch(monkeypatch):
    monkeypatch.setattr(Kernels, "launch", lambda *_, **__: pytest.fail("a kernel was launched"))
    with emulated():
        yield


# A lone tensor has nothing to disagree with.
ALONE = {
    (spiking.poisson_encode, "shape"),
    (spiking.poisson_encode, "device"),
    (spiking.routing_entropy, "device"),
}


@pytest.mark.parametrize(
    ("function", "fault"), [(x, y) for x in CALLS for y in SPOILERS if (x, y) not in ALONE]
)
def test_each_tensor_is_checked(function, fault):
    arguments = CALLS[function]
    for place in (n for n, x in enumerate(arguments) if isinstance(x, torch.Tensor)):
        with pytest.raises(InputError, match=r"^`[\w.]+` (must|is on)"):
            function(*arguments[:place], SPOILERS[fault](arguments[place]), *arguments[place + 1 :])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: spiking.lif_step(V[:1].expand(4), R, V), "elements share memory"),
        (lambda: spiking.lif_step(V, R, V.clone().requires_grad_()), "no gradient"),
        (lambda: spiking.lif_step(V, R, V, neuron=Lif(V[:3])), r"broadcast to \[4\]"),
        (lambda: spiking.lif_step(V, R, V, neuron=Lif(refractory_steps=V)), "must be int32"),
        (lambda: spiking.lif_step(V, R, V, spike_dtype=torch.float64), "`spike_dtype`"),
        (lambda: spiking.lif_run(M, neuron=Lif(V.clone().requires_grad_())), "`decay` can get no"),
        (lambda: spiking.lif_run(V[0]), "first axis"),
        (lambda: spiking.lif_run(M, (V, R, V)), "`state` must be"),
        (lambda: spiking.lif_run(M, smoothing=1.5), "from 0 to 1"),
        (lambda: Lif(decay=math.nan), "finite"),
        (lambda: Lif(threshold=1e39), "fit a float32"),
        (lambda: Lif(refractory_steps=-1), "whole number"),
        (lambda: Poisson(seed=-1), "`seed`"),
        (lambda: Stdp(lowest=3), "above `highest`"),
        (lambda: spiking.stdp_step(M, V, V, Traces(V, V), -1), "at least 0"),
        (lambda: spiking.stdp_step(M, V, V, Traces(V, V), math.inf), "finite"),
        (lambda: spiking.stdp_step(M, V, V, Traces(V, V[:3])), "`traces.post`"),
        (lambda: similarity.cosine_top_k(M, M, -1), "`k`"),
        (lambda: similarity.cosine_scores(M[:, :0], M[:, :0]), "at least 1"),
        (lambda: ternary.pack(M + 2), r"\[0, 0\] is 2"),
        (lambda: ternary.pack(M, M), r"`scales` must have shape \[4, 1\]"),
        (lambda: ternary.pack(M, group_size=0), "`group_size`"),
        (lambda: ternary.quantise(M + math.nan), "must be finite"),
        (lambda: ternary.Packed(PACKED.words, PACKED.scales, 17), "`words` must have shape"),
        (lambda: ternary.unpack_bytes(R.byte(), 17), "`data` must have shape"),
        (lambda: sat.Formula([[1], [0]]), "clause 1 has 0"),
        (lambda: sat.Formula([[1.5]]), "clause 0 has 1.5"),
        (lambda: sat.Formula([[3]], 2), "from 1 to 2"),
        (lambda: sat.Formula([1, 2]), "list of clauses"),
        (lambda: sat.WalkSat(2), "from 0 to 1"),
        (lambda: sat.Walkers(FORMULA, 0, device="cpu"), "`walkers`"),
        (lambda: sat.Walkers(FORMULA, rule="walksat"), "`rule`"),
        (lambda: sat.false_clauses(FORMULA, V.bool()), r"shape \[..., 2\]"),
        (lambda: sat.solve(FORMULA, seconds=0), "`seconds`"),
    ],
)
def test_other_arguments(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
