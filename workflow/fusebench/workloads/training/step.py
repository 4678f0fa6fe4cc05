"""The timed step, which is the same stock torch around every arm's network."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.training.fields import CELLS, GRADIENTS, INPUTS, PATHWAYS, TRAINED
from fusebench.workloads.training.parameters import VOLTAGE_COST, Parameters
from spikefuse.glif import Activity, Cells, Network, Population, Synapses
from spikefuse.glif.history import unpack_bits

Step = Callable[..., dict[str, Tensor]]
LEARNING_RATE = 1e-3


def unwired_network(inputs: Arrays) -> Network:
    """The cells and receptors of a case."""
    cells = Cells(len(inputs["rest_mv"]), **{name: inputs[name].cpu() for name in CELLS})
    return Network(cells, Synapses(), basis=inputs["basis"].cpu(), tau_ms=inputs["tau_ms"].cpu())


def wired_network(inputs: Arrays) -> Network:
    network = unwired_network(inputs)
    span_mv = torch.tensor(network.cells.threshold_mv - network.cells.rest_mv)
    edges = {}
    for name in PATHWAYS:
        sources, targets, weights, types = (
            inputs[f"{name}_{part}"].cpu() for part in ("sources", "targets", "weights", "types")
        )
        delays_ms = inputs["delays_ms"].cpu() if name == "recurrent" else None
        edges[name] = Synapses(sources, targets, weights * span_mv[targets], types, delays_ms)
    populations = {
        name: Population(inputs[name].shape[2], edges[name], f"{name}_weights" in TRAINED)
        for name in INPUTS
    }
    return replace(network, recurrent=edges["recurrent"], inputs=populations)


def timed_step(
    trained: list[Tensor],
    simulate: Callable[[Tensor | None], Activity],
    constrain_signs: Callable[[], None],
    parameters: Parameters,
    neurons: int,
) -> Step:
    """`trained` shares memory with the harness's inputs, which it restores before each step."""
    device, half = trained[0].device.type, parameters.dtype == "float16"
    optimizer = torch.optim.Adam(trained, LEARNING_RATE, eps=1e-11, fused=True)
    # Where dynamic scaling would settle: the loss is a mean over this many values. 2**15 for V1.
    values = parameters.steps * parameters.batch * neurons
    scaler = torch.amp.GradScaler(device, 2.0 ** math.floor(math.log2(values / 8000)), enabled=half)

    def step(forced: Arrays | None = None) -> dict[str, Tensor]:
        spikes = None if forced is None else unpack_bits(forced["spike_bits"])[..., :neurons]
        with torch.autocast(device, torch.float16, enabled=half):
            activity = simulate(spikes)
        penalty = activity.voltage_penalty.mean()
        loss = (parameters.target_hz - activity.rates_hz).square().mean() + VOLTAGE_COST * penalty
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        constrain_signs()

        gradients = [x.grad for x in trained if x.grad is not None]
        optimizer.zero_grad()
        rms = torch.stack([x.square().mean().sqrt() for x in gradients])
        return {
            "loss": loss.detach(),
            "rates_hz": activity.rates_hz.detach(),
            "voltage": activity.state.voltage.detach(),
            "voltage_penalty": penalty.detach(),
            "gradient_rms": rms,
            **{name: x.div_(size) for name, x, size in zip(GRADIENTS, gradients, rms, strict=True)},
        }

    return step
