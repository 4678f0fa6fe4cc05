"""The model's constants, and the coefficients of its Euler-Maruyama step."""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from spikefuse.arguments import require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MAX_REFRACTORY_STEPS, MILLI, whole_steps
from spikefuse.stepping.delays import DelayKind, require_kind
from spikefuse.stepping.precision import rounded


class Coefficients(NamedTuple):
    """In volts and in the working type. A step is v <- (keep v + drive) + noise z."""

    keep: Any
    drive: Any
    noise: Any
    synapse: Any
    threshold: Any
    reset: Any


@dataclass(frozen=True, kw_only=True)
class Model:
    """tau dv/dt = -v + mean + noise sqrt(tau) xi. A refractory neuron goes on integrating."""

    mean_mv: float = 25
    noise_mv: float = 1
    synapse_mv: float = -0.1  # added to v by each arrival
    threshold_mv: float = 20
    reset_mv: float = 10  # also where v starts
    tau_ms: float = 20
    refractory_ms: float = 2

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, require_real(name, value))
        require_positive("tau_ms", self.tau_ms)
        if self.noise_mv < 0:
            raise InputError(f"`noise_mv` must not be negative, as {self.noise_mv:g} is")

    @classmethod
    def for_delays(cls, delays: DelayKind) -> "Model":
        """As in Brian2CUDA's benchmarks, whose input keeps each variant oscillating."""
        require_kind(delays)
        return cls(mean_mv=27, noise_mv=0.33) if delays == "heterogeneous" else cls()

    def pause(self, dt_ms: float) -> int:
        """The fewest steps from one spike of a neuron to its next."""
        return max(
            1, whole_steps("refractory_ms", self.refractory_ms, dt_ms, 0, MAX_REFRACTORY_STEPS)
        )

    def coefficients(self, dt_ms: float, precision: str) -> Coefficients:
        if (share := dt_ms / self.tau_ms) > 1:
            raise InputError(f"`tau_ms` must be at least one step of {dt_ms:g} ms")
        in_millivolts = (
            *(self.mean_mv * share, self.noise_mv * math.sqrt(share)),
            *(self.synapse_mv, self.threshold_mv, self.reset_mv),
        )
        return Coefficients(*rounded([1 - share, *(x * MILLI for x in in_millivolts)], precision))
