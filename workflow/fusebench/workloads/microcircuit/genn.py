"""The model in GeNN, which draws the synapses, weights and delays on its device."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench import SelfTimed
from fusebench.api.workload import Arrays
from fusebench.workloads.common import genn
from fusebench.workloads.microcircuit.parameters import WARM_UP_S, Parameters, model_of
from spikefuse.microcircuit import Model
from spikefuse.stepping.clock import MILLI

_MOST_DELAY_SDS = 4  # GeNN keeps a slot for each neuron and each possible delay
_STEP = "if (wait > 0) { wait--; } else { v = keep * v + gain * Isyn + drive; }"
# `inSyn` is the current, which the background joins.
_DECAY = "injectCurrent(inSyn); inSyn *= keep;"
_BACKGROUND = """
for (scalar u = gennrand_uniform(); u > none; u *= gennrand_uniform()) { inSyn += weight; }
"""


def _describe(inputs: Arrays, parameters: Parameters, options: genn.Options) -> genn.Simulator:
    model = model_of(parameters)
    steps = _steps(model, parameters.duration_s)
    simulator = genn.Simulator(options, "float32", parameters.seed, steps)
    populations = [
        _population(simulator, model, at, parameters.record) for at in range(len(model.populations))
    ]
    for (target, source), count in np.ndenumerate(model.synapse_counts):
        if count:
            _connect(simulator, model, populations, target, source)
    return simulator


def _population(simulator: genn.Simulator, model: Model, at: int, record: bool) -> Any:
    """`v` is in mV above rest. Without a record, each neuron counts its spikes."""
    import pygenn

    exact, mean_mv = model.propagators, model.initial_mean_mv.item(at) - model.rest_mv
    initial = pygenn.init_var("Normal", {"mean": mean_mv, "sd": model.initial_sd_mv.item(at)})
    population = simulator.neurons(
        model.populations[at],
        model.sizes.item(at),
        {
            "keep": exact.membrane,
            "gain": exact.synapse_to_membrane,
            "drive": model.constant_currents_pa[at] * exact.constant_to_membrane,
            "threshold": model.threshold_mv - model.rest_mv,
            "reset": model.reset_mv - model.rest_mv,
        },
        {"v": initial, "wait": np.uint8(0)} | ({} if record else {"spikes": np.uint32(0)}),
        sim_code=_STEP,
        threshold_condition_code="v >= threshold",
        reset_code=f"v = reset; wait = {model.refractory_steps};"
        + ("" if record else " spikes++;"),
    )
    if record:
        simulator.record(population, np.arange(*model.starts[at : at + 2]))
    return population


def _connect(
    simulator: genn.Simulator, model: Model, populations: list[Any], target: int, source: int
) -> None:
    import pygenn

    at, code, constants = (target, source), _DECAY, {"keep": model.propagators.synapse}
    if model.background == "poisson":
        expected = model.background_rates_hz[target] * model.dt_ms * MILLI
        code += _BACKGROUND
        constants |= {"none": math.exp(-expected), "weight": model.background_weight_pa}

    mean_pa, largest = model.weight_mean_pa.item(at), float(np.finfo(np.float32).max)
    signed = {"min": 0.0, "max": largest} if mean_pa > 0 else {"min": -largest, "max": 0.0}
    weight = {"mean": mean_pa, "sd": model.weight_sd_pa.item(at), **signed}
    means, sds = model.delay_mean_ms / model.dt_ms, model.delay_sd_ms / model.dt_ms
    longest = math.ceil((means + _MOST_DELAY_SDS * sds).max())
    delay = {"mean": means.item(at), "sd": sds.item(at), "min": 0.5, "max": longest}
    drawn = {
        "g": pygenn.init_var("NormalClipped", weight),
        "d": pygenn.init_var("NormalClippedDelay", delay),
    }
    synapses = simulator.connect(
        populations[source],
        populations[target],
        pygenn.init_weight_update("StaticPulseDendriticDelay", {}, drawn),
        # GeNN fuses equal receptors with equal slots, so a neuron has one current and background.
        simulator.receptor(code, constants),
        pygenn.init_sparse_connectivity(
            "FixedNumberTotalWithReplacement", {"num": model.synapse_counts.item(at)}
        ),
    )
    synapses.max_dendritic_delay_timesteps = longest + 1


def _start(simulator: genn.Simulator, parameters: Parameters) -> Callable[[], SelfTimed]:
    """Each call goes on from the last."""
    model = model_of(parameters)
    simulator.load()
    simulator.step(_steps(model, WARM_UP_S))

    def recorded() -> SelfTimed:
        timed = simulator.advance()
        step, neuron = timed.outputs["spikes"].T
        return replace(timed, outputs={"step": step, "neuron": neuron})

    def counts() -> NDArray[np.int64]:
        counters = [simulator.model.neuron_populations[x].vars["spikes"] for x in model.populations]
        for counter in counters:
            counter.pull_from_device()
        return np.array([counter.view.sum() for counter in counters], np.int64)

    def counted() -> SelfTimed:
        before, timed = counts(), simulator.advance()
        return replace(timed, outputs={"counts": counts() - before})

    return recorded if parameters.record else counted


def _steps(model: Model, duration_s: float) -> int:
    return round(duration_s / MILLI / model.dt_ms)


build, prepare = genn.stages(_describe, _start)
