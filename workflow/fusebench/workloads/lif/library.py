"""The library's two ways: a launch for each operation, and one for everything."""

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call, graphed
from fusebench.workloads.lif.calls import driven
from fusebench.workloads.lif.parameters import GAIN, SLOPE, SMOOTHING, Parameters
from fusebench.workloads.lif.reference import NOISE_SEED
from spikefuse import spiking
from spikefuse.runtime import Source


def prepare_fused(inputs: Arrays, parameters: Parameters) -> Call:
    neuron = _neuron(parameters)
    if parameters.input == "currents":
        surrogate = spiking.Surrogate(SLOPE)

        def forward(currents: Tensor) -> tuple[Tensor, Tensor]:
            spikes, state = spiking.lif_run(
                currents, neuron=neuron, surrogate=surrogate, fused=True
            )
            return spikes, state.voltage

        return driven(inputs, forward)
    stimulus = inputs["stimulus"].expand(parameters.steps, -1)
    encoder = spiking.Poisson(NOISE_SEED, GAIN)

    def call() -> Arrays:
        spikes, state = spiking.lif_run(
            stimulus,
            neuron=neuron,
            encoder=encoder,
            smoothing=SMOOTHING,
            spike_dtype=torch.bool,
            fused=True,
        )
        return {"spikes": spikes, **state._asdict()}

    return call


def prepare_steps(stimulus: Tensor, parameters: Parameters, device: str) -> Call:
    neuron, fused, encoded = _neuron(parameters), device == "cuda", parameters.input != "currents"
    rows, dtype = stimulus.expand(parameters.steps, -1).unbind(), _spike_dtype(parameters)

    def call() -> Arrays:
        voltage, rate = stimulus.new_zeros(2, parameters.neurons)
        refractory, trains = torch.zeros_like(voltage, dtype=torch.int32), []
        for step, current in enumerate(rows):
            if encoded:
                current = spiking.poisson_encode(current, NOISE_SEED, step, fused=fused) * GAIN
            spikes = spiking.lif_step(
                voltage, refractory, current, neuron=neuron, spike_dtype=dtype, fused=fused
            )
            if encoded:
                spiking.spike_rate(rate, spikes, SMOOTHING, fused=fused)
            trains.append(spikes)
        outputs = {"spikes": torch.stack(trains), "voltage": voltage}
        return outputs | ({"refractory": refractory, "rate": rate} if encoded else {})

    return graphed(call, device)


def fused_kernels(parameters: Parameters, device: str) -> list[Source]:
    kind = (torch.float32, _spike_dtype(parameters), parameters.input != "currents")
    names = ["forward", "backward"] if parameters.backward else ["forward"]
    return spiking.kernel_sources(names, parameters.neurons, *kind, device)


def step_kernels(parameters: Parameters) -> list[Source]:
    return spiking.kernel_sources(["steps"], parameters.neurons, spikes=_spike_dtype(parameters))


def _neuron(parameters: Parameters) -> spiking.Lif:
    return spiking.Lif(parameters.decay, refractory_steps=parameters.refractory_steps)


def _spike_dtype(parameters: Parameters) -> torch.dtype:
    return torch.float32 if parameters.input == "currents" else torch.bool
