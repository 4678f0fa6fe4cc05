import math

import numpy as np
import pytest
import torch
from tests.support.catalogue import assert_close, assert_same, drawn, scattered

from spikefuse import spiking
from spikefuse.spiking import Lif, Poisson, State, Surrogate, lif_run
from spikefuse.stepping.philox import philox

ENCODER = Poisson(seed=7, gain=0.6, first_step=3)


def stirred(size):
    return State(drawn(size, seed=2), (3 * drawn(size, uniform=True)).int(), drawn(size, seed=3))


def moved(state, device):
    return State(*(x.to(device) for x in state))


@pytest.mark.parametrize(("steps", "size"), [(0, 4), (3, 0), (1, 1), (7, 33), (37, 1028)])
def test_a_run_equals_its_single_steps_to_the_bit(anywhere, steps, size):
    inputs, state = drawn(steps, size, uniform=True), stirred(size)
    given = moved(stirred(size), anywhere.device)
    spikes, after = lif_run(
        scattered(inputs.to(anywhere.device)), given, encoder=ENCODER, fused=anywhere.fused
    )
    for untouched, original in zip(given, state, strict=True):
        assert_same(untouched, original)
    assert spikes.shape == inputs.shape
    for step, probability in enumerate(inputs):
        current = 0.6 * spiking.poisson_encode(probability, 7, 3 + step)
        fired = spiking.lif_step(state.voltage, state.refractory, current)
        spiking.spike_rate(state.rate, fired)
        assert_same(spikes[step], fired.float())
    for found, expected in zip(after, state, strict=True):
        assert_same(found, expected)


def test_a_run_goes_on_where_another_ended(anywhere):
    stimulus = drawn(3, 4, uniform=True).to(anywhere.device).expand(12, 3, 4)
    options = {"fused": anywhere.fused}
    whole, end = lif_run(stimulus.contiguous(), encoder=Poisson(1), **options)
    first, state = lif_run(stimulus[:5], encoder=Poisson(1), **options)
    second, state = lif_run(stimulus[5:], state, encoder=Poisson(1, first_step=5), **options)
    assert_same(torch.cat([first, second]), whole)
    assert whole.any() and all(map(torch.equal, state, end))


def test_the_gradient_of_two_steps_is_the_formula(anywhere):
    inputs = torch.tensor([[0.5], [0.75]], device=anywhere.device, requires_grad=True)
    spikes, _ = lif_run(inputs, neuron=Lif(decay=0.5), fused=anywhere.fused)
    spikes[1].backward()
    first_slope = 4 / (2 + math.exp(2) + math.exp(-2))  # the second step sits on the threshold
    assert spikes.tolist() == [[0], [1]]
    assert_close(inputs.grad, torch.tensor([[0.5 * (1 - 0.5 * first_slope)], [1]]))


def smooth_stand_in(inputs, state, neuron, surrogate):
    """The textbook form: each spike is a step function plus a sigmoid less its own value."""
    (voltage, refractory, rate), trains = state, []
    for current in inputs:
        charged, free = neuron.decay * voltage + current, refractory == 0
        smooth = torch.sigmoid(surrogate.slope * (charged - neuron.threshold))
        trains.append(spikes := free * ((charged >= neuron.threshold) + (smooth - smooth.detach())))
        gate = spikes.detach() if surrogate.detach_reset else spikes
        voltage = torch.where(free, charged * (1 - gate) + neuron.reset * gate, neuron.reset)
        refractory = torch.where(spikes > 0, neuron.refractory_steps, (refractory - 1).clamp(min=0))
        rate = 0.95 * rate + 0.05 * spikes
    return torch.stack(trains), State(voltage, refractory, rate)


@pytest.mark.parametrize(
    ("steps", "size", "detach"), [(1, 1, False), (16, 33, True), (37, 516, False)]
)
@pytest.mark.parametrize("used", ["spikes voltage rate", "rate"])
def test_gradients_equal_autograd_of_the_smooth_stand_in(anywhere, steps, size, detach, used):
    surrogate, results = Surrogate(3, detach), []
    for device, dtype in ((anywhere.device, torch.float32), ("cpu", torch.float64)):
        voltage, refractory, rate = moved(stirred(size), device)
        leaves = [
            x.to(device, dtype).requires_grad_() for x in (drawn(steps, size) + 0.2, voltage, rate)
        ]
        state = State(leaves[1], refractory, leaves[2])
        neuron = Lif(0.8, 0.5 + drawn(size, uniform=True).to(device), -0.25, 1)
        if dtype == torch.float64:
            spikes, after = smooth_stand_in(leaves[0], state, neuron, surrogate)
        else:
            spikes, after = lif_run(
                leaves[0], state, neuron=neuron, surrogate=surrogate, fused=anywhere.fused
            )
        outputs = [{"spikes": spikes, **after._asdict()}[name] for name in used.split()]
        loss = sum((x * drawn(*x.shape, seed=5).to(device)).sum() for x in outputs)
        results.append([spikes.detach(), *torch.autograd.grad(loss, leaves)])
    for found, expected in zip(*results, strict=True):
        assert_close(found, expected, atol=1e-5)


def test_the_encoder_passes_gradients_straight_through_unless_it_clamps(anywhere):
    stimulus = (1.4 * drawn(36, uniform=True) - 0.2).to(anywhere.device).requires_grad_()
    lif_run(stimulus.expand(20, 36), encoder=ENCODER, fused=anywhere.fused)[0].sum().backward()
    values = stimulus.detach().cpu()
    currents = torch.stack([0.6 * spiking.poisson_encode(values, 7, 3 + n) for n in range(20)])
    lif_run(currents.requires_grad_(), fused=False)[0].sum().backward()
    assert_close(stimulus.grad, 0.6 * currents.grad.sum(0) * ((values >= 0) & (values <= 1)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_inputs_keep_a_float32_state(anywhere, dtype):
    narrow = drawn(5, 8).to(anywhere.device, dtype).requires_grad_()
    wide = narrow.detach().cpu().float().requires_grad_()
    spikes, state = lif_run(narrow, fused=anywhere.fused)
    expected, expected_state = lif_run(wide, fused=False)
    assert_same(spikes, expected.to(dtype))
    assert_same(state.voltage, expected_state.voltage)
    (spikes.sum() + expected.sum().to(anywhere.device)).backward()
    assert_close(narrow.grad, wide.grad, rtol=torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32])
def test_spikes_may_be_whole_numbers(anywhere, dtype):
    inputs = drawn(9, 5)
    spikes, _ = lif_run(inputs.to(anywhere.device), spike_dtype=dtype, fused=anywhere.fused)
    assert_same(spikes, lif_run(inputs, fused=False)[0].to(dtype))


def test_the_encoder_tells_a_draw_from_the_floats_beside_it(anywhere):
    draws = torch.from_numpy(philox((np.arange(4096), 0, 0, 0), 7).T.ravel() * 2.0**-32)
    nearest = draws.float()
    for probability in (nearest, *(nearest.nextafter(torch.tensor(x)) for x in (0.0, 2.0))):
        given = probability[None].to(anywhere.device)
        spikes, _ = lif_run(given, encoder=Poisson(7), fused=anywhere.fused)
        assert_same(spikes[0], (draws < probability).float())


def test_nan_stays_in_its_neuron_and_never_fires(anywhere):
    inputs = torch.ones(6, 4, device=anywhere.device)
    inputs[0, 1] = math.nan
    spikes, state = lif_run(inputs, spike_dtype=torch.bool, fused=anywhere.fused)
    assert spikes.sum(0).tolist() == [2, 0, 2, 2]
    assert state.voltage.isnan().tolist() == [False, True, False, False]


def test_a_run_that_goes_on_from_a_state_draws_new_spikes(anywhere):
    inputs = drawn(12, 40, uniform=True).to(anywhere.device)
    options = {"encoder": Poisson(seed=1), "fused": anywhere.fused}
    first, state = lif_run(inputs[:5], **options)
    second, state = lif_run(inputs[5:8], state, **options)
    third, _ = lif_run(inputs[8:], state.detach()._replace(rate=state.rate), **options)
    assert_same(torch.cat([first, second, third]), lif_run(inputs, **options)[0])
