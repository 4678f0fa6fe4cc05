import copy
import io
import math
from unittest.mock import patch

import numpy as np
import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, scattered
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian

from spikefuse.errors import InputError
from spikefuse.spiking import LifLayer
from spikefuse.spiking.layer import fused

LEARNED = {"learn_decay": True, "learn_threshold": True}
SMOOTH = {
    "sigmoid": lambda x, slope: torch.sigmoid(slope * x),
    "arctan": lambda x, slope: torch.atan(math.pi / 2 * slope * x) / math.pi,
    "fast_sigmoid": lambda x, slope: x / (1 + slope * x.abs()),
}


def textbook(currents, voltage, logit, threshold, reset, surrogate, detach_reset):
    """Each spike is a step function plus a smooth one less its own value."""

    def fire(charged):
        smooth = SMOOTH[surrogate](charged - threshold, 3)
        spikes = (charged >= threshold) + (smooth - smooth.detach())
        return spikes, spikes.detach() if detach_reset else spikes

    trains = []
    for current in currents:
        owed = fire(voltage)[1] * threshold if reset == "subtract_late" else 0
        voltage = logit.sigmoid() * voltage + current - owed
        spikes, gate = fire(voltage)
        if reset != "subtract_late":
            voltage = voltage - gate * (threshold if reset == "subtract" else voltage - reset)
        trains.append(spikes)
    return torch.stack(trains), voltage


def with_gradients(outputs, leaves, **options):
    loss = sum((x * drawn(*x.shape, seed=5).to(x.device)).sum() for x in outputs)
    return [*(x.detach() for x in outputs), *torch.autograd.grad(loss, leaves, **options)]


def learned(where, decay=0.8, threshold=1.0, **options):
    return LifLayer(decay, threshold, **LEARNED, **options, fused=where.fused).to(where.device)


def assert_all_close(found, expected):
    for value, right in zip(found, expected, strict=True):
        assert_close(value, right, atol=1e-5 * max(1, right.abs().max().item()))


@pytest.mark.parametrize(
    ("reset", "expected"),
    [
        (0.0, [0, 1, 0, 1]),
        (0.25, [0, 1, 1, 1]),
        ("subtract", [0, 1, 1, 0]),
        ("subtract_late", [0, 1, 0, 1]),
    ],
)
def test_each_reset_gives_the_spikes_of_its_formula(reset, expected):
    layer = LifLayer(0.5, reset=reset, fused=False)
    assert layer(torch.full((4,), 0.875)).tolist() == expected


@pytest.mark.parametrize(
    ("shape", "decays", "thresholds", "rule"),
    [
        ((1, 1), (), (), (-0.25, "sigmoid", False)),
        ((37, 3, 344), (344,), (), (-0.25, "sigmoid", False)),
        ((17, 2, 3, 5), (3, 1), (2, 1, 5), ("subtract", "arctan", False)),
        ((16, 4, 9), (1, 9), (1,), ("subtract_late", "fast_sigmoid", False)),
        *(
            pytest.param((33, 4, 9), (), (9,), (reset, "arctan", True), marks=marks)
            for reset, marks in [
                (0.0, ()),
                ("subtract", pytest.mark.slow),
                ("subtract_late", pytest.mark.slow),
            ]
        ),
    ],
)
def test_outputs_and_gradients_equal_the_textbook_form(anywhere, shape, decays, thresholds, rule):
    options = dict(zip(("reset", "surrogate", "detach_reset"), rule, strict=True))
    decay = 0.5 + 0.4 * drawn(*decays, uniform=True)
    layer = learned(anywhere, decay, 0.5 + drawn(*thresholds, uniform=True), slope=3, **options)
    given = [drawn(*shape) + 0.2, drawn(*shape[1:], seed=1)]
    given = [scattered(x.to(anywhere.device)).requires_grad_() for x in given]
    leaves = [*given, layer.decay_logit, layer.threshold]
    wide = [x.detach().cpu().double().requires_grad_() for x in leaves]
    assert_close(layer.decay, decay)
    assert_all_close(
        with_gradients(layer.run(*given), leaves), with_gradients(textbook(*wide, **options), wide)
    )


def test_kernels_give_the_spikes_and_voltages_of_stock_torch_to_the_bit(anywhere):
    currents = drawn(40, 3, 100)
    currents[3, 0, :3] = torch.tensor([math.nan, math.inf, -math.inf])
    found = (
        LifLayer(0.83, fused=anywhere.fused).to(anywhere.device).run(currents.to(anywhere.device))
    )
    voltage, trains = torch.zeros(3, 100), []
    for current in currents:
        voltage = 0.83 * voltage + current
        trains.append(voltage >= 1)
        voltage = voltage.masked_fill(trains[-1], 0)
    assert_same(found[0], torch.stack(trains).float())
    assert_same(found[1], voltage)


def test_single_steps_and_parts_equal_one_run(anywhere):
    layer, currents = learned(anywhere), drawn(20, 2, 6).to(anywhere.device).requires_grad_()
    first, voltage = layer.run(currents[:17])
    trains = [*first]
    for current in currents[17:]:
        spikes, voltage = layer.step(current, voltage)
        trains.append(spikes)
    leaves = [currents, *layer.parameters()]
    assert_all_close(
        with_gradients([torch.stack(trains), voltage], leaves),
        with_gradients(layer.run(currents), leaves),
    )


@pytest.mark.parametrize("output", [0, 1])
def test_one_output_alone_trains_the_parameters_alone(anywhere, output):
    layer, currents = learned(anywhere), drawn(18, 8).to(anywhere.device)
    found = with_gradients([layer.run(currents)[output]], [*layer.parameters()])
    layer.fused = False
    assert_all_close(found, with_gradients([layer.run(currents)[output]], [*layer.parameters()]))


def test_a_penalty_on_the_gradient_has_a_gradient(anywhere):
    layer, results = learned(anywhere), []
    currents = drawn(5, 8).to(anywhere.device).requires_grad_()
    leaves = [currents, *layer.parameters()]
    for layer.fused in (anywhere.fused, False):
        spikes, voltage = layer.run(currents * layer.threshold, layer.run(currents)[1])
        gradients = with_gradients([spikes, voltage], leaves, create_graph=True)[2:]
        results.append([x.detach() for x in gradients] + with_gradients(gradients, leaves))
    assert_all_close(*results)


def test_under_autocast_spikes_are_narrow_and_the_voltage_is_not(anywhere):
    layer, weights = learned(anywhere), drawn(4, 8).to(anywhere.device).requires_grad_()
    with torch.autocast(anywhere.device, torch.bfloat16):
        narrow = drawn(9, 2, 4).to(anywhere.device) @ weights
        found = with_gradients(layer.run(narrow), [narrow, layer.threshold])
    assert [x.dtype for x in found] == [torch.bfloat16, torch.float32] * 2
    layer.fused, wide = False, narrow.detach().float().requires_grad_()
    expected = with_gradients(layer.run(wide), [wide, layer.threshold])
    assert_same(found[1], expected[1])
    for value, right in zip(found, expected, strict=True):
        assert_close(value, right, rtol=0.01, atol=0.01 * right.abs().max().item())


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (4,)])
def test_any_size_works(anywhere, shape):
    spikes, voltage = learned(anywhere).run(torch.ones(shape, device=anywhere.device))
    assert_same(spikes, torch.ones(shape))
    assert_same(voltage, torch.zeros(shape[1:]))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_it_compiles_to_one_graph_for_any_length(device, backend):
    layer = LifLayer(torch.full((6,), 0.8), **LEARNED, fused=True).to(device)

    def network(currents):
        spikes, voltage = layer.run(2 * currents)
        return spikes, *layer.step(spikes[-1], voltage)

    compiled = torch.compile(network, backend=backend, fullgraph=True, dynamic=True)
    for steps, stance in ((35, "default"), (50, "fail_on_recompile")):
        currents = drawn(steps, 2, 6).to(device).requires_grad_()
        leaves = [currents, *layer.parameters()]
        with (
            torch.compiler.set_stance(stance),
            patch.object(fused, "backward", wraps=fused.backward) as spy,
        ):
            found = with_gradients(compiled(currents), leaves)
        assert spy.call_count == 1  # the single step is left to the compiler
        assert_all_close(found, with_gradients(network(currents), leaves))


@pytest.mark.filterwarnings("ignore")
def test_tracers_and_transforms_see_the_whole_computation():
    layer, first, second = LifLayer(**LEARNED), drawn(3, 2, 4), 2 * drawn(3, 2, 4, seed=1)
    with torch.no_grad():
        assert_same(torch.jit.trace(layer, first)(second), layer(second))
    assert_same(torch.export.export(layer, (first,)).module()(second), layer(second))
    each = torch.vmap(torch.func.grad(lambda x: layer(x).sum()), 1, 1)(second)
    assert_close(each, torch.autograd.grad(layer(second.requires_grad_()).sum(), second)[0])


def test_derivatives_in_forward_mode_and_in_batches_equal_the_usual_ones(anywhere):
    layer, currents = learned(anywhere), drawn(4, uniform=True).to(anywhere.device)
    expected = jacobian(layer, currents)
    assert_close(jacobian(layer, currents, vectorize=True), expected)
    assert_close(torch.func.jacfwd(layer)(currents), expected)
    with forward_ad.dual_level(), torch.no_grad():
        spikes = layer(forward_ad.make_dual(currents, torch.ones_like(currents)))
        assert_close(forward_ad.unpack_dual(spikes).tangent, expected.sum(1))


def test_a_late_reset_owes_nothing_on_the_first_step(anywhere):
    layer = learned(
        anywhere, threshold=-0.5, reset="subtract_late", surrogate="fast_sigmoid", slope=3
    )
    spikes = layer(torch.full((1, 4), -1.5, device=anywhere.device))
    spikes.sum().backward()
    assert not spikes.any() and layer.threshold.grad.item() == pytest.approx(-4 / (1 + 3) ** 2)


def test_a_model_in_16_bits_keeps_its_neurons():
    layer = LifLayer(0.999, 1.001, learn_threshold=True).bfloat16()
    assert_close(torch.stack([layer.decay, layer.threshold]), torch.tensor([0.999, 1.001]))
    assert layer.double().threshold.dtype is torch.float64


def test_options_may_be_set_later():
    layer, currents = LifLayer(np.full(3, 0.9)), drawn(9, 3).requires_grad_()
    layer.reset, layer.surrogate, layer.slope = "subtract", "fast_sigmoid", 3
    with pytest.raises(InputError, match="`slope`"):
        layer.slope = -1
    with pytest.raises(AttributeError):
        layer.learn_decay = True
    made = LifLayer(reset="subtract", surrogate="fast_sigmoid", slope=3, fused=False)
    assert repr(layer) == repr(made)
    assert_all_close(*(with_gradients(x.run(currents), [currents]) for x in (layer, made)))


def test_float64_stays_float64():
    spikes, voltage = LifLayer(0.5).run(torch.tensor([1 - 1e-12], dtype=torch.float64))
    assert (spikes.item(), voltage.item()) == (0, 1 - 1e-12)


def test_a_layer_is_saved_and_copied_whole():
    layer, file = LifLayer(drawn(4, uniform=True), 0.5, learn_decay=True), io.BytesIO()
    spikes, other = layer(drawn(9, 4)), LifLayer(torch.full((4,), 0.5), learn_decay=True)
    other.load_state_dict(layer.state_dict())
    torch.save(layer, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert [name for name, _ in layer.named_parameters()] == ["decay_logit"]
    for same in (other, loaded, copy.deepcopy(layer)):
        assert_same(same(drawn(9, 4)), spikes)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: LifLayer(2.0), "from 0 to 1"),
        (lambda: LifLayer(1, learn_decay=True), "below 1"),
        (lambda: LifLayer(threshold=torch.tensor([math.nan])), "`threshold` must hold finite"),
        (lambda: LifLayer(reset="zero"), "`reset` is a voltage, `subtract`"),
        (lambda: LifLayer(surrogate="atan"), "`arctan`"),
        (lambda: LifLayer(reset=None), "`subtract`"),
        (lambda: LifLayer([0.9]), "a number or a tensor"),
        (lambda: LifLayer(torch.nn.Parameter(torch.ones(1))), "set `learn_decay`"),
        (lambda: LifLayer(fused=True)(torch.ones(1).double()), "no kernel for float64"),
        (lambda: LifLayer(slope=0), "`slope`"),
        (lambda: LifLayer()(torch.ones(2, 3).bool()), "`currents` must be float32"),
        (lambda: LifLayer()(torch.tensor(1.0)), "first axis"),
        (lambda: LifLayer(torch.ones(3))(torch.ones(3, 2)), r"`decay` has shape \[3\]"),
        (lambda: LifLayer(torch.ones(3))(torch.ones(3)), "one step"),
        (lambda: LifLayer().step(torch.ones(2, 3), torch.ones(3)), "`voltage` must have shape"),
        (lambda: LifLayer().to("meta")(torch.ones(2, 3)), "move it"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_it_stands_in_for_spikingjellys_neuron():
    neuron = pytest.importorskip("spikingjelly.activation_based.neuron")
    currents = drawn(20, 3, 5).requires_grad_()
    for theirs, ours in ((0.0, 0.0), (None, "subtract")):
        node = neuron.ParametricLIFNode(4.0, False, v_reset=theirs, step_mode="m")
        layer = LifLayer(1 - 1 / 4, learn_decay=True, reset=ours)
        *expected, of_leak = with_gradients([node(currents), node.v], [currents, node.w])
        found = with_gradients(layer.run(currents), [currents, layer.decay_logit])
        assert_all_close(found, [*expected, -of_leak])


def test_spikingjellys_leak_towards_its_reset_and_its_scaled_input_carry_over():
    neuron = pytest.importorskip("spikingjelly.activation_based.neuron")
    node, currents = neuron.LIFNode(4.0, v_reset=-0.5, step_mode="m"), 5 * drawn(20, 3, 5)
    spikes, voltage = LifLayer(1 - 1 / 4, 1 + 0.5).run(currents / 4)
    assert_all_close([spikes, voltage], [node(currents), node.v + 0.5])


def test_it_stands_in_for_snntorchs_neuron():
    snntorch = pytest.importorskip("snntorch")
    currents = drawn(20, 3, 5).requires_grad_()
    for theirs, ours in (("subtract", "subtract_late"), ("zero", 0.0)):
        node = snntorch.Leaky(0.9, learn_threshold=True, reset_mechanism=theirs)
        layer = LifLayer(learn_threshold=True, reset=ours, detach_reset=True, surrogate="arctan")
        spikes = torch.stack([node(current)[0] for current in currents])
        assert_all_close(
            with_gradients([layer(currents)], [currents, layer.threshold]),
            with_gradients([spikes], [currents, node.threshold]),
        )
