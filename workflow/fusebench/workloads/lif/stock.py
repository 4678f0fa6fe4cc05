"""Encoder, neurons and rate in stock torch."""

import torch
from torch import Tensor

from fusebench.workload import Arrays
from fusebench.workloads._graphs import Call, compiled, graphed
from fusebench.workloads.lif.parameters import GAIN, SMOOTHING, Parameters


def prepare_eager(stimulus: Tensor, parameters: Parameters, device: str) -> Call:
    arguments = _arguments(stimulus, parameters)
    return graphed(lambda: _run(*arguments), device)


def prepare_compiled(stimulus: Tensor, parameters: Parameters, device: str) -> Call:
    run, arguments = compiled(_run), _arguments(stimulus, parameters)
    return graphed(lambda: run(*arguments), device)


def _arguments(stimulus: Tensor, parameters: Parameters) -> tuple[Tensor, float, int]:
    return stimulus.expand(parameters.steps, -1), parameters.decay, parameters.refractory_steps


def _run(probabilities: Tensor, decay: float, refractory_steps: int) -> Arrays:
    voltage = rate = torch.zeros_like(probabilities[0])
    refractory, trains = torch.zeros_like(voltage, dtype=torch.int32), []
    for probability in probabilities:
        charged = decay * voltage + GAIN * (torch.rand_like(probability) < probability)
        held = refractory > 0
        spikes = (charged >= 1) & ~held
        voltage = charged.masked_fill(spikes | held, 0)
        refractory = torch.where(spikes, refractory_steps, (refractory - 1).clamp(min=0))
        rate = SMOOTHING * rate + (1 - SMOOTHING) * spikes
        trains.append(spikes)
    return {
        "spikes": torch.stack(trains),
        "voltage": voltage,
        "refractory": refractory,
        "rate": rate,
    }
