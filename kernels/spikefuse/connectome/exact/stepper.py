"""Brian2's schedule, stage by stage, with each edge's weight added on its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.connectome.exact.case import DELAY_STEPS, REFRACTORY_STEPS, Case
from spikefuse.connectome.exact.operands import Operands


@dataclass(frozen=True)
class Trace:
    history: NDArray[Any]  # [step, (v, g, refractory steps left), cell], after each step
    fired: NDArray[np.bool_]  # [step, cell]
    awake: NDArray[np.bool_]  # [step, cell], as the step began


def trace(case: Case, operands: Operands) -> Trace:
    k, sources, targets = operands.coefficients, case.arrays["src"], case.arrays["dst"]
    v, g = operands.v.copy(), operands.g.copy()
    requests = case.arrays["requests"].astype(bool)
    history = np.empty((case.steps, 3, len(v)), v.dtype)
    fired, awake = np.zeros((2, case.steps, len(v)), bool)
    last = np.full(len(v), -REFRACTORY_STEPS)
    with np.errstate(all="ignore"):  # a state that overflows is reported with its history
        for step in range(case.steps):
            awake[step] = active = step - last >= REFRACTORY_STEPS
            v = np.where(active, k["c0"] + (k["cg"] * g + k["cv"] * v), v)
            g = np.where(active, k["gd"] * g, g)
            v[active & requests[step]] += k["seed_volt"]

            fired[step] = active & (v > k["threshold"])
            last[fired[step]] = step
            active &= ~fired[step]

            if step >= DELAY_STEPS:
                edges = np.flatnonzero(fired[step - DELAY_STEPS][sources] & active[targets])
                np.add.at(g, targets[edges], operands.weights[edges])  # one by one, in order
            g[active] += operands.external[step, active]

            v[fired[step]], g[fired[step]] = k["reset"], 0
            history[step] = v, g, np.maximum(0, REFRACTORY_STEPS - (step - last))
    return Trace(history, fired, awake)
