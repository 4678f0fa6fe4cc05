"""Answers that follow from the equations, for the plain model and for every kernel."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from tests.support.glif import assert_agree, random_inputs, random_network

from spikefuse.glif import Cells, Model, Network, Options, Population, Synapses


def chain(delay_ms, weight_pa=3000, dt_ms=1.0, **cells):
    """An input drives cell 0, which drives cell 1."""
    return Network(
        Cells(2, asc_amps_pa=0, **cells),
        Synapses([0], [1], 100, delays_ms=delay_ms),
        {"kick": Population(1, Synapses([0], [0], weight_pa))},
        basis=[[1]],
        tau_ms=[1],
        dt_ms=dt_ms,
    )


@pytest.fixture(params=[False, True], ids=["plain", "fused"])
def run(request, torch_kernels):
    def run(network, counts, **options):
        model = Model(network, Options(**options), fused=request.param).to(torch_kernels)
        kick = torch.tensor(counts, device=torch_kernels).view(-1, 1, 1)
        activity = model({"kick": kick}, record=["spikes", "voltages"])
        return (x[:, 0].detach().cpu().numpy() for x in (activity.spikes, activity.voltages))

    return run


@pytest.mark.parametrize(
    ("delay_ms", "dt_ms", "cap_ms", "steps"),
    [
        (0, 1, 5, 1),
        (2.5, 1, 5, 2),
        (3.5, 1, 5, 4),
        (9, 1, 5, 5),
        (9, 1, None, 9),
        (9, 1, 0, 9),
        (0.35, 0.1, 5, 4),
        (3, 2, 0.5, 1),
    ],
)
def test_a_spike_moves_its_target_two_steps_after_the_delay(run, delay_ms, dt_ms, cap_ms, steps):
    spikes, voltages = run(chain(delay_ms, 9000, dt_ms), [1] + [0] * 24, max_delay_ms=cap_ms)
    assert voltages[:, 0].nonzero()[0][0] == 2
    assert voltages[:, 1].nonzero()[0][0] == spikes[:, 0].argmax() + steps + 2


def test_no_delay_is_cut_by_default(run):
    spikes, voltages = run(chain(20, 9000), [1] + [0] * 29)
    assert voltages[:, 1].nonzero()[0][0] == spikes[:, 0].argmax() + 22


def test_an_input_keeps_its_delays(run):
    kick = Population(1, Synapses([0, 0], [0, 1], 10, delays_ms=[7, 3]))
    _, voltages = run(replace(chain(1), inputs={"kick": kick}), [1] + [0] * 12)
    assert (voltages != 0).argmax(0).tolist() == [9, 5]


def test_the_first_response_has_the_size_that_the_units_give(run):
    _, voltages = run(chain(1, weight_pa=10), [3, 0, 0], weight_scale=2, lr_scale=7)
    peak_pa = 3 * 10 * 2  # the current peaks at tau, which is one step
    expected_mv = peak_pa / 8.119 * (1 - math.exp(-8.119 / 54.26))
    assert voltages[2, 0] == pytest.approx(expected_mv / (75.36 - 48.47), rel=1e-6)


@pytest.mark.parametrize(
    ("refractory_ms", "dt_ms", "period"), [(0, 1, 1), (1.55, 1, 2), (4, 1, 4), (2.1, 0.3, 7)]
)
def test_a_saturated_cell_fires_once_in_each_refractory_period(run, refractory_ms, dt_ms, period):
    spikes, _ = run(chain(1, 1e5, dt_ms, refractory_ms=refractory_ms), [1] * 30)
    assert list(spikes[:, 0].nonzero()[0]) == list(range(2, 30, period))


def test_a_hard_reset_holds_the_voltage_at_rest(run):
    spikes, voltages = run(chain(1, refractory_ms=4), [1] * 8, hard_reset=True)
    assert spikes[2, 0] and spikes[6, 0] and list(voltages[3:6, 0]) == [0, 0, 0]


def written_out(network, options, inputs, weights):
    """The equations as they are published, on dense matrices."""
    cells, dt, n = network.cells, network.dt_ms, network.cells.count
    g, tau, span = (
        torch.tensor(x)
        for x in (cells.conductance_ns, network.tau_ms, cells.threshold_mv - cells.rest_mv)
    )
    alpha, rho = torch.exp(-dt * g / torch.tensor(cells.capacitance_pf)), torch.exp(-dt / tau)
    beta = torch.exp(-dt * torch.tensor(cells.asc_decay_per_ms))
    amps = torch.tensor(cells.asc_amps_pa) / span[:, None]
    n_ref = torch.tensor(cells.refractory_ms / dt).ceil().clamp(min=1)
    delays = np.rint(network.recurrent.delays_ms.clip(min=dt) / dt).astype(int)

    def keep(u, share):
        return share * u + (1 - share) * u.detach()

    def currents(activity, synapses, columns, w):
        terms = activity[:, columns.tolist(), None] * w[:, None]
        terms = terms * torch.tensor(network.basis[synapses.types])
        return torch.einsum("ber,en->bnr", terms, torch.eye(n)[synapses.targets.tolist()].double())

    batch = inputs["fixed"].shape[1]
    v = c = torch.zeros(batch, n).double()
    z, a = v.repeat(1, delays.max()), v[..., None].repeat(1, 1, 2)
    x = y = v[..., None].repeat(1, 1, len(tau))
    columns, steps = network.recurrent.sources + n * (delays - 1), []
    for t in range(len(inputs["fixed"])):
        j = currents(
            keep(z, options.recurrent_dampening_factor), network.recurrent, columns, weights[0]
        )
        for w, (name, source) in zip(weights[1:], network.inputs.items(), strict=True):
            j = j + currents(inputs[name][t], source.synapses, source.synapses.sources, w)
        last = z[:, :n].detach()
        v = alpha * keep(v, 1 - options.voltage_gradient_dampening) - last
        v = v + (1 - alpha) / g * (y.sum(2) + a.sum(2))
        x, y = rho * x + math.e / tau * options.lr_scale * j, rho * y + dt * rho * x
        a, c = beta * a + last[..., None] * amps, (c + last * n_ref - 1).clamp(min=0)
        v = v * (c == 0) if options.hard_reset else v
        u = (v - 1).detach()
        gauss, triangle = torch.exp(-(u**2) / options.gauss_std**2), (1 - u.abs()).clamp(min=0)
        slope = options.dampening_factor * (gauss if options.pseudo_gauss else triangle)
        fired = ((u > 0) + slope * (v - v.detach())) * (c == 0)
        z = torch.cat([fired, z[:, :-n]], 1)
        steps.append((fired, v))
    spikes, voltages = map(torch.stack, zip(*steps, strict=True))
    excess = voltages - 1
    if options.voltage_penalty == "range":
        excess = ((voltages - 0.5).abs() - 0.5).clamp(min=0)
    return spikes, voltages, 1000 * spikes.mean(0) / dt, excess.square().mean(0)


@pytest.mark.parametrize(
    ("dt_ms", "options"),
    [
        (1, Options()),
        (0.5, Options(hard_reset=True, voltage_penalty="threshold", lr_scale=3)),
        (1, Options(pseudo_gauss=True, gauss_std=0.3, dampening_factor=0.7)),
        (1, Options(recurrent_dampening_factor=0.9, voltage_gradient_dampening=0.2)),
    ],
)
def test_the_plain_model_follows_the_published_equations(dt_ms, options):
    network = random_network(dt_ms=dt_ms)
    model, inputs = Model(network, options).double().requires_grad_(), random_inputs(network, 40, 2)
    weights = list(model.parameters())

    def results(spikes, voltages, rates_hz, penalty):
        loss = (rates_hz - 20).square().mean() + 1e3 * penalty.mean() + voltages[-1].sum()
        gradients = torch.autograd.grad(loss, weights)
        return dict(enumerate([spikes, voltages, rates_hz, penalty, *gradients]))

    expected = results(*written_out(network, options, inputs, weights))
    assert expected[0].sum() > 50
    assert_agree(results(*model(inputs, record=["spikes", "voltages"])[:4]), expected, 1e-12)


def test_a_network_that_was_saved_before_inputs_had_delays_still_has_none():
    kick = Population(1, Synapses([0], [0], 10, delays_ms=1))
    network = replace(chain(1), inputs={"kick": kick})
    assert pickle.loads(pickle.dumps(network)).inputs["kick"].synapses.delays_ms == 1
    del vars(network)["options"]
    assert Model(pickle.loads(pickle.dumps(network))).network.inputs["kick"].synapses.delays_ms == 0
