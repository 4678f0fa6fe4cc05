"""Compare a run without noise with the reference, value by value, as far as rounding allows.

How far that is, other runs of the reference show, which were rounded differently on purpose.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusebench.workloads.brian.recordings import DRAWS

_MARGIN = 4  # over the error of those runs
# As shares of a field's largest value: the least tolerance, and the error that counts as drift.
_LEAST = {"float32": 2e-5, "float64": 1e-10}
_DRIFT = {"float32": 1e-3, "float64": 1e-7}
_UNITS = {"spikes": "steps", "trace": "samples"}


class Demand(NamedTuple):
    length: float  # of the start that must agree: in steps, samples or values
    atol: float
    is_whole: bool


def statistic_name(field: str) -> str:
    kind, _, name = field.partition(".")
    return f"{name}.equal_{_UNITS.get(kind, 'values')}"


def demands(right: Mapping[str, Any], nudged: Sequence[Mapping[str, Any]]) -> dict[str, Demand]:
    """By field. Once the runs part anywhere, all that follows may differ, last states too."""
    is_single = any(x.dtype == np.float32 for x in right.values())
    precision = "float32" if is_single else "float64"
    wholes = {x: _length(x, right) for x in right if x != DRAWS and not x.startswith("extent.")}
    scales = {field: _scale(right[field]) for field, whole in wholes.items() if whole}
    shares = {
        field: min(agreeing(field, x, right, _DRIFT[precision] * scale) for x in nudged)
        / wholes[field]
        for field, scale in scales.items()
    }
    is_whole = all(share == 1 for share in shares.values())
    in_time = [field for field in shares if field.partition(".")[0] in _UNITS]
    share = 1 if is_whole else min((shares[field] for field in in_time), default=0) / 2
    found = {}
    for field, scale in scales.items():
        length = int(share * wholes[field]) if is_whole or field in in_time else 0
        errors = (_errors(x[field][:length], right[field][:length]).max() for x in nudged)
        error = float(max(errors)) if scale and length else 0
        found[field] = Demand(length, _MARGIN * error + _LEAST[precision] * scale, is_whole)
    return found


def _scale(values: NDArray[Any]) -> float:
    """Whole numbers have none, since they must be equal."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) * (values.dtype.kind == "f")


def agreeing(field: str, run: Mapping[str, Any], right: Mapping[str, Any], atol: float) -> int:
    """The first step, sample or index at which the run differs, or else their number."""
    if field not in run:
        return 0
    values, expected, whole = run[field], right[field], _length(field, right)
    if field.startswith("spikes."):
        common = min(len(values), len(expected))
        row = _first((values[:common] != expected[:common]).any(axis=1))
        return int(
            min([whole, *(min(x[row, 0], whole - 1) for x in (values, expected) if row < len(x))])
        )
    if values.shape != expected.shape:
        return 0
    return _first((_errors(values, expected) > atol).reshape(whole, -1).any(axis=1))


def _length(field: str, right: Mapping[str, Any]) -> int:
    kind, _, name = field.partition(".")
    return int(right[f"extent.{name}"][1]) if kind == "spikes" else len(right[field])


def _errors(values: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    """Whether an overflow gives infinity or NaN depends on the compiler."""
    with np.errstate(all="ignore"):
        errors: NDArray[np.float64] = np.abs(values.astype(float) - expected)
    errors[np.isnan(errors)] = np.inf
    errors[~np.isfinite(values) & ~np.isfinite(expected)] = 0
    return errors


def _first(differs: Any) -> int:
    return int(np.argmax(differs)) if differs.any() else len(differs)
