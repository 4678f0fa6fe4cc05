"""The model in GeNN.

GeNN's delay for each synapse is dendritic, so plasticity would see a spike when it is sent and not
when it arrives. Here each synapse has an axon of its own instead: a GeNN neuron that repeats its
input's train after its delay. A draw is a hash of the input and the step, so it needs no state.
"""

import numpy as np

from fusebench.api.workload import Arrays
from fusebench.workloads.common import genn
from fusebench.workloads.stdp.parameters import Parameters, model_of, network_of

# SplitMix64. GeNN's language has neither literals of 64 bits nor a working right shift.
_DRAW = """
const uint32_t now = (uint32_t)t;
uint64_t z = (((uint64_t)source << 32) | (now - lag)) + ((uint64_t){seed}u << 24);
z *= ((uint64_t)0x9E3779B9u << 32) | 0x7F4A7C15u;
z = (z ^ (z / 0x40000000u)) * (((uint64_t)0xBF58476Du << 32) | 0x1CE4E5B9u);
z = (z ^ (z / 0x8000000u)) * (((uint64_t)0x94D049BBu << 32) | 0x133111EBu);
"""
# `post` is the trace just before the target's last spike, which an arrival in that step must see.
_ARRIVAL = """
addToPost(w);
const scalar since = st_pre - st_post;
const scalar trace = since > 0.0 ? (post + post_step) * exp(-since * post_rate) : post;
w = fmin(fmax(w + trace, 0.0), most);
"""
_PAIRING = "w = fmin(fmax(w + pre * exp((st_pre - st_post) * pre_rate), 0.0), most);"


def _describe(inputs: Arrays, parameters: Parameters, options: genn.Options) -> genn.Simulator:
    simulator = genn.Simulator(options, parameters.precision, parameters.seed, parameters.steps)
    network, model = network_of(parameters), model_of(parameters)
    k = model.coefficients(network.dt_ms, parameters.precision)
    sources, targets, delays = network.edges()
    last_hit = max(0, round(model.input_chance(network.dt_ms) * 2**32) - 1)
    axons = simulator.neurons(
        "axons",
        len(sources),
        {},
        {"source": sources.astype(np.uint32), "lag": delays},
        sim_code=_DRAW.format(seed=parameters.seed),
        threshold_condition_code=f"now >= lag && z / 0x10000u / 0x10000u <= {last_hit}u",
    )
    neurons = simulator.neurons(
        "neurons",
        network.neurons,
        k._asdict(),
        {"v": k.initial},
        sim_code="v = c0 + (cg * Isyn + cv * v);",
        threshold_condition_code="v > threshold",
        reset_code="v = reset;",
    )
    simulator.record(neurons, np.arange(network.neurons))

    rates = {f"{x}_rate": network.dt_ms / getattr(model, f"tau_{x}_ms") for x in ("pre", "post")}
    synapses = simulator.connect_rows(
        axons,
        neurons,
        genn.Rows(np.arange(len(targets) + 1), targets),
        {"most": k.most, "pre_step": k.pre_step, "post_step": k.post_step, **rates},
        {"w": network.shares.astype(parameters.precision) * k.most},
        simulator.receptor("injectCurrent(inSyn); inSyn *= gd;", {"gd": k.gd}),
        traces=({"pre": 0}, {"post": 0}),
        pre_spike_code="pre = pre * exp((st_pre - t) * pre_rate) + pre_step;",
        post_spike_code="post = (post + post_step) * exp((st_post - t) * post_rate);",
        pre_spike_syn_code=_ARRIVAL,
        post_spike_syn_code=_PAIRING,
    )
    simulator.report("weights", synapses, "w")
    return simulator


build, prepare = genn.stages(_describe)
