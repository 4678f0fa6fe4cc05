"""The built-in connectome workload, with arms whose model can be made wrong."""

from dataclasses import replace

from fusebench import Arm
from fusebench.workloads import connectome
from fusebench.workloads.connectome.fused import simulator
from spikefuse.connectome import Model


def same_noise(inputs, parameters, delay_ms=1.8, synapse_mv=0.275):
    run, model = simulator(inputs, parameters), Model(delay_ms=delay_ms, synapse_mv=synapse_mv)
    return lambda noise_seed: run(seed=noise_seed[0], model=model, device="cpu")


def own_noise(inputs, parameters, synapse_mv=0.275):
    run = simulator(inputs, parameters)
    return lambda: run(seed=99, model=Model(synapse_mv=synapse_mv), device="cpu")


ARMS = {
    "same_noise": Arm("fused", prepare=same_noise),
    "own_noise": Arm("peer", prepare=own_noise, own_noise=True),
}
WORKLOAD = replace(connectome.WORKLOAD, arms=connectome.WORKLOAD.arms | ARMS)
