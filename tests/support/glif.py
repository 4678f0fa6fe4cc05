"""Small GLIF3 networks, and a loss that reaches everything a model returns."""

from dataclasses import replace

import numpy as np
import torch

from spikefuse.glif import Cells, Model, Network, Population, State, Synapses


def random_network(
    neurons=37, receptors=4, seed=0, longest_ms=5.4, dt_ms=1.0, degree=8, model="dpointnet"
):
    """It fires at tens of Hz under `random_inputs`. With NEST's cells, its inputs have delays."""
    random = np.random.default_rng(seed)

    def synapses(sources, edges, mean_pa):
        return Synapses(
            random.integers(sources, size=edges),
            random.integers(neurons, size=edges),
            random.normal(mean_pa, 30, edges),
            random.integers(3, size=edges),
            random.uniform(0, longest_ms, edges) * (not mean_pa or model == "nest"),
        )

    cells = Cells(
        neurons,
        threshold_mv=random.uniform(-52, -45, neurons),
        conductance_ns=random.uniform(5, 9, neurons),
        capacitance_pf=random.uniform(40, 90, neurons),
        refractory_ms=random.uniform(0, 5, neurons),
        asc_decay_per_ms=random.uniform(0.05, 0.4, (neurons, 2)),
        asc_amps_pa=random.normal(-20, 60, (neurons, 2)),
    )
    if model == "nest":
        reset_mv, initial_mv = random.uniform(-80, -60, (2, neurons))
        cells = replace(cells, model=model, reset_mv=reset_mv, initial_mv=initial_mv)
    return Network(
        cells,
        synapses(neurons, degree * neurons, 0),
        {
            "fixed": Population(11, synapses(11, 2 * neurons, 20)),
            "trained": Population(5, synapses(5, 4 * neurons, 25), trainable=True),
        },
        basis=random.uniform(-0.3, 2.3, (3, receptors)) / receptors,
        tau_ms=random.uniform(1, 6, receptors),
        dt_ms=dt_ms,
    )


def random_inputs(network, steps, batch, device="cpu", seed=1):
    random = np.random.default_rng(seed)
    return {
        name: torch.tensor(random.poisson(0.25, (steps, batch, x.size)), device=device)
        for name, x in network.inputs.items()
    }


def busy_state(network, options, batch):
    """A state in float64 that holds spikes in every slot, and refractory cells."""
    with torch.no_grad():
        inputs = random_inputs(network, 30, batch, seed=2)
        state = Model(network, options).double()(inputs).state
    return state.to(torch.float32).to(torch.float64)


def outcome(model, inputs, state, forced=None, dtype=torch.float32):
    """Every output, and the gradients of a random weighting of them all, in float64 on the host."""
    device = model.recurrent_weights.device
    start = [x.detach().to(device) for x in state]
    leaves = {f"initial {name}": x for name, x in zip(State._fields[:4], start, strict=False)}
    for leaf in leaves.values():
        leaf.requires_grad_()
    leaves |= {name: x for name, x in model.named_parameters() if x.requires_grad}
    inputs = {
        name: x.detach().to(device).requires_grad_(x.requires_grad) for name, x in inputs.items()
    }
    leaves |= {name: x for name, x in inputs.items() if x.requires_grad}
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        activity = model(
            inputs,
            State(*start),
            record=["spikes", "voltages"],
            forced=None if forced is None else forced.to(device),
        )
    outputs = dict(zip(activity._fields[:-1], activity, strict=False))
    outputs |= {f"final {name}": x for name, x in activity.state._asdict().items()}
    random = np.random.default_rng(3)
    loss = 0
    for name, x in outputs.items():
        scale = len(activity.spikes) / 1000 if name == "rates_hz" else 1
        weighting = torch.tensor(random.integers(-8, 9, x.shape) / 8 * scale, device=device)
        loss = loss + (x * weighting).sum()
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    outputs |= {f"gradient of {name}": x for name, x in zip(leaves, gradients, strict=True)}
    return {name: x.detach().cpu().double() for name, x in outputs.items()}


def assert_agree(found, expected, tolerance):
    """Each field within `tolerance` of its own largest value."""
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        largest = values.abs().max().item() if values.numel() else 0
        torch.testing.assert_close(
            found[name],
            values,
            rtol=0,
            atol=tolerance * largest,
            msg=lambda message, name=name: f"{name}: {message}",
        )
