"""The model's constants, and the coefficients of its exact step at each precision."""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from spikefuse.arguments import require_positive, require_real
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MAX_REFRACTORY_STEPS, MILLI, next_steps, whole_steps
from spikefuse.stepping.precision import real_type, rounded

MAX_DELAY_STEPS = 1_000


class Coefficients(NamedTuple):
    """In volts and in the working type. A step is v <- c0 + (cg g + cv v), then g <- gd g."""

    gd: Any
    c0: Any
    cg: Any
    cv: Any
    threshold: Any
    reset: Any
    kick: Any
    synapse: Any
    rest: Any


@dataclass(frozen=True, kw_only=True)
class Model:
    """dv/dt = (rest - v + g) / tau_membrane and dg/dt = -g / tau_synapse, frozen if refractory."""

    rest_mv: float = -52
    reset_mv: float = -52
    threshold_mv: float = -45
    tau_membrane_ms: float = 20
    tau_synapse_ms: float = 5
    refractory_ms: float = 2.2
    delay_ms: float = 1.8
    synapse_mv: float = 0.275  # added to g by each synapse of a connection
    kick_mv: float = 68.75  # added to v by each Poisson event
    dt_ms: float = 0.1

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, require_real(name, value))
        for name in ("dt_ms", "tau_membrane_ms", "tau_synapse_ms"):
            require_positive(name, getattr(self, name))
        if math.isclose(self.tau_membrane_ms, self.tau_synapse_ms, rel_tol=0.01):
            raise InputError("the two time constants must differ by 1%, or the exact step cancels")
        whole_steps("delay_ms", self.delay_ms, self.dt_ms, 1, MAX_DELAY_STEPS)
        whole_steps("refractory_ms", self.refractory_ms, self.dt_ms, 0, MAX_REFRACTORY_STEPS)

    @classmethod
    def for_file(cls, delay_ms: float | None, /, **constants: float) -> "Model":
        """With the delay that a network file gives, if any, unless `constants` has one."""
        if delay_ms is None or "delay_ms" in constants:
            return cls(**constants)
        dt_ms = require_positive("dt_ms", constants.get("dt_ms", cls.dt_ms))
        try:
            whole_steps("delay_ms", delay_ms, dt_ms, 1, MAX_DELAY_STEPS)
        except InputError as error:
            raise InputError(
                f"the file's delay does not fit: {error}; add `--delay none` to ignore it"
            ) from None
        return cls(delay_ms=delay_ms, **constants)

    @property
    def dt_s(self) -> float:
        return self.dt_ms * MILLI

    @property
    def delay_steps(self) -> int:
        return round(self.delay_ms / self.dt_ms)

    @property
    def refractory_steps(self) -> int:
        return round(self.refractory_ms / self.dt_ms)

    def steps(self, duration_s: float) -> int:
        return len(next_steps(0, duration_s, self.dt_ms))

    def coefficients(self, precision: str) -> Coefficients:
        """Rounded where Brian2's C++ rounds: the float32 ones are not the float64 ones rounded."""
        real = real_type(precision)
        membrane, synapse = self.tau_membrane_ms * MILLI, self.tau_synapse_ms * MILLI
        rest = self.rest_mv * MILLI
        with np.errstate(all="ignore"):
            a, b = real(self.dt_s / synapse), real(self.dt_s / membrane)
            k = real(synapse / (membrane - synapse))

            def exp(x: Any) -> Any:  # NumPy's own differs from the C library's in the last bit
                return real(math.exp(x) if x < 700 else math.inf)

            in_millivolts = (self.threshold_mv, self.reset_mv, self.kick_mv, self.synapse_mv)
            found = (
                exp(-a),
                real(rest - rest * float(exp(-b))),
                k * (exp(a) - exp(b)) * exp(-b) * exp(-a),
                exp(-b),
                *(real(value * MILLI) for value in (*in_millivolts, self.rest_mv)),
            )
        return Coefficients(*rounded(found, precision))
