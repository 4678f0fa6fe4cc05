"""Default tolerances: stock code's own error against the reference, times a margin."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import thinned
from fusebench.api.blocks import BLOCK, over_blocks

# The largest relative error of one rounding, and the size below which a type loses precision.
_TYPES = {
    "float64": (2.0**-53, 2.0**-1022),
    "float32": (2.0**-24, 2.0**-126),
    "float16": (2.0**-11, 2.0**-24),
    "bfloat16": (2.0**-8, 2.0**-126),
    "float8_e4m3": (2.0**-5, 2.0**-9),
    "float8_e5m2": (2.0**-4, 2.0**-16),
}
_TYPES |= {"complex128": _TYPES["float64"], "complex64": _TYPES["float32"]}
FLOAT32_UNIT, TF32_UNIT, BFLOAT16_UNIT = 2.0**-24, 2.0**-11, 2.0**-8
# A running sum errs tens of times more than a pairwise one. But no margin may reach the error of
# float16 or TF32 inside, which is 5e-4.
_MARGIN, _WIDEST_MARGIN, _FLOAT64_MARGIN, _RECURRENT_MARGIN = 64, 1024, 4096, 256
_MARGIN_ENDS = 2e-4
# Relative errors that rounding may cause in any problem, and at most in an ill-conditioned one.
_ALWAYS_ROUNDING, _ILL_CONDITIONED = 1e-4, 0.01
_MOST_ROUNDINGS, _STEADY = 12, 0.05
_BINS_PER_OCTAVE, _LEAST_EXPONENT = 4, -1075
_BINS = _BINS_PER_OCTAVE * (1024 - _LEAST_EXPONENT) + 1


@dataclass(frozen=True)
class Error:
    """A bound on an error, in the form of a tolerance."""

    rtol: float = 0
    atol: float = 0

    def __or__(self, other: "Error") -> "Error":
        return Error(max(self.rtol, other.rtol), max(self.atol, other.atol))

    def relative(self, size: float) -> float:
        return self.rtol + (self.atol / size if size else np.inf if self.atol else 0)


@dataclass(frozen=True, kw_only=True)
class Basis:
    """What a field's default tolerance follows from."""

    unit: float  # of rounding, in the field's dtype
    input_unit: float  # the coarsest among the inputs
    smallest: float
    count: int
    typical: float  # size of a value
    rms: float
    terms: float  # how many input values may go into one of its values
    recurrent: bool
    condition: float  # by how many units it moves if the inputs move by one
    in_float32: Error  # of the reference itself, when it runs at that precision
    of_one_rounding: Error  # of each input, in the field's dtype
    may_use_tf32: bool = False  # the reference, in which case `in_float32` shows that

    def tolerance(self, stock: Error) -> Error:
        is_tf32 = self.may_use_tf32 and self.unit == FLOAT32_UNIT
        credible = _ILL_CONDITIONED if is_tf32 else _ALWAYS_ROUNDING
        if self.in_float32.relative(self.rms) <= credible:
            stock |= self.in_float32
        # In 16 bits, a right arm may round its intermediate results where stock code does not.
        is_16_bits = TF32_UNIT <= self.unit <= BFLOAT16_UNIT
        if is_16_bits and (moved := self.of_one_rounding.relative(self.rms)):
            share = min(1, _MOST_ROUNDINGS * self.unit / moved)
            stock |= Error(share * self.of_one_rounding.rtol, share * self.of_one_rounding.atol)
        most = float(np.clip(2 * self.terms**0.5, _MARGIN, _WIDEST_MARGIN))
        most = max(most, _RECURRENT_MARGIN) if self.recurrent else most
        most = _FLOAT64_MARGIN if self.unit < FLOAT32_UNIT else most
        # The largest of a few errors says little about the next, unless it is the last rounding
        # of a value as steady as a mean loss.
        is_steady = (
            is_16_bits and self.condition < _STEADY and stock.relative(self.rms) <= 2 * self.unit
        )
        least = (2 if self.unit > FLOAT32_UNIT else 4) + (0 if is_steady else 16 / self.count**0.5)
        margin = max(least, min(most, _MARGIN_ENDS / max(stock.relative(self.rms), 1e-300)))
        # Stock code may compute in a wider type, and an arm need not.
        floor = self.unit * max(2, min(most, _MARGIN_ENDS / (2 * self.unit)))
        return Error(
            _rounded_up(max(margin * stock.rtol, 2 * floor)),
            _rounded_up(max(margin * stock.atol, floor * self.typical, self.smallest)),
        )

    def explains(self, error: Error, on_gpu: bool) -> bool:
        """Whether rounding can cause this error. On a GPU, stock code may use TF32."""
        unit = max(self.unit, self.input_unit, TF32_UNIT if on_gpu else 0)
        most = max(
            _ALWAYS_ROUNDING,
            unit * (16 + 4 * self.condition),
            FLOAT32_UNIT * 64 * self.condition,
            16 * self.in_float32.relative(self.rms),
        )
        return error.relative(self.rms) <= min(most, max(_ILL_CONDITIONED, 64 * unit))

    def is_lower_precision(self, values: NDArray[Any], expected: NDArray[Any], rtol: float) -> bool:
        """Whether many values are slightly off, and unlike a wrong formula's, in no pattern."""
        values, right = values.ravel()[:BLOCK].real, expected.ravel()[:BLOCK].real
        known = np.isfinite(right) & (right != 0)
        with np.errstate(all="ignore"):
            errors = ((values - right) * np.sign(right) / (np.abs(right) + self.typical))[known]
        if len(errors) < 64 or not np.abs(errors).max() < 0.1:
            return False
        alike = np.mean((errors[1:] > 0) == (errors[:-1] > 0))
        return bool(np.mean(np.abs(errors) > rtol) > 0.25 and alike < 0.6)


def precision(dtype: str) -> tuple[float, float] | None:
    return next((pair for name, pair in _TYPES.items() if dtype.startswith(name)), None)


def sizes_of(draws: Iterable[NDArray[Any]]) -> tuple[float, float]:
    """A typical size, which a few large values cannot set, and the root mean square.

    Values that float32 holds exactly are left out where there are others, as a mask's -1e9 is.
    """
    sampled = [thinned(x.ravel(), about=2**18) for x in draws]
    sizes = np.abs(np.concatenate(sampled)).astype(np.float64)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    with np.errstate(all="ignore"):
        inexact = sizes[sizes != sizes.astype(np.float32)]
    sizes = inexact if len(inexact) else sizes
    if not len(sizes):
        return 0, 0
    largest = sizes.max()
    rms = float(largest * np.sqrt(np.mean((sizes / largest) ** 2)))
    return min(rms, 8 * float(np.median(sizes))), rms


def error_of(values: NDArray[Any], expected: NDArray[Any]) -> Error:
    """The tolerance that covers every finite error, and is on average the narrowest."""
    counts, worst = np.zeros(_BINS), np.zeros(_BINS)
    values, expected = values.ravel(), expected.ravel()
    for used, count, error in over_blocks(lambda x: _binned(values[x], expected[x]), len(expected)):
        counts[used] += count
        worst[used] = np.maximum(worst[used], error)
    (used,) = counts.nonzero()
    if not worst.any():
        return Error()
    counts[0] = min(counts[0], 1)  # the zeros of a sparse field must not outvote its values
    sizes = np.exp2(used / _BINS_PER_OCTAVE + _LEAST_EXPONENT)
    # What only the smaller values show is cancellation, which must not loosen the large ones.
    large = np.cumsum(counts[used]) >= 0.9 * counts.sum()
    rtols = np.r_[0, np.exp2(np.arange(-56, -1, 0.5))]
    rtols = rtols[(rtols * sizes[large, None] <= 2 * worst[used][large, None]).any(axis=0), None]
    atols = np.maximum(0, worst[used] - rtols * sizes).max(axis=1, keepdims=True)
    # Values far below the rest are mostly a sum's residue, and must not ask for a huge rtol.
    weighed = np.maximum(sizes, sizes.max() * 2.0**-24)
    widths = np.log2(np.maximum(atols + rtols * weighed, 1e-300)) @ counts[used] / counts.sum()
    best = np.argmax(widths <= widths.min() + 0.25)
    return Error(float(rtols[best, 0]), float(atols[best, 0]))


def _binned(values: NDArray[Any], expected: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """By size of the right value: the bins that are used, their counts and their worst errors."""
    right = np.asarray(expected, np.promote_types(expected.dtype, float))
    errors, sizes = np.abs(values - right), np.abs(right)
    if not (known := np.isfinite(errors)).all():
        errors, sizes = errors[known], sizes[known]
    octaves = np.maximum(np.log2(sizes, out=sizes), _LEAST_EXPONENT, out=sizes)
    octaves -= _LEAST_EXPONENT
    octaves *= _BINS_PER_OCTAVE
    places, worst = octaves.astype(np.intp), np.zeros(_BINS)
    counts = np.bincount(places)
    np.maximum.at(worst, places, errors)
    (used,) = counts.nonzero()
    return used, counts[used], worst[used]


def _rounded_up(value: float) -> float:
    """To two digits, so that the pair in a report can be copied into a config."""
    return float(f"{1.05 * value:.2g}")
