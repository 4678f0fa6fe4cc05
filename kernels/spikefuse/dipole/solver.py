"""The settings of the Levenberg-Marquardt iteration."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikefuse.arguments import require_instance, require_integer, require_real
from spikefuse.errors import InputError

_TOLERANCES = ("f_tol", "x_tol", "g_tol")


@dataclass(frozen=True, kw_only=True)
class Solver:
    """A tolerance of None follows from the working precision's epsilon."""

    f_tol: float | None = None
    x_tol: float | None = None
    g_tol: float | None = None
    max_evaluations: int = 1800
    initial_damping: float = 1e-3
    damping_increase: float = 10
    damping_decrease: float = 0.3
    use_finite_difference: bool = False

    def __post_init__(self) -> None:
        for name in _TOLERANCES:
            if (value := getattr(self, name)) is not None and require_real(name, value) < 0:
                raise InputError(f"`{name}` must not be negative, but is {value:g}")
        require_integer("max_evaluations", self.max_evaluations, 1, 10**6)
        for name, above, most in (
            ("initial_damping", 0, 1e30),
            ("damping_increase", 1, 1e30),
            ("damping_decrease", 0, 1),
        ):
            if not above < (value := require_real(name, getattr(self, name))) <= most:
                raise InputError(f"`{name}` is above {above} and at most {most:g}, not {value:g}")
        require_instance("use_finite_difference", self.use_finite_difference, bool)

    def tolerances(self, dtype: Any) -> list[float]:
        """Of the cost, the step and the gradient; then the same while the cost exceeds the first.

        The root of float32's epsilon suits a cost that falls to zero. Noise leaves a large cost,
        beside which it would end a fit that is still far from its best.
        """
        given, eps = [getattr(self, name) for name in _TOLERANCES], epsilon(dtype)
        defaults = math.sqrt(eps), max(eps, math.sqrt(epsilon(np.float64)))
        return [default if x is None else float(x) for default in defaults for x in given]


def epsilon(dtype: Any) -> float:
    return float(np.finfo(dtype).eps)
