"""What the gate demands of one field, and the proof that the demand can be missed."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import is_discrete, is_numeric
from fusebench.api.blocks import over_blocks
from fusebench.errors import InputError
from fusebench.gate.records import Criterion
from fusebench.gate.rounding import Error

# Above the tolerances in common use for bfloat16, and far below the effect of a real bug.
PERTURBATION = 0.03
STATISTICAL_PERTURBATION = 0.25
_PRECISIONS = {"float16": 16, "bfloat16": 16, "float32": 32, "complex64": 32}
_PRECISIONS |= {"float64": 64, "complex128": 64}


def criterion(
    expected: NDArray[Any],
    rtol: float,
    atol: float,
    dtype: str,
    near_zero: bool,
    perturbation: float,
) -> Criterion:
    """Refuses a tolerance that zeros, or the reference times 1 + `perturbation`, would meet."""
    if not is_numeric(expected):  # text, which has no zero and no nearly
        return Criterion(0, 0, dtype, near_zero, 0, perturbation, 1)
    if is_discrete(expected):
        rtol, atol = 0.0, atol // 1
    flat = expected.ravel("K")

    def totals(block: slice) -> tuple[float, ...]:
        sizes = _sizes(flat[block])
        allowed = atol + rtol * sizes
        noticed = int(np.count_nonzero(perturbation * sizes > allowed))
        return len(sizes), noticed, sizes.sum(), sizes[sizes <= allowed].sum(), sizes.max(initial=0)

    parts = np.reshape(over_blocks(totals, flat.size), (-1, 5))
    count, noticed, total, hidden = parts[:, :-1].sum(axis=0).tolist()
    magnitude = float(parts[:, -1].max(initial=0))
    sensitivity = noticed / count if count else 0.0
    found = Criterion(rtol, atol, dtype, near_zero, magnitude, perturbation, sensitivity)
    # One large value must not vouch for a field whose bulk lies below the tolerance.
    lost = hidden / total if count else 1.0
    if (sensitivity and lost <= perturbation) or (near_zero and rtol < perturbation):
        return found
    excuse = "or list the field in the gate's `near_zero`"
    if not count:
        raise InputError(
            "its reference has no finite value but zero, so an arm that does nothing would "
            f"pass; draw inputs that excite it, {excuse}"
        )
    fake = "zeros" if lost == 1 else f"values {perturbation:.0%} off"
    if rtol >= perturbation:
        raise InputError(f"rtol {rtol:.3g} would accept {fake}; tighten it")
    sizes = _sizes(flat)
    if sensitivity:
        fake = f"zeros for {np.mean(sizes <= atol + rtol * sizes):.0%} of its non-zero values"
    typical = float(np.median(sizes))
    raise InputError(
        f"rtol {rtol:.3g} and atol {atol:.3g} would accept {fake}, since a typical one is "
        f"{typical:.3g}; set an atol such as {typical / 1000:.0e}, {excuse}"
    )


def _sizes(values: NDArray[Any]) -> NDArray[Any]:
    """Of the finite ones other than zero."""
    sizes: NDArray[Any] = np.abs(np.asarray(values, np.promote_types(values.dtype, np.float64)))
    counts = (sizes > 0) & (sizes < np.inf)
    return sizes if counts.all() else sizes[counts]


def floating_criterion(expected: NDArray[Any], rule: Criterion, stock: Error) -> Criterion:
    """`rule` with its given tolerance, and the rest derived from this error of stock code."""
    given, basis = rule.given, rule.basis
    assert given is not None and basis is not None
    derived, perturbation = basis.tolerance(stock), rule.perturbation
    if None in (given.rtol, given.atol):  # stock code in a narrow type is itself some percent off
        perturbation = max(perturbation, least_perturbation(basis.unit))
    rtol = derived.rtol if given.rtol is None else given.rtol
    atol = derived.atol if given.atol is None else given.atol
    found = criterion(expected, rtol, atol, rule.dtype, rule.near_zero, perturbation)
    return replace(found, given=given, basis=basis)


def least_perturbation(unit: float) -> float:
    """That a derived tolerance can be asked to notice, where stock code rounds by `unit`."""
    return min(0.5, 32 * unit)


def widest_float(dtypes: Collection[str]) -> str | None:
    floats = {dtype for dtype in dtypes if dtype in _PRECISIONS}
    if not floats:
        return None
    bits = max(_PRECISIONS[dtype] for dtype in floats)
    return floats.pop() if len(floats) == 1 and bits == 16 else f"float{max(32, bits)}"


def expected_dtype(
    reference: NDArray[Any], reference_dtype: str, input_dtypes: Collection[str]
) -> str:
    """A floating output has the precision of the widest input, unless the workload says another."""
    widest = widest_float(input_dtypes)
    if widest is None or is_discrete(reference):
        return reference_dtype
    if reference.dtype.kind == "c":
        return "complex128" if widest == "float64" else "complex64"
    return widest
