"""The training run, which is the same for the reference and every arm."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call
from fusebench.workloads.layer.parameters import LAYERS, LEARNING_RATE

Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Neurons(NamedTuple):
    run: Callable[[Tensor, Tensor | None], Tensor]  # from currents and recurrent weights to spikes
    logit: Tensor  # starts at 0, for a decay of 0.5
    sign: int = 1  # -1 if it is the logit of the leak


def stepped(step: Step, currents: Tensor, recurrent: Tensor | None) -> Tensor:
    """`step` takes the current and the voltage, and gives the spikes and the voltage."""
    voltage = torch.zeros_like(currents[0])
    trains: list[Tensor] = []
    for current in currents.unbind():
        if recurrent is not None and trains:
            current = torch.addmm(current, trains[-1], recurrent)
        spikes, voltage = step(current, voltage)
        trains.append(spikes)
    return torch.stack(trains)


def training(inputs: Arrays, make_neurons: Callable[[torch.device], Neurons]) -> Call:
    layers = [make_neurons(inputs["readout"].device) for _ in range(LAYERS)]
    names = [x for x in ("first", "second", "readout", "recurrent") if x in inputs]
    logits = [layer.logit for layer in layers]

    def call() -> Arrays:
        weights = {name: inputs[name].clone().requires_grad_() for name in names}
        for logit in logits:
            logit.detach().zero_()
        optimizer = torch.optim.Adam([*weights.values(), *logits], LEARNING_RATE, fused=True)
        losses: list[Tensor] = []
        for given, labels in zip(inputs["spikes"], inputs["labels"], strict=True):
            optimizer.zero_grad()
            spikes = given.float()
            recurrent = weights["recurrent"] if "recurrent" in weights else [None] * LAYERS
            for layer, name, own in zip(layers, names, recurrent, strict=False):
                spikes = layer.run(spikes @ weights[name], own)
            counts = spikes.sum(0)
            loss = cross_entropy(counts @ weights["readout"] / len(given), labels)
            loss.backward()
            if not losses:
                outputs = _first_outputs(counts.detach(), weights, layers)
            optimizer.step()
            losses.append(loss.detach())
        return {**outputs, "losses": torch.stack(losses)}

    return call


def _first_outputs(counts: Tensor, weights: dict[str, Tensor], layers: list[Neurons]) -> Arrays:
    """The weights' gradients are in units of their root mean square."""
    of_weights = torch.cat([_gradient(x).flatten() for x in weights.values()])
    of_decays = torch.stack([x.sign * _gradient(x.logit) for x in layers])
    return {
        "spike_counts": counts,
        "weight_gradients": of_weights / of_weights.square().mean().sqrt(),
        "decay_gradients": of_decays,
    }


def _gradient(leaf: Tensor) -> Tensor:
    assert leaf.grad is not None
    return leaf.grad
