"""Floating inputs far from the case's own: larger, smaller, of other signs, or close to one."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import is_discrete
from fusebench.api.blocks import copied, count_of, mapped, over_blocks
from fusebench.api.stored import Stored, save_arrays
from fusebench.gate.redraw import Values, domains, is_scalable, varying
from fusebench.gate.runner import Runner

Array = NDArray[Any]
LARGE, NEGATIVE, BOTH_SIGNS, FAR_BELOW = "large", "negative", "both_signs", "far_below"
_OFFSET = 200  # below which float32's exp gives zero
_LARGE_FACTOR, _SMALL_FACTOR, _GROSS = 100, 10_000, 0.1
_MOST_ALONE = 4


class Extreme(NamedTuple):
    check: str
    words: str
    change: Callable[[Array, float, float], Array | None]  # values and their domain


def _larger(values: Array, low: float, high: float) -> Array | None:
    finite = values.real[np.isfinite(values)] if (low, high) != (-np.inf, np.inf) else np.empty(0)
    ends = ((finite.min(), low), (finite.max(), high)) if finite.size else ()
    factor = min([_LARGE_FACTOR, *(bound / end for end, bound in ends if end and end * bound > 0)])
    return mapped(lambda x: x * float(factor), values) if factor >= 2 else None


def _smaller(values: Array, low: float, high: float) -> Array | None:
    return mapped(lambda x: x / _SMALL_FACTOR, values) if low <= 0 <= high else None


def _negative(values: Array, low: float, high: float) -> Array | None:
    is_possible = values.dtype.kind == "f" and low < 0 and count_of(lambda x: x > 0, values)
    return mapped(lambda x: np.clip(-np.abs(x), low, high), values) if is_possible else None


def _both_signs(values: Array, low: float, high: float) -> Array | None:
    """On values of one sign, an `abs` can stand on either side of a sum."""
    if not (values.dtype.kind == "f" and values.size > 1 and low < 0 < high):
        return None
    if not 0 <= (least := values.min()) < (most := values.max()) < np.inf:
        return None
    # Off centre, so that sums do not cancel.
    return mapped(lambda x: np.clip(x - (least + 0.4 * (most - least)), low, high), values)


def _far_below(values: Array, low: float, high: float) -> Array | None:
    is_possible = values.dtype.kind == "f" and low == -np.inf and high > -_OFFSET
    return mapped(lambda x: -np.abs(x) - _OFFSET, values) if is_possible else None


def _near_one(values: Array, low: float, high: float) -> Array | None:
    """A decay that is drawn from 0 to 1 forgets all but the last few steps."""
    is_share = values.dtype.kind == "f" and values.min() >= 0 and values.max() < 1 <= high
    return mapped(lambda x: x**0.01, values) if is_share and values.any() else None


EXTREMES = {
    LARGE: Extreme("large_inputs", f"inputs up to {_LARGE_FACTOR} times as large", _larger),
    NEGATIVE: Extreme("other_values", "negative inputs", _negative),
    BOTH_SIGNS: Extreme("other_values", "inputs of both signs", _both_signs),
    FAR_BELOW: Extreme("other_values", f"an input wholly below -{_OFFSET}", _far_below),
    "small": Extreme("other_values", f"inputs {_SMALL_FACTOR:,} times as small", _smaller),
    "near_one": Extreme("other_values", "inputs close to 1", _near_one),
}


def draw_extremes(runner: Runner, first: Stored, folder: Path) -> list[str]:
    """Saves those on which the reference holds in `folder`, and returns their names."""
    return [name for name in EXTREMES if _draw(runner, first, name, folder)]


def grossly_wrong(values: Array, expected: Array) -> NDArray[np.bool_]:
    """Where the reference is finite, and the value is not or is far off."""
    found, right, wrong = values.ravel(), expected.ravel(), np.empty(expected.size, bool)

    def sizes(block: slice) -> Array:
        return np.asarray(np.abs(right[block]), float)  # whose squares may not fit float32

    def finite_squares(block: slice) -> float:
        wrong[block] = is_finite = np.isfinite(right[block])
        return float(np.sum(sizes(block) ** 2, where=is_finite.all() or is_finite))

    def judge(block: slice) -> None:
        wrong[block] &= ~(np.abs(found[block] - right[block]) <= _GROSS * (sizes(block) + typical))

    squares = sum(over_blocks(finite_squares, right.size))
    typical = np.sqrt(squares / max(1, int(np.count_nonzero(wrong))))
    over_blocks(judge, right.size)
    return wrong.reshape(expected.shape)


def _draw(runner: Runner, first: Stored, name: str, folder: Path) -> bool:
    """The reference is saved as NaN wherever it does not hold in float32 itself."""
    for values in _candidates(runner, first, name):
        shutil.rmtree(folder / "inputs" / name, ignore_errors=True)
        with np.errstate(all="ignore"):
            save_arrays(folder / "inputs" / name, values, first.dtypes)
        inputs = Stored(folder / "inputs" / name, first)
        right, narrow = runner.in_float64(inputs), runner.in_float32(inputs)
        held = {
            field: _where_held(x, narrow[field])
            for field, x in right.items()
            if field in narrow and narrow[field].shape == x.shape and _is_telling(name, x)
        }
        if any(count_of(np.isfinite, x) for x in held.values()):
            save_arrays(folder / name, held)
            return True
    return False


def _is_telling(name: str, right: Array) -> bool:
    if is_discrete(right):
        # Other changes round values onto each other, which makes ties.
        if right.dtype.kind not in "biu" or not right.size or name not in (LARGE, NEGATIVE):
            return False
        return name == LARGE or right.min() != right.max()  # as the NaN of a root would cast
    # Beside zeros alone, the 1e-38 of a clamped exp would be far off.
    return name != FAR_BELOW or count_of(lambda x: abs(x) > 0, right) > 0


def _where_held(right: Array, narrow: Array) -> Array:
    """Only gross errors count here, so the narrow run's type will do where it fits."""
    if is_discrete(right):
        return np.where(narrow == right, right, np.nan).astype(np.float32)
    fits = narrow.dtype == np.float32 and right.dtype == np.float64
    held = copied(right, np.float32 if fits else None)
    held[grossly_wrong(narrow, right)] = np.nan
    return held


def _candidates(runner: Runner, first: Stored, name: str) -> Iterator[Values]:
    """All inputs at once. Then, since a variance has no negative values, each of a few alone."""
    bounds, changed = domains(runner.workload, first), dict[str, Array]()
    keys = [x for x in varying(runner.workload, first) if is_scalable(x, first[x])]
    if name == FAR_BELOW:  # logits can lie there, but not the weights beside them
        keys = sorted(keys, key=lambda x: -first[x].size)[:1]
    for key in keys:
        with np.errstate(all="ignore"):
            values = EXTREMES[name].change(first[key], *bounds.get(key, (-np.inf, np.inf)))
        changed |= {} if values is None else {key: values}
    yield from [changed] if changed else []
    if name in (NEGATIVE, BOTH_SIGNS) and len(changed) > 1:
        yield from ({key: changed[key]} for key in list(changed)[:_MOST_ALONE])
