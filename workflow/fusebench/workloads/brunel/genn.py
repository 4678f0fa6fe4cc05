"""The model in GeNN. All delays share an axonal part, and the rest of each is dendritic."""

import numpy as np

from fusebench.api.workload import Arrays
from fusebench.workloads.brunel.parameters import Parameters, model_of, network_of
from fusebench.workloads.common import genn

# `wait` counts down from a spike. Arrivals in the step of that spike are lost to the reset.
_STEP = """
if (wait != (uint8_t)pause) { v += Isyn; }
if (wait > 0) { wait--; }
v = (keep * v + drive) + noise * gennrand_normal();
"""


def _describe(inputs: Arrays, parameters: Parameters, options: genn.Options) -> genn.Simulator:
    simulator = genn.Simulator(options, parameters.precision, parameters.seed, parameters.steps)
    network, model = network_of(parameters), model_of(parameters)
    k = model.coefficients(network.dt_ms, parameters.precision)
    neurons = simulator.neurons(
        "neurons",
        network.neurons,
        {**k._asdict(), "pause": model.pause(network.dt_ms)},
        {"v": k.reset, "wait": np.uint8(0)},
        sim_code=_STEP,
        threshold_condition_code="wait == 0 && v > threshold",
        reset_code="v = reset; wait = (uint8_t)pause;",
    )
    simulator.record(neurons, np.arange(network.neurons))

    (_, targets, delays), (least, most) = network.edges(), network.delay_range
    is_spread = most > least
    synapses = simulator.connect_rows(
        neurons,
        neurons,
        genn.Rows(network.starts, targets),
        {"weight": k.synapse},
        {"lag": delays - np.uint8(least)} if is_spread else {},
        simulator.receptor("injectCurrent(inSyn); inSyn = 0.0;", {}),
        pre_spike_syn_code="addToPostDelay(weight, lag);" if is_spread else "addToPost(weight);",
    )
    synapses.axonal_delay_steps, synapses.max_dendritic_delay_timesteps = least, most - least + 1
    return simulator


build, prepare = genn.stages(_describe)
