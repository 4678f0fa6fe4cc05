"""Compare one field of an arm's outputs with the reference, value by value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import is_discrete, is_numeric
from fusebench.api.blocks import BLOCK, count_of, over_blocks


@dataclass(frozen=True)
class Finding:
    worst: float  # the largest error, as a share of its tolerance
    check: str = ""  # the name of the check that failed, if one did
    problem: str = ""
    first: tuple[int, ...] = ()  # where the first wrong value is
    share: float = 0  # of the values that are wrong


class _Misses(NamedTuple):
    """Those of one block, with their flat places in the whole field."""

    worst: float
    furthest: int = 0
    wrong: int = 0
    first: int = 0
    last: int = 0


def compare(values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float) -> Finding:
    """Infinities and NaN must match exactly, and so must discrete values within an atol below 1."""
    if is_numeric(values) != is_numeric(expected):
        return Finding(np.inf, "dtype", f"its dtype is {values.dtype}, not {expected.dtype}")
    if values.shape != expected.shape:
        problem = f"its shape is {list(values.shape)}, not {list(expected.shape)}"
        return Finding(np.inf, "shape", problem + _common_rows(values, expected, rtol, atol))
    flat_values, flat_expected = values.ravel(), expected.ravel()
    parts = over_blocks(
        lambda x: _misses(flat_values[x], flat_expected[x], rtol, atol, x.start), expected.size
    )
    worst, furthest, *_ = max(parts, key=lambda x: x.worst, default=_Misses(0.0))
    if not (missed := [x for x in parts if x.wrong]):
        return Finding(worst)
    wrong, first, last = sum(x.wrong for x in missed), missed[0].first, missed[-1].last

    def place(at: int) -> list[int]:
        return [int(i) for i in np.unravel_index(at, expected.shape)]

    def quoted(at: int) -> str:
        value, right = flat_values[at : at + 1], flat_expected[at : at + 1]
        (share,) = shares_of_tolerance(value, right, rtol, atol)
        how_far = f", {share:.3g}x the tolerance" if share < np.inf else _gap(value, right)
        return f"{value[0]!s} instead of {right[0]!s}{how_far}"

    index = place(first)
    if expected.ndim:
        problem = f"{wrong:,} of {expected.size:,} values, first at {index} ({quoted(first)})"
    else:
        problem = f"it is {quoted(first)}"
    problem += f", worst at {place(furthest)} ({quoted(furthest)})" if furthest != first else ""
    problem += f", last at {place(last)}" if last not in (first, furthest) else ""
    if is_numeric(values) and not count_of(lambda x: x != 0, values):
        return Finding(worst, "zeros", f"it is all zeros: {problem}", tuple(index))
    if not is_discrete(expected) and (np.isnan(values) != np.isnan(expected)).any():
        return Finding(worst, "nan_positions", f"its NaNs lie elsewhere: {problem}", tuple(index))
    return Finding(worst, "values", problem, tuple(index), wrong / expected.size)


def fails(values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float) -> bool:
    """As `compare`, for a caller that expects a difference, which the first block may show."""
    is_long = values.shape == expected.shape and values.size > BLOCK
    if is_long and compare(values.flat[:BLOCK], expected.flat[:BLOCK], rtol, atol).check:
        return True
    return bool(compare(values, expected, rtol, atol).check)


def identical(one: Mapping[str, NDArray[Any]], other: Mapping[str, NDArray[Any]]) -> bool:
    return all(name in one and not fails(one[name], other[name], 0, 0) for name in other)


def shares_of_tolerance(
    values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float
) -> NDArray[np.float64]:
    """For pairs that compare unequal, which includes NaN with NaN."""
    if is_discrete(expected) and not (expected.dtype.kind in "iu" and atol >= 1):
        return np.full(len(expected), np.inf)
    expected = expected.astype(np.promote_types(expected.dtype, np.float64), copy=False)
    with np.errstate(all="ignore"):
        shares: NDArray[np.float64] = np.abs(values - expected) / (atol + rtol * np.abs(expected))
    shares[np.isnan(shares)] = np.inf
    shares[np.isnan(values) & np.isnan(expected)] = 0
    return shares


def _misses(
    values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float, start: int
) -> _Misses:
    if (most := _most_share(values, expected, rtol, atol)) <= 1:
        return _Misses(most)
    unequal = np.flatnonzero(values != expected)
    shares = shares_of_tolerance(values[unequal], expected[unequal], rtol, atol)
    if not len(failed := start + unequal[shares > 1]):
        return _Misses(float(shares.max(initial=0)))
    furthest = start + unequal[shares.argmax()]
    return _Misses(float(shares.max()), furthest, len(failed), failed[0], failed[-1])


def _most_share(values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float) -> float:
    """A shortcut for ordinary floating values. For any others it is NaN."""
    if not (atol and values.dtype.kind == "f" and expected.dtype == np.float64):
        return np.nan
    errors, allowed = np.subtract(values, expected), np.abs(expected)
    allowed *= rtol
    allowed += atol
    return float(np.abs(np.divide(errors, allowed, out=errors), out=errors).max())


def _gap(value: NDArray[Any], expected: NDArray[Any]) -> str:
    """How far off one value is that no tolerance measures."""
    if not is_numeric(value):
        return ""
    with np.errstate(all="ignore"):
        (gap,) = np.abs(np.subtract(value, expected, dtype=np.result_type(value, expected, 1.0)))
    return f", off by {gap:.3g}" if 0 < gap < np.inf else ""


def _common_rows(values: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float) -> str:
    """Two lists of events differ in length from the first event that one of them lacks."""
    if not (values.ndim == expected.ndim > 0 and values.shape[1:] == expected.shape[1:]):
        return ""
    rows = min(len(values), len(expected))
    (agreeing,) = compare(values[:rows], expected[:rows], rtol, atol).first[:1] or (rows,)
    return f"; the first {agreeing:,} rows agree"
