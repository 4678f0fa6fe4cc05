"""The model's constants, the coefficients of its exact step, and the decay of its traces."""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MILLI
from spikefuse.stepping.precision import real_type, rounded

WEIGHT_BITS = 42  # of the integers in which arrivals are summed; the other 21 are for their number
MAX_TRACE_STEPS = 1 << 14  # of a time constant, so that a trace is gone where its table ends
_TABLE = 1024


class Coefficients(NamedTuple):
    """In volts and in the working type. A step is v <- c0 + (cg g + cv v), then g <- gd g."""

    c0: Any
    cg: Any
    cv: Any
    gd: Any
    threshold: Any
    reset: Any
    initial: Any
    most: Any
    pre_step: Any
    post_step: Any
    to_whole: Any
    from_whole: Any


@dataclass(frozen=True, kw_only=True)
class Model:
    """tau_membrane dv/dt = g (reversal - reset) + leak - v, and dg/dt = -g / tau_synapse."""

    rate_hz: float = 15  # of each input
    tau_membrane_ms: float = 10
    tau_synapse_ms: float = 5
    reversal_mv: float = 0
    leak_mv: float = -74
    threshold_mv: float = -54
    reset_mv: float = -60
    initial_mv: float = 0  # so by default every neuron fires on the first step
    tau_pre_ms: float = 20
    tau_post_ms: float = 20
    max_weight: float = 0.01
    pre_step: float = 1e-4  # added to a synapse's trace by each arrival
    post_step: float = -1.05e-4  # added to a neuron's trace by each of its spikes

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            positive = name.startswith("tau_") or name == "max_weight"
            checked = require_positive if positive else require_real
            object.__setattr__(self, name, checked(name, value))
        if math.isclose(self.tau_membrane_ms, self.tau_synapse_ms, rel_tol=1e-6):
            raise InputError("the two time constants must differ, or the exact step cancels")

    def input_chance(self, dt_ms: float) -> float:
        """Of a spike on each step."""
        if not 0 <= (chance := self.rate_hz * dt_ms * MILLI) <= 1 + 1e-12:
            raise InputError(f"`rate_hz` is from 0 to {1 / MILLI / dt_ms:g}, not {self.rate_hz:g}")
        return min(chance, 1)

    def coefficients(self, dt_ms: float, precision: str) -> Coefficients:
        membrane, synapse, leak = self.tau_membrane_ms, self.tau_synapse_ms, self.leak_mv * MILLI
        cv, gd = math.exp(-dt_ms / membrane), math.exp(-dt_ms / synapse)
        cg = (self.reversal_mv - self.reset_mv) * MILLI * synapse * (cv - gd) / (membrane - synapse)
        to_whole = 2.0 ** (WEIGHT_BITS - math.frexp(self.max_weight)[1])
        constants = (
            *(leak - leak * cv, cg, cv, gd),
            *(x * MILLI for x in (self.threshold_mv, self.reset_mv, self.initial_mv)),
            *(self.max_weight, self.pre_step, self.post_step, to_whole, 1 / to_whole),
        )
        return Coefficients(*rounded(constants, precision))

    def decays(self, dt_ms: float, precision: str) -> NDArray[Any]:
        """For `decayed`, as [pre or post, steps or 1024 steps, how many].

        A table, since libraries round exponentials differently.
        """
        lives = np.array([self.tau_pre_ms, self.tau_post_ms]) / dt_ms
        if lives.max() > MAX_TRACE_STEPS:
            raise InputError(f"`tau_pre_ms` and `tau_post_ms` may be {MAX_TRACE_STEPS:,} steps")
        table = np.exp(-np.outer([1, _TABLE], np.arange(_TABLE)) / lives[:, None, None])
        # Smaller factors cannot move a weight, and would lead to subnormals, which are slow.
        least = np.finfo(real_type(precision)).eps ** 2
        return rounded(np.where(table < least, 0, table), precision)


def decayed(traces: NDArray[Any], steps: NDArray[np.integer], table: NDArray[Any]) -> Any:
    return traces * (table[0, steps % _TABLE] * table[1, np.minimum(steps // _TABLE, _TABLE - 1)])
