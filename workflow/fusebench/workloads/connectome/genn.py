"""The model in GeNN, with the trials as one batch.

The activated neurons are a population apart, so that the others need no state for random numbers.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.workload import Arrays
from fusebench.workloads.common import genn
from fusebench.workloads.connectome.model import model_of, wiring
from fusebench.workloads.connectome.parameters import Parameters
from spikefuse.stepping.rows import row_numbers, starts_of

# `wait` counts down from a spike, and whatever arrives before it has run out is lost.
_KICK = "if (wait == 0 && gennrand_uniform() <= chance) { v += kick; }"
_STEP = """
if (wait > 0) { wait--; }
if (wait == 0) { v = c0 + (cg * Isyn + cv * v); }
"""
# `inSyn` is g. A CPU would crawl once it had decayed into the subnormals.
_RECEPTOR = """
if (wait > 0 || fabs(inSyn) < tiny) { inSyn = 0.0; }
injectCurrent(inSyn);
inSyn *= gd;
"""


def _describe(inputs: Arrays, parameters: Parameters, options: genn.Options) -> genn.Simulator:
    p = parameters
    simulator = genn.Simulator(options, p.precision, p.seed, p.steps, p.trials)
    model, connectome = model_of(inputs), wiring(inputs)
    k = connectome.in_units(model).coefficients(p.precision)
    is_driven = np.isin(np.arange(connectome.neurons), inputs["driven"])
    places = np.where(is_driven, is_driven.cumsum(), (~is_driven).cumsum()) - 1

    def population(driven: bool, numbers: NDArray[np.integer]) -> Any:
        pause = 1 if driven else model.refractory_steps
        made = simulator.neurons(
            "driven" if driven else "others",
            len(numbers),
            {**k._asdict(), "chance": p.rate_hz * model.dt_s},
            {"v": k.rest, "wait": np.uint8(1)},  # nothing arrives before the first step
            sim_code=_KICK * driven + _STEP,
            threshold_condition_code="v > threshold",
            reset_code=f"v = reset; wait = {pause};",
        )
        simulator.record(made, numbers)
        return made

    members = {x: np.flatnonzero(is_driven == x) for x in (False, True)}
    populations = {x: population(x, numbers) for x, numbers in members.items() if len(numbers)}
    sources, targets = row_numbers(connectome.starts), connectome.targets
    for sender, receiver in itertools.product(populations, repeat=2):
        own = (is_driven[sources] == sender) & (is_driven[targets] == receiver)
        if not own.any():
            continue
        lengths = np.bincount(places[sources[own]], minlength=len(members[sender]))
        synapses = simulator.connect_rows(
            populations[sender],
            populations[receiver],
            genn.Rows(starts_of(lengths), places[targets[own]]),
            {},
            {"w": connectome.counts[own].astype(p.precision) * k.synapse},
            simulator.receptor(_RECEPTOR, {"gd": k.gd, "tiny": 1e-30}, wait="uint8_t"),
            pre_spike_syn_code="addToPost(w);",
        )
        synapses.axonal_delay_steps = model.delay_steps
    return simulator


build, prepare = genn.stages(_describe)
