"""A case's numbers in volts and in the working type."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_real
from spikefuse.connectome.exact.case import SYNAPSE_MV, Case
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MILLI
from spikefuse.stepping.precision import real_type

_COEFFICIENTS = ("gd", "c0", "cg", "cv", "threshold", "reset", "seed_volt")


@dataclass(frozen=True)
class Operands:
    given: dict[str, float]  # the coefficients before rounding
    coefficients: dict[str, Any]
    weights: NDArray[Any]
    external: NDArray[Any]
    v: NDArray[Any]
    g: NDArray[Any]


def operands(
    case: Case, precision: str, given: Mapping[str, float] | None, weights: ArrayLike | None
) -> Operands:
    real, arrays = real_type(precision), case.arrays

    def rounded(name: str, volts: Any) -> Any:
        with np.errstate(over="ignore"):
            values = np.asarray(volts).astype(real)[()]
        if not np.isfinite(values).all():
            raise InputError(f"`{name}` must be finite in {precision}")
        return values

    if given is None:
        given = dict(zip(_COEFFICIENTS, case.model.coefficients(precision), strict=False))
    if not isinstance(given, Mapping) or not given.keys() >= set(_COEFFICIENTS):
        raise InputError(f"the coefficients are {', '.join(_COEFFICIENTS)}, by name")
    given = {name: require_real(name, given[name]) for name in _COEFFICIENTS}
    coefficients = {name: rounded(name, value) for name, value in given.items()}
    for name in ("threshold", "reset"):
        millivolts = getattr(case.model, f"{name}_mv")
        if coefficients[name] != rounded(name, millivolts * MILLI):
            raise InputError(f"the coefficient `{name}` is not the case's {millivolts:g} mV")

    volts = arrays["signed_raw"] * (SYNAPSE_MV * MILLI) if weights is None else np.asarray(weights)
    if volts.shape != arrays["src"].shape or volts.dtype.kind not in "iuf":
        raise InputError(f"the weights are {len(arrays['src']):,} numbers, one for each edge")
    states = ("external_mv", "initial_v_mv", "initial_g_mv")
    return Operands(
        given,
        coefficients,
        rounded("weights", volts),
        *(rounded(name, arrays[name] * MILLI) for name in states),
    )
