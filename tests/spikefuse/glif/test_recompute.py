"""Replaying steps in the backward pass changes the memory, and not the gradients."""

import weakref

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.glif import assert_agree, busy_state, random_inputs, random_network

from spikefuse.errors import InputError
from spikefuse.glif import Model, Options, State
from spikefuse.glif.launches import Launches
from spikefuse.glif.tape import lean_stretches

STEPS = 110  # three stretches in float32, and two in 16 bits


def gradients(model, inputs, start, dtype=torch.float32, forced=None):
    device = model.recurrent_weights.device
    start = [x.detach() for x in start.to(torch.float32).to(device)]
    leaves = [*(x.requires_grad_() for x in start[:4]), *model.parameters()]
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        activity = model(inputs, State(*start), forced=forced)
    parts = (activity.rates_hz / 100, activity.voltage_penalty, *activity.state[:4])
    loss = sum(x.square().sum() for x in parts) + activity.spikes[::3].float().sum()
    found = torch.autograd.grad(loss, [x for x in leaves if x.requires_grad])
    return dict(enumerate([*found, activity.spikes.detach()]))


@pytest.mark.parametrize(
    ("dtype", "options", "tolerance"),
    [(torch.float32, Options(hard_reset=True), 1e-5), (torch.float16, Options(), 2**-9)],
)
def test_the_gradients_are_those_of_kept_voltages(torch_kernels, dtype, options, tolerance):
    network = random_network()
    call = (random_inputs(network, STEPS, 3, torch_kernels), busy_state(network, options, 3), dtype)
    keeping, replaying = (
        Model(network, options, fused=True, recompute=x).to(torch_kernels) for x in (False, True)
    )
    found = gradients(replaying, *call)
    expected = gradients(keeping, *call, forced=found[len(found) - 1])
    assert all(x.any() for x in expected.values())
    assert_agree(found, expected, tolerance)


def test_a_replay_follows_forced_spikes_exactly():
    network = random_network()
    forced = torch.rand((STEPS, 2, 37), generator=torch.manual_seed(0)) < 0.05
    call = (random_inputs(network, STEPS, 2), busy_state(network, None, 2), torch.float32, forced)
    found = [gradients(Model(network, fused=True, recompute=x), *call) for x in (True, False)]
    assert_agree(*found, 0)


def test_a_retained_graph_gives_its_gradient_twice(device):
    network = random_network()
    model = Model(network, fused=True, recompute=True).to(device)
    loss = model(random_inputs(network, STEPS, 2, device)).rates_hz.sum()
    first, second = (
        torch.autograd.grad(loss, model.recurrent_weights, retain_graph=x)[0] for x in (True, False)
    )
    assert first.any()
    assert_agree({0: second}, {0: first}, 1e-5)
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


def test_the_tape_is_small_and_is_freed_on_the_way_back(device, monkeypatch):
    network, steps, batch = random_network(320, degree=1), 500, 2
    model, taped, held = Model(network, fused=True, recompute=True).to(device), [], []
    step_back = Launches.step_back

    def keep(tensor):
        taped.append(weakref.ref(copy := tensor.clone()))
        return copy

    def measuring(self, stretch, *arguments):
        cells = [x() for x in taped if x() is not None and 320 in x().shape[1:]]
        held.append(sum(x.nbytes for x in cells if x.shape[0] == batch) / (4 * batch * 320))
        held[-1] += len(stretch)
        step_back(self, stretch, *arguments)

    monkeypatch.setattr(Launches, "step_back", measuring)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        activity = model(random_inputs(network, steps, batch, device), record=())
    activity.rates_hz.sum().backward()
    assert held == [115, 113, 113, 113, 113, 113]  # in steps of voltages; a state is 12


def test_an_edit_of_fixed_weights_between_the_passes_is_an_error():
    network = random_network()
    model = Model(network, fused=True, recompute=True)
    loss = model(random_inputs(network, STEPS, 1)).rates_hz.sum()
    model.input_weights["fixed"].mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_recorded_voltages_are_whole():
    network = random_network()
    inputs = random_inputs(network, STEPS, 1)
    found = [
        Model(network, fused=True, recompute=x)(inputs, record="voltages") for x in (True, False)
    ]
    assert torch.equal(found[0].voltages, found[1].voltages)


def test_recompute_is_true_or_false():
    with pytest.raises(InputError, match="recompute"):
        Model(random_network(), recompute="no")


@given(st.integers(1, 2**24), st.integers(6, 136))
def test_stretches_cover_the_steps_in_little_memory(steps, state_steps):
    stretches = lean_stretches(steps, state_steps)
    assert [x.start for x in stretches] == [0, *(x.stop for x in stretches[:-1])]
    assert stretches[-1].stop == steps and all(stretches)
    peak = max(len(x) + place * state_steps for place, x in enumerate(stretches))
    assert peak <= min(steps, 2 * (steps * state_steps) ** 0.5)
