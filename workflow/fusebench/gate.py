"""Compare an arm's outputs with the reference, value by value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1 << 16  # values compared at once, so that the temporaries stay in cache


@dataclass(frozen=True)
class Check:
    field: str
    rtol: float
    atol: float
    worst: float  # the largest error, as a share of its tolerance
    problem: str = ""  # empty if the field passed


def check_outputs(
    outputs: Mapping[str, NDArray[Any]],
    reference: Mapping[str, NDArray[Any]],
    tolerance: Mapping[str, float],
    field_tolerances: Mapping[str, Mapping[str, float]],
) -> list[Check]:
    return [
        check_field(field, outputs.get(field), expected, **field_tolerances.get(field, tolerance))
        for field, expected in reference.items()
    ]


def check_field(
    field: str, values: NDArray[Any] | None, expected: NDArray[Any], rtol: float, atol: float
) -> Check:
    """Discrete fields, infinities and the positions of NaN must match exactly."""
    if expected.dtype.kind not in "fc":
        rtol = atol = 0.0
    if values is None:
        return Check(field, rtol, atol, np.inf, "it is missing")
    if values.shape != expected.shape:
        problem = f"its shape is {list(values.shape)}, not {list(expected.shape)}"
        return Check(field, rtol, atol, np.inf, problem)

    flat_values, flat_expected = values.ravel(), expected.ravel()
    worst, wrong, first = 0.0, 0, 0
    for start in range(0, expected.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        unequal = np.flatnonzero(flat_values[block] != flat_expected[block]) + start
        shares = _shares_of_tolerance(flat_values[unequal], flat_expected[unequal], rtol, atol)
        failed = unequal[shares > 1]
        if len(failed) and not wrong:
            first = failed[0]
        wrong += len(failed)
        worst = max(worst, float(shares.max(initial=0)))
    if not wrong:
        return Check(field, rtol, atol, worst)
    index = [int(i) for i in np.unravel_index(first, expected.shape)]
    how_far = f"worst {worst:.3g}x the tolerance" if worst < np.inf else "some must match exactly"
    problem = (
        f"{wrong:,} of {expected.size:,} values, first at {index} "
        f"({flat_values[first]!s} for {flat_expected[first]!s}), {how_far}"
    )
    return Check(field, rtol, atol, worst, problem)


def _shares_of_tolerance(
    values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float
) -> NDArray[np.float64]:
    """For pairs that compare unequal, which includes NaN with NaN."""
    if expected.dtype.kind not in "fc":
        return np.full(len(expected), np.inf)
    expected = expected.astype(np.promote_types(expected.dtype, np.float64), copy=False)
    with np.errstate(all="ignore"):
        shares: NDArray[np.float64] = np.abs(values - expected) / (atol + rtol * np.abs(expected))
    shares[np.isnan(shares)] = np.inf
    shares[np.isnan(values) & np.isnan(expected)] = 0
    return shares
