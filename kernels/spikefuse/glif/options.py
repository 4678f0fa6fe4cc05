"""How a network is discretised and differentiated."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_choice, require_instance, require_positive, require_real
from spikefuse.errors import InputError

# The penalty is the squared distance from these bounds, where rest is 0 and the threshold 1.
PENALTIES = {"range": (0.0, 1.0), "threshold": (1.0, 1.0)}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Names and defaults are those of BMTK's DPointNet, where it has them, but no delay is cut."""

    dampening_factor: float = 0.3  # the height of the surrogate derivative
    pseudo_gauss: bool = False  # its shape: a Gaussian, or else a triangle
    gauss_std: float = 0.5
    recurrent_dampening_factor: float = 0.5  # the share of the gradient through spikes that stays
    voltage_gradient_dampening: float = 0.5  # the share through the last voltage that goes
    hard_reset: bool | None = None  # by default only NEST's cells have one
    max_delay_ms: float | None = None  # longer delays are cut to it; None or 0 cuts none
    weight_scale: float = 1.0
    lr_scale: float = 1.0
    voltage_penalty: Literal["range", "threshold"] = "range"

    def __new__(cls, **given: Any) -> Self:
        vars(options := super().__new__(cls))["_given"] = tuple(given)
        return options

    def __post_init__(self) -> None:
        for name in ("gauss_std", "weight_scale", "lr_scale"):
            vars(self)[name] = require_positive(name, getattr(self, name))
        for name, most in (
            ("dampening_factor", np.inf),
            ("recurrent_dampening_factor", 1),
            ("voltage_gradient_dampening", 1),
        ):
            vars(self)[name] = value = require_real(name, getattr(self, name))
            if not 0 <= value <= most:
                raise InputError(f"`{name}` lies between 0 and {most}, not at {value:g}")
        require_instance("pseudo_gauss", self.pseudo_gauss, bool)
        if self.hard_reset is not None:
            require_instance("hard_reset", self.hard_reset, bool)
        if self.max_delay_ms is not None:
            require_real("max_delay_ms", self.max_delay_ms)
        require_choice("voltage_penalty", self.voltage_penalty, list(PENALTIES))

    def over(self, defaults: "Options") -> "Options":
        """With the values of `defaults` for those that were not given."""
        return replace(defaults, **{name: getattr(self, name) for name in vars(self)["_given"]})


def in_steps(times_ms: NDArray[np.float64], dt_ms: float) -> NDArray[np.float64]:
    """Without the error of the division, which would put 0.3 ms just short of 3 steps of 0.1."""
    return np.round(times_ms / dt_ms, 9)
