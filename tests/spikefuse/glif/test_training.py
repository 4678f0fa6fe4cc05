"""Optimizers, mixed precision, and the life of a model."""

import copy
import gc
import io
import math
import weakref

import pytest
import torch
from tests.support.glif import assert_agree, random_inputs, random_network
from torch.nn.utils import prune

from spikefuse.glif import ExponentiatedAdam, Model, Trainer

NETWORK = random_network()


def rate_loss(model, inputs, target_hz=20):
    return (model(inputs, record=()).rates_hz.mean(0) - target_hz).square().mean()


def test_plain_and_fused_train_alike_to_a_target_rate(device):
    inputs = random_inputs(NETWORK, 50, 4, device)
    curves = []
    for fused, dtype in ((False, torch.float32), (True, torch.float32), (True, torch.float16)):
        model = Model(NETWORK, fused=fused).to(device)
        optimizer = torch.optim.Adam(model.parameters(), 0.1)
        trainer = Trainer(model, optimizer, dtype, initial_scale=2**4)
        curves.append(
            [trainer.step(lambda m=model: rate_loss(m, inputs)).item() for _ in range(40)]
        )
        assert model(inputs).rates_hz.mean().item() == pytest.approx(20, abs=3)
    plain, *others = torch.tensor(curves)
    assert plain[-1] < plain[0] / 40
    for curve in others:
        assert ((curve - plain).abs() < 0.01 * plain[0] + 0.1 * plain).all()


@pytest.mark.parametrize("fused", [False, True])
def test_float16_gradients_underflow_unless_the_trainer_scales_them(torch_kernels, fused):
    model = Model(NETWORK, fused=fused).to(torch_kernels)
    inputs = random_inputs(NETWORK, 20, 2, torch_kernels)
    forced = model(inputs).spikes

    def tiny_loss():
        return 1e-9 * model(inputs, forced=forced).rates_hz.mean()

    (expected,) = torch.autograd.grad(tiny_loss(), model.recurrent_weights)
    with torch.autocast(torch_kernels, torch.float16):
        loss = tiny_loss()
    assert expected.any() and not torch.autograd.grad(loss, model.recurrent_weights)[0].any()

    trainer = Trainer(model, torch.optim.SGD(model.parameters(), 0), torch.float16)
    trainer.step(tiny_loss)
    assert trainer.scaler.get_scale() == 2**15
    assert_agree({0: model.recurrent_weights.grad}, {0: expected}, 0.05)


@pytest.mark.parametrize("kind", [torch.optim.Adam, ExponentiatedAdam])
def test_an_overflow_skips_the_step_and_halves_the_scale(torch_kernels, kind):
    model = Model(NETWORK, fused=True).to(torch_kernels)
    inputs, before = random_inputs(NETWORK, 15, 2, torch_kernels), copy.deepcopy(model.state_dict())
    trainer = Trainer(model, kind(model.parameters()), torch.float16, initial_scale=2**40)
    trainer.step(lambda: rate_loss(model, inputs))
    assert trainer.scaler.get_scale() == 2**39
    assert_agree(model.state_dict(), before, 0)


def test_only_float16_is_scaled():
    model = Model(NETWORK)
    for dtype in (torch.float32, torch.bfloat16):
        assert not Trainer(model, torch.optim.SGD(model.parameters()), dtype).scaler.is_enabled()


def test_weights_keep_their_first_sign_inside_a_larger_module():
    model, inputs = Model(NETWORK, fused=True), random_inputs(NETWORK, 20, 2)
    first = {name: x.clone() for name, x in model.named_parameters()}
    trainer = Trainer(torch.nn.Sequential(model), torch.optim.Adam(model.parameters(), 1))
    for target_hz in (0, 500, 0):
        trainer.step(lambda hz=target_hz: rate_loss(model, inputs, hz))
        for name, weights in model.named_parameters():
            assert (weights * first[name] >= 0).all()
    assert (model.recurrent_weights == 0).any()
    assert torch.equal(model.input_weights["fixed"], first["input_weights.fixed"])


def test_signs_survive_a_model_made_without_storage():
    model, weights = Model(NETWORK), Model(NETWORK).state_dict()
    model.to("meta").to_empty(device="cpu").load_state_dict(weights)
    model.constrain_signs()
    assert_agree(model.state_dict(), weights, 0)


def test_the_signs_of_pruned_weights_are_refused():
    model = prune.random_unstructured(Model(NETWORK), "recurrent_weights", 0.5)
    with pytest.raises(ValueError, match="pruned"):
        model.constrain_signs()


def test_a_nan_voltage_reaches_the_gradient(torch_kernels):
    model = Model(NETWORK, fused=True).to(torch_kernels)
    model.input_weights["fixed"].fill_(torch.nan)
    rate_loss(model, random_inputs(NETWORK, 12, 1, torch_kernels)).backward()
    assert model.input_weights["trained"].grad.isnan().any()


def test_a_second_derivative_is_refused():
    model = Model(NETWORK, fused=True)
    total = model(random_inputs(NETWORK, 5, 1)).rates_hz.sum()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(total, model.recurrent_weights, create_graph=True)


def test_a_state_can_be_saved_and_moved():
    state, file = Model(NETWORK)(random_inputs(NETWORK, 15, 2)).state.detach(), io.BytesIO()
    torch.save(state, file)
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert_agree(loaded._asdict(), state._asdict(), 0)
    assert all(x.is_meta for x in loaded.to("meta"))
    assert loaded.to(torch.float64).refractory.dtype == torch.int32


def test_exponentiated_adam_changes_sizes_by_a_share():
    weights = torch.nn.Parameter(torch.tensor([2.0, -2.0, 0.0, 1e-3]))
    optimizer = ExponentiatedAdam([weights], lr=0.1)
    for _ in range(3):  # with a steady gradient, each of Adam's steps is the learning rate
        weights.grad = torch.tensor([5.0, 5.0, 5.0, -1e-4])
        optimizer.step()
        state = optimizer.state_dict()
        optimizer = ExponentiatedAdam([weights])
        optimizer.load_state_dict(state)
    expected = [2 * math.exp(-0.3), -2 * math.exp(0.3), 0, 1e-3 * math.exp(0.3)]
    assert weights.tolist() == pytest.approx(expected, rel=1e-5)


def fused_adam_step(model, inputs):
    rate_loss(model, inputs).backward()
    torch.optim.Adam(model.parameters(), 0.3, fused=True).step()


EDITS = {
    "fused optimizer": fused_adam_step,
    "in place": lambda model, _: model.input_weights["fixed"].mul_(3),
    "through data": lambda model, _: model.recurrent_weights.data.neg_(),
    "state dict": lambda model, _: model.load_state_dict(
        {name: 2 * x for name, x in model.state_dict().items()}
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_no_copy_of_the_weights_outlives_an_edit(torch_kernels, edit):
    model, fresh = (Model(NETWORK, fused=True).to(torch_kernels) for _ in range(2))
    inputs = random_inputs(NETWORK, 15, 2, torch_kernels)

    def results(model):
        with torch.autocast(torch_kernels, torch.float16):
            voltage = model(inputs).state.voltage
        return dict(
            enumerate([voltage, *torch.autograd.grad(voltage.sum(), model.recurrent_weights)])
        )

    before = results(model)
    EDITS[edit](model, inputs)
    fresh.load_state_dict(model.state_dict())
    after = results(model)
    assert_agree(after, results(fresh), 1e-3)
    assert (after[0] - before[0]).abs().max() > 0.1


def test_an_edit_between_the_passes_is_an_error():
    model = Model(NETWORK, fused=True)
    loss = rate_loss(model, random_inputs(NETWORK, 5, 1))
    model.constrain_signs()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_state_dict_holds_only_the_weights_and_copies_run_alone(device):
    model, inputs = Model(NETWORK, fused=True).to(device), random_inputs(NETWORK, 15, 2, device)
    expected, file = model(inputs).spikes, io.BytesIO()
    assert list(model.state_dict()) == [
        "recurrent_weights",
        "input_weights.fixed",
        "input_weights.trained",
    ]
    torch.save(model, file)
    copies = [copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)]
    model.close()
    assert all(torch.equal(other(inputs).spikes, expected) for other in copies)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("ending", ["close", "drop", "move"])
def test_the_edges_are_freed_without_the_cycle_collector(device, fused, ending):
    model, inputs = Model(NETWORK, fused=fused).to(device), random_inputs(NETWORK, 5, 2, device)
    gc.disable()
    try:
        rate_loss(model, inputs).backward()
        edges = [weakref.ref(x.csr.words) for x in model._wiring.pathways]
        if ending == "close":
            pending = rate_loss(model, inputs)
            model.close()
            for use in (pending.backward, lambda m=model: m(inputs)):
                with pytest.raises(RuntimeError, match="is closed"):
                    use()
        elif ending == "move":
            model.to("meta")
        else:
            del model
        assert [x() for x in edges] == [None] * 3
    finally:
        gc.enable()


def test_a_model_first_run_in_inference_mode_still_trains(device):
    model, inputs = Model(NETWORK, fused=True).to(device), random_inputs(NETWORK, 15, 2, device)
    for model.fused in (True, False):
        with torch.inference_mode():
            expected = rate_loss(model, inputs)
        loss = rate_loss(model, inputs)
        assert loss == expected and torch.autograd.grad(loss, model.recurrent_weights)[0].any()


def test_a_compiled_function_may_call_the_model(device):
    model, inputs = Model(NETWORK, fused=True).to(device), random_inputs(NETWORK, 15, 2, device)
    losses = [f(model, inputs) for f in (torch.compile(rate_loss, backend="aot_eager"), rate_loss)]
    found, expected = (torch.autograd.grad(x, model.recurrent_weights)[0] for x in losses)
    assert_agree({0: found}, {0: expected}, 1e-5)
