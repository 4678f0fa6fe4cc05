"""Against BMTK's DPointNet itself, on the same network. Neither side's spikes are forced."""

import numpy as np
import pytest
import torch
from tests.support.glif import assert_agree, random_inputs, random_network

from spikefuse.glif import ExponentiatedAdam, Model, Options, Trainer

optimizers = pytest.importorskip("bmtk.simulator.dpointnet.optimizers")
DPointNet = pytest.importorskip("fusebench.workloads.training.dpointnet").DPointNet

STEPS, BATCH, TARGET_HZ = 60, 3, 15
VOLTAGE_COST = 100  # so that the penalty has a visible share of the gradients
NETWORK = random_network()
INPUTS = random_inputs(NETWORK, STEPS, BATCH)
COUNTS = torch.cat(list(INPUTS.values()), 2).transpose(0, 1).numpy()


def loss_of(activity):
    rate_loss = (activity.rates_hz - TARGET_HZ).square().mean()
    return rate_loss + VOLTAGE_COST * activity.voltage_penalty.mean()


def trained(model):
    return [model.recurrent_weights, model.input_weights["trained"]]


def named(**values):
    return {name: torch.tensor(np.array(x)) for name, x in values.items()}


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"hard_reset": True},
        {"pseudo_gauss": True, "gauss_std": 0.28, "dampening_factor": 0.7},
        {"recurrent_dampening_factor": 0.9, "voltage_gradient_dampening": 0.2},
        {"weight_scale": 1.5, "lr_scale": 4},
        {"max_delay_ms": 3},
        {"voltage_penalty": "threshold"},
    ],
    ids=str,
)
def test_spikes_loss_and_gradients_are_dpointnets(given):
    options = Options(**given)
    theirs = DPointNet(NETWORK, options, STEPS, BATCH).differentiate(
        COUNTS, TARGET_HZ, VOLTAGE_COST
    )
    expected = named(
        spikes=theirs.spikes,
        voltages=theirs.voltages,
        loss=theirs.loss,
        recurrent=theirs.gradients[0],
        input=theirs.gradients[1],
    )
    assert expected["spikes"].sum() > 100
    for fused in (False, True):
        model = Model(NETWORK, options, fused=fused)
        activity = model(INPUTS, record=["spikes", "voltages"])
        loss = loss_of(activity)
        gradients = torch.autograd.grad(loss, trained(model))
        found = named(
            spikes=activity.spikes.detach().transpose(0, 1).numpy(),
            voltages=activity.voltages.detach().transpose(0, 1).numpy(),
            loss=loss.detach().numpy(),
            recurrent=gradients[0].numpy(),
            input=gradients[1].numpy(),
        )
        assert_agree(found, expected, 1e-5)


@pytest.mark.parametrize(
    ("name", "ours"), [("adam", torch.optim.Adam), ("exp_adam", ExponentiatedAdam)]
)
def test_training_gives_dpointnets_weights(name, ours):
    model, peer = Model(NETWORK, fused=True), DPointNet(NETWORK, Options(), STEPS, BATCH)
    before = model.recurrent_weights.detach().clone()
    trainer = Trainer(model, ours(model.parameters(), lr=0.05, eps=1e-11))
    with peer.rnn.strategy.scope():
        optimizer = optimizers.create_optimizer(name, 0.05)
        optimizer.build(peer.trained)

    def train():
        gradients = peer.differentiate(COUNTS, TARGET_HZ, VOLTAGE_COST).gradients
        optimizer.apply_gradients(zip(gradients, peer.trained, strict=True))

    for _ in range(3):
        trainer.step(lambda: loss_of(model(INPUTS)))
        peer.rnn.strategy.run(train)
        peer.rnn.cell.refresh_recurrent_weight_shadow()
    assert (model.recurrent_weights != before).float().mean() > 0.5
    for found, expected in zip(trained(model), peer.trained, strict=True):
        np.testing.assert_allclose(found.detach().numpy(), expected.numpy(), rtol=0, atol=1e-4)
