"""What proves that a neuron of the model stays silent; docs/spikefuse/screens.md has the proof."""

import functools

import numpy as np

from spikefuse.connectome.model import Model
from spikefuse.engine.subsets import Linear

_FASTEST = 0.25  # decay of v in a step, which a Linear may have
_ROUNDINGS = 16  # of the largest voltage, more than one step of v can gain


@functools.lru_cache
def linear(model: Model, precision: str) -> Linear | None:
    """None if a neuron without input may come near its threshold, or v decays too fast."""
    k = model.coefficients(precision)
    gd, c0, cg, cv, threshold, rest = map(float, (k.gd, k.c0, k.cg, k.cv, k.threshold, k.rest))
    if not (0 <= gd < 1 and _FASTEST <= cv < 1 and cg >= 0):
        return None
    settled = c0 / (1 - cv)  # which rounded coefficients move a little from the rest
    gap, largest = threshold - max(rest, settled), max(map(abs, (threshold, rest, settled)))
    ulp = float(np.finfo(precision).eps)
    rounding = _ROUNDINGS * ulp / 2 * largest / (1 - cv)
    if not rounding < gap / 2:
        return None
    # g is rounded twice in a step, and what arrives three times more on its way to v.
    gain = cg * float(k.synapse) * (1 + 4 * ulp) / (gap - rounding)
    return Linear(gd * (1 + 2 * ulp), cv, gain)
