"""The registered operators, torch.compile and autocast."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import weakref

import pytest
import torch
from tests.support.currents import assert_agree, random_problem

from spikefuse.currents import Shadow, input_currents, recurrent_currents
from spikefuse.errors import InputError

SPOILED_SIZES = [
    ("spikes", lambda x: x[:, :-1]),
    ("weights", lambda x: x[:-1]),
    ("weights", lambda x: x[:, None]),
    ("basis", lambda x: x[:-1]),
    ("basis", lambda x: x[:, :0]),
]
SPOILED_KINDS = [
    ("spikes", lambda x: x[0]),
    ("spikes", lambda x: x.bool()),
    ("weights", lambda x: x.to("meta")),
    ("basis", lambda x: x[0]),
    ("basis", lambda x: x.half()),
]


@pytest.fixture(autouse=True)
def no_graphs_from_other_tests():
    torch.compiler.reset()


def compiled(function=recurrent_currents, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


class Model:
    def __init__(self, device, **sizes):
        self.problem = random_problem(**sizes)
        self.connectivity = self.problem.connectivity(device)
        self.spikes, self.weights, self.basis = self.problem.operands(device)
        self.shadow = Shadow(self.weights, self.connectivity)
        self.upstream = self.problem.upstream.to(device)

    def forward(self, function, shadow=True, fused=True):
        weights = self.shadow if shadow else self.weights
        return function(self.spikes, weights, self.basis, self.connectivity, fused=fused)

    def gradients(self, currents):
        return torch.autograd.grad(currents, (self.spikes, self.weights), self.upstream)

    def check(self, function, **options):
        self.problem.weights = self.weights.detach().to("cpu", copy=True)
        currents = self.forward(function, **options)
        assert_agree((currents, *self.gradients(currents)), self.problem.answers())

    def arguments(self, fused=True):
        """Those of the registered operator."""
        return {
            "spikes": self.spikes,
            "weights": self.weights,
            "basis": self.basis,
            "connectivity": self.connectivity.handle,
            "shadow": self.shadow.handle if fused else None,
            "neurons": self.connectivity.neuron_count,
            "fused": fused,
        }


@pytest.mark.parametrize(
    ("fused", "dtype", "wanted"),
    [(False, torch.float32, (True, False)), (True, torch.bfloat16, (False, True))],
)
def test_opcheck(device, fused, dtype, wanted):
    # One edge, so that the order of a GPU's atomics cannot set two runs apart.
    model = Model(device, edges=1, rate=1, dtype=dtype)
    arguments = tuple(model.arguments(fused).values())
    forward = torch.library.opcheck(torch.ops.spikefuse.currents, arguments)
    model.spikes.requires_grad = model.weights.requires_grad = False  # no second derivative
    arguments = (model.upstream, *arguments, *wanted)
    backward = torch.library.opcheck(torch.ops.spikefuse.currents_backward, arguments)
    assert {*forward.values(), *backward.values()} == {"SUCCESS"}


@pytest.mark.parametrize(("fused", "shadow"), [(False, True), (True, False), ("auto", True)])
def test_one_graph_serves_every_batch_and_network(device, fused, shadow):
    function = compiled(dynamic=True)
    Model(device).check(function, fused=fused, shadow=shadow)
    with torch.compiler.set_stance("fail_on_recompile"):
        for sizes in ({"seed": 1}, {"batch": 9}, {"neurons": 31, "columns": 33, "edges": 500}):
            Model(device, **sizes).check(function, fused=fused, shadow=shadow)


def test_input_currents_give_counts_their_gradient(device):
    model = Model(device)
    currents = model.forward(compiled(input_currents))
    currents.backward(model.upstream)
    assert_agree((currents, model.spikes.grad, model.weights.grad), model.problem.answers())


def test_inductor_caches_no_network(device):
    from torch._dynamo.utils import counters

    first, second = Model(device), Model(device, seed=1)
    function = compiled(backend="inductor")
    first.check(function)
    second.check(function)
    torch.compiler.reset()
    counters.clear()
    second.check(compiled(backend="inductor"))
    assert counters["inductor"]["fxgraph_cache_hit"]


def test_a_shadow_sees_edits_inside_an_inductor_graph(device):
    def call_then_edit(spikes, shadow, *others, fused):
        currents = recurrent_currents(spikes, shadow, *others, fused=fused)
        shadow.weights.copy_(shadow.weights + currents[0, 0])
        return currents

    model = Model(device)
    quick_build = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    with torch.no_grad(), torch._inductor.config.patch(quick_build):
        assert model.forward(compiled(call_then_edit, "inductor"))[0, 0] != 0
    model.check(recurrent_currents)


def test_a_shadow_is_kept_until_the_masters_change(device):
    model, function = Model(device), compiled()
    module = torch.nn.Module()
    module.register_buffer("weights", model.weights)
    model.weights.grad = torch.ones_like(model.weights)
    optimizer = torch.optim.Adam([model.weights], lr=0.1, fused=True)
    model.check(function)
    for change in (
        optimizer.step,
        lambda: model.weights.detach().mul_(-2),
        lambda: module.load_state_dict({"weights": model.weights.detach().flip(0)}),
    ):
        change()
        model.check(function)

    model.weights.data.neg_()  # unseen, so the old gradient shows that the copy is in use
    assert_agree(model.gradients(model.forward(function))[:1], model.problem.answers()[1:2])
    model.shadow.invalidate()
    model.check(function)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_outlives_its_original(device, clone):
    original, function = Model(device), compiled()
    original.check(function)
    duplicate = clone(original)
    original.connectivity.close()
    duplicate.check(function)


@pytest.mark.parametrize("message", ["is closed", "no living Connectivity"])
def test_graphs_do_not_hold_a_closed_or_dropped_network(device, message):
    model, function = Model(device), compiled()
    model.check(function)
    currents, words = model.forward(function), weakref.ref(model.connectivity.csr.words)
    if message == "is closed":
        model.connectivity.close()
        with pytest.raises(RuntimeError, match=message):
            model.forward(function)
    else:
        del model.connectivity, model.shadow
        gc.collect()
    assert words() is None
    with pytest.raises(RuntimeError, match=message):
        model.gradients(currents)


def test_a_dropped_shadow_does_not_stop_the_backward_pass(device):
    model = Model(device)
    currents = model.forward(compiled())
    del model.shadow
    gc.collect()
    assert_agree(model.gradients(currents), model.problem.answers()[1:])


def test_compiled_errors_name_the_argument(device):
    model, function = Model(device), compiled(dynamic=True)
    good = {"spikes": model.spikes.detach(), "weights": model.weights.detach()}
    good.update(basis=model.basis, connectivity=model.connectivity, fused=True)
    function(**good)
    for name, spoil in SPOILED_SIZES:
        with pytest.raises(InputError, match=f"^`{name}` must have shape"):
            function(**{**good, name: spoil(good[name])})
    for name, spoil in SPOILED_KINDS:  # found while tracing, so torch wraps them
        with pytest.raises(RuntimeError, match=f"'`{name}` (must|is) "):
            function(**{**good, name: spoil(good[name])})


def test_a_cached_graph_refuses_a_shadow_of_another_network(device):
    model, function = Model(device), compiled()
    model.forward(function)
    model.shadow = Model(device).shadow
    with pytest.raises((InputError, RuntimeError), match="another Connectivity"):
        model.forward(function)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        *SPOILED_SIZES,
        *SPOILED_KINDS,
        ("spikes", lambda x: x.to_sparse()),
        ("connectivity", lambda x: x.float()),
        ("connectivity", lambda x: x.to("meta")),
        ("connectivity", lambda x: x - 1),
        ("shadow", lambda x: x[:0]),
        ("neurons", lambda x: x - 1),
        ("upstream", lambda x: x[:-1]),
        ("upstream", lambda x: x.half()),
        ("upstream", lambda x: x.to("meta")),
    ],
)
def test_the_operators_check_direct_calls(device, name, spoil):
    model = Model(device)
    arguments = {**model.arguments(), "upstream": model.upstream}
    arguments[name] = spoil(arguments[name])
    refused = pytest.raises((InputError, RuntimeError), match=f"^`{name}` ")
    with refused:
        torch.ops.spikefuse.currents_backward(**arguments, for_spikes=True, for_weights=True)
    if name != "upstream":
        del arguments["upstream"]
        with refused:
            torch.ops.spikefuse.currents(**arguments)


def test_the_operators_read_their_own_weights_in_any_strides(device):
    model = Model(device)
    model.shadow = Shadow(torch.ones(1, device=device), model.connectivity)
    model.spikes, model.basis, model.upstream = (
        x.T.contiguous().T for x in (model.spikes, model.basis, model.upstream)
    )
    model.check(lambda *_, fused: torch.ops.spikefuse.currents(**model.arguments()))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_autocast_sets_the_compute_dtype_and_leaves_the_masters(device, wrap, fused):
    model = Model(device, dtype=torch.bfloat16)
    model.spikes, model.basis = model.spikes.detach().half().requires_grad_(), model.basis.float()
    with torch.autocast(device, torch.bfloat16):
        currents = model.forward(wrap(recurrent_currents), fused=fused)
    by_spike, by_weight = model.gradients(currents)
    assert (currents.dtype, by_weight.dtype) == (torch.bfloat16, torch.float32)
    assert_agree((currents, by_spike.bfloat16(), by_weight), model.problem.answers())


def test_autocast_leaves_float64(device):
    with torch.autocast(device, torch.bfloat16):
        currents = Model(device, dtype=torch.float64).forward(recurrent_currents, fused=False)
    assert currents.dtype == torch.float64


def test_importing_loads_no_compiler():
    code = "import sys, spikefuse.currents; sys.exit('torch._dynamo' in sys.modules)"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0
