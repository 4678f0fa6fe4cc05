import math

import numpy as np
import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, scattered

from spikefuse import spiking
from spikefuse.spiking import Lif
from spikefuse.stepping.philox import philox

SIZES = [0, 1, 33, 1028, 4097]


def at_rest(placed, *shape):
    voltage = torch.zeros(shape, device=placed.device)
    return voltage, voltage.int()


def test_a_constant_current_fires_on_the_known_steps(placed):
    state, current = at_rest(placed, 1), torch.tensor([0.3], device=placed.device)
    fired = [n for n in range(1, 21) if spiking.lif_step(*state, current, fused=placed.fused)]
    assert fired == [5, 12, 19]


def test_each_row_of_the_rule(placed):
    voltage = torch.tensor([0.5, 0.0, 0.0, -50.0, math.nan, math.nan, 0.0], device=placed.device)
    refractory = torch.tensor([2, 0, 0, 0, 0, 1, -3], dtype=torch.int32, device=placed.device)
    current = torch.tensor([9, 1, 1 - 2**-24, 0, 9, 0, 1], device=placed.device)
    spikes = spiking.lif_step(voltage, refractory, current, fused=placed.fused)
    assert spikes.tolist() == [0, 1, 0, 0, 0, 0, 1] and spikes.dtype == torch.bool
    assert refractory.tolist() == [1, 2, 0, 0, 0, 0, 2]
    assert_same(voltage, torch.tensor([0, 0, 1 - 2**-24, -42.5, math.nan, 0, 0]))


def test_the_leak_and_the_current_are_rounded_once(placed):
    voltage, refractory = at_rest(placed, 1)
    voltage += 1 + 2**-12
    current = torch.tensor([-(1 + 2**-11)], device=placed.device)
    spiking.lif_step(voltage, refractory, current, neuron=Lif(1 + 2**-12), fused=placed.fused)
    assert voltage.item() == 2**-24


@pytest.mark.parametrize("size", SIZES)
def test_scattered_state_and_constants_for_each_neuron_equal_the_reference(placed, size):
    constants = [drawn(size, seed=n, uniform=True) for n in range(3)]
    constants.append((4 * constants[0]).int())
    currents, results = drawn(3, 2, size), []
    for device, fused in ((placed.device, placed.fused), ("cpu", False)):
        neuron = Lif(*(x.to(device) for x in constants))
        state = [
            scattered(torch.zeros(2, size, device=device).to(x))
            for x in (torch.float32, torch.int32)
        ]
        steps = [
            spiking.lif_step(*state, scattered(x.to(device)), neuron=neuron, fused=fused)
            for x in currents
        ]
        results.append([*steps, *state])
    for found, expected in zip(*results, strict=True):
        assert_same(found, expected)


@pytest.mark.parametrize("size", SIZES)
def test_draws_are_philox_of_seed_step_and_index(placed, size):
    seed, step, probability = 2**64 - 3, 2**33 + 5, drawn(size, uniform=True)
    words = philox((np.arange(size) // 4, 0, 5, 2), seed)[np.arange(size) % 4, np.arange(size)]
    spikes = spiking.poisson_encode(
        scattered(probability.to(placed.device)), seed, step, fused=placed.fused
    )
    assert spikes.tolist() == (words / 2**32 < probability.numpy()).tolist()


def test_probabilities_are_clamped_and_nan_counts_as_one(placed):
    probability = torch.tensor([-1, 0, 1, 2, math.nan, math.inf], device=placed.device).repeat(
        100, 1
    )
    spikes = spiking.poisson_encode(probability, 1, fused=placed.fused)
    assert spikes.sum(0).tolist() == [0, 0, 100, 100, 100, 100]


def test_draws_are_independent_across_neurons_steps_and_seeds():
    half = torch.full((1024,), 0.5)
    for draw in (lambda n: (0, n), lambda n: (n, 0)):
        trains = (
            torch.stack([spiking.poisson_encode(half, *draw(n)) for n in range(256)]).double() - 0.5
        )
        assert 0.85 < trains.sum(1).std() / 16 < 1.15
        for axis, distance in ((0, 1), (1, 1), (1, 4), (1, 11)):
            assert abs(4 * (trains * trains.roll(distance, axis)).mean()) < 0.01


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 9, 600), (1, 33, 0), (0, 4, 5), (2, 0, 5)])
@pytest.mark.parametrize("transposed", [False, True])
def test_weighted_currents_are_a_chain_in_rising_order(placed, shape, transposed):
    batch, neurons, width = shape
    weights, inputs = drawn(neurons, width), (drawn(batch, width, seed=1) > 0).float()
    expected = np.zeros((batch, neurons), np.float32)
    for column in range(width):
        expected += inputs.numpy()[:, column, None] * weights.numpy()[:, column]
    weights = weights.T.contiguous().T if transposed else weights
    state = at_rest(placed, batch, neurons)
    spikes = spiking.lif_step_weighted(
        *state, weights.to(placed.device), inputs.to(placed.device), fused=placed.fused
    )
    assert spikes.tolist() == (expected >= 1).tolist()
    assert_same(state[0], torch.tensor(np.where(expected >= 1, 0, expected)))
    assert state[1].tolist() == (2 * (expected >= 1)).tolist()


def test_weights_of_silent_inputs_are_not_read(placed):
    weights = torch.tensor([[math.nan, 0.25], [0.5, math.inf]], device=placed.device)
    state, inputs = at_rest(placed, 2), torch.tensor([0.0, 2.0], device=placed.device)
    assert spiking.lif_step_weighted(*state, weights, inputs, fused=placed.fused).tolist() == [0, 1]
    assert state[0].tolist() == [0.5, 0]


@pytest.mark.parametrize("size", SIZES)
def test_rate_bias_and_reset(placed, size):
    before, spikes = drawn(size), drawn(size, seed=1) > 0
    rate, logits = (scattered(before.to(placed.device)) for _ in range(2))
    assert spiking.spike_rate(rate, spikes.to(placed.device), 0.75, fused=placed.fused) is rate
    assert_close(rate, 0.75 * before + 0.25 * spikes)
    spiking.bias_logits(logits, spikes.float().to(placed.device), -3, fused=placed.fused)
    assert_close(logits, before - 3 * spikes)

    refractory = torch.ones(size, dtype=torch.int32, device=placed.device)
    spiking.reset_membrane(rate, None, 7, fused=placed.fused)
    assert rate.tolist() == [7] * size
    spiking.reset_membrane(rate, refractory, -1, fused=placed.fused)
    assert rate.tolist() == [-1] * size and not refractory.any()


def test_autograd_notices_an_update_in_place(placed):
    rate = torch.ones(4, device=placed.device)
    product = torch.ones_like(rate, requires_grad=True) * rate
    spiking.spike_rate(rate, rate > 2, fused=placed.fused)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("size", [*SIZES, 20_011])
def test_membrane_speed(placed, size):
    before, after = drawn(size), drawn(size, seed=1)
    speeds = (after - before).abs().double() / 0.25
    found = spiking.membrane_speed(
        scattered(before.to(placed.device)), after.to(placed.device), -0.25, fused=placed.fused
    )
    assert [x.item() for x in found] == pytest.approx(
        [speeds.sum().item(), max(speeds.tolist(), default=0)]
    )


def test_a_step_of_zero_is_floored_and_nan_is_not_hidden(placed):
    before, after = torch.tensor([[0, 0, 0], [1, 2, math.nan]], device=placed.device)
    found = spiking.membrane_speed(before[:2], after[:2], 0, fused=placed.fused)
    assert [x.item() for x in found] == pytest.approx([3e8, 2e8])
    assert all(x.isnan() for x in spiking.membrane_speed(before, after, 1, fused=placed.fused))


@pytest.mark.parametrize(
    ("rows", "routes"), [(0, 4), (3, 0), (1, 1), (1001, 3), (33, 16), (300, 257)]
)
def test_the_entropy_of_even_shares_is_the_logarithm_of_their_number(placed, rows, routes):
    shares = torch.full((routes, rows), 1 / max(routes, 1), device=placed.device).T
    bits = math.log2(max(routes, 1)) if rows else 0
    found = spiking.routing_entropy(shares, fused=placed.fused)
    assert [x.item() for x in found] == pytest.approx([rows * bits, bits])


def test_entropy_skips_odd_shares_and_may_be_negative(placed):
    shares = torch.tensor([[2, math.nan, math.inf, 1e-9], [4, -1, 0, 0.5]], device=placed.device)
    assert [x.item() for x in spiking.routing_entropy(shares, fused=placed.fused)] == [-9.5, -2]
