"""Check all the calls that a sample kept, and name the check that an arm fails."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import NONE, PLAIN, is_numeric
from fusebench.api.stored import Stored
from fusebench.gate.events import first_divergence
from fusebench.gate.fields import Finding, compare, fails
from fusebench.gate.records import Criterion
from fusebench.gate.undecided import Expected
from fusebench.measure.worker.messages import Repeats

# A cause comes before the checks that fail as its effect.
CHECKS = (
    *("reference", "patches", "clock", "lazy_outputs", "inputs_unchanged", "fields", "shape"),
    *("dtype", "streams", "strides", "fresh_inputs", "cached_values", "poisoned_memory"),
    *("repeated_calls", "zeros", "nan_positions", "later_calls", "values", "forced", "statistics"),
    *("first_call", "timed_calls"),
    *("state", "layout", "large_inputs", "other_values", "neighbouring_size", "fixed_inputs"),
    *("variation", "same_as_baseline", "own_clock"),
)
ON_SECOND_INPUTS = ("fresh", "poisoned", "fresh_again")
_OTHER_VALUES = (
    "it is wrong once the inputs hold other values, so it ignores one, counts on a property of "
    "the case's values or has prepared its answers"
)
_STALE = "it returns its earlier result once the inputs hold other values, as a cache would"
_WHEN = {  # the check that each untimed call stands for, and what its failure means
    "first": ("first_call", "only its first call is wrong"),
    "fresh": ("fresh_inputs", _OTHER_VALUES),
    "fresh_again": ("fresh_inputs", _OTHER_VALUES),
    "poisoned": ("poisoned_memory", "it depends on memory that the call did not write"),
    "stalled": ("streams", "its work does not keep its place in the caller's stream"),
    "repeated": ("repeated_calls", "it is wrong in some of many repeated calls"),
}

Judge = Callable[[str], Finding]  # the name of a call -> how one field fared in it


def numeric_judge(
    field: str,
    calls: Mapping[str, Stored],
    first: Expected,
    second: Expected,
    rule: Criterion,
    event_columns: Sequence[str] | None = None,
    own_check: Judge | None = None,
) -> Judge:
    """`second` is the reference for the redrawn inputs, which some of the calls had."""
    compared: dict[object, Finding] = {}  # most calls share their bits with another

    @functools.cache
    def judge(call: str) -> Finding:
        outputs = calls[call]
        if found := _of_another_kind(field, outputs, rule):
            return found
        values = outputs[field]
        expected = (second if call in ON_SECOND_INPUTS else first).nearest(field, values)
        if own_check and values.shape == expected.shape:
            return own_check(call)
        if (key := (outputs.identity(field), call in ON_SECOND_INPUTS)) not in compared:
            compared[key] = compare(values, expected, rule.rtol, rule.atol)
        found = compared[key]
        if found.check and event_columns:
            parted = first_divergence(values, expected, event_columns)
            found = replace(found, check="values", problem=parted) if parted else found
        if call == "poisoned" and found.first and _is_poison(values, found.first):
            # Torch gives a computed NaN in bfloat16 the same bits, but then in every call.
            is_computed = _is_poison(calls["fresh"].get(field, expected), found.first)
            return found if is_computed else replace(found, check="poisoned_memory")
        if (
            call.startswith("fresh")
            and found.first
            and not fails(values, first.nearest(field, values), rule.rtol, rule.atol)
        ):
            return replace(found, check="fresh_inputs")
        return found

    return judge


def diagnose(judge: Judge, calls: Mapping[str, Stored], repeats: Repeats | None = None) -> Finding:
    """The finding that best explains one field's failures, if it has any."""
    timed = judge("timed")
    others = {call: judge(call) for call in _WHEN if call in calls}
    if timed.check in ("fields", "shape", "dtype"):
        return timed
    repeated = others.get("repeated", timed)
    odd = min(repeats.differing, repeats.calls - repeats.differing) if repeats else 0
    is_unsteady = odd and bool(repeated.check) != bool(timed.check)
    # A rare fault may have met the poisoned call by chance.
    is_rare = is_unsteady and repeats and not timed.check and 4 * repeats.differing < repeats.calls
    # Whether unwritten memory spoils the other calls is luck. A cached result is unwritten too.
    cached = others.get("fresh", timed).check == "fresh_inputs"
    if others.get("poisoned", timed).check == "poisoned_memory" and not (cached or is_rare):
        return _explained(others["poisoned"], "poisoned")
    if repeats and is_unsteady:
        found = repeated if repeated.check else timed
        how_often = f"it is wrong now and then, in {odd:,} of {repeats.calls:,} calls"
        return replace(found, check="repeated_calls", problem=f"{how_often}: {found.problem}")
    if timed.check:
        if not others.get("first", timed).check:
            problem = f"its first call was right, but not its last timed one: {timed.problem}"
            return replace(timed, check="later_calls", problem=problem)
        return timed
    for call, found in others.items():
        if found.check:
            return _explained(found, call)
    return Finding(max(found.worst for found in [timed, *others.values()]))


def _of_another_kind(field: str, outputs: Stored, rule: Criterion) -> Finding | None:
    if field not in outputs:
        returned = ", ".join(f"`{name}`" for name in outputs) or "nothing"
        return Finding(np.inf, "fields", f"it is missing; the arm returned {returned}")
    dtype = outputs.dtypes[field]
    if (dtype == NONE) != (rule.dtype == NONE):
        problem = "it is None" if dtype == NONE else "it is None in the reference, but not here"
        return Finding(np.inf, "fields", problem)
    if dtype != rule.dtype and PLAIN not in (dtype, rule.dtype) and is_numeric(outputs[field]):
        problem = (
            f"its dtype is {dtype}, not {rule.dtype}; if all arms should return that, set `dtypes`"
        )
        return Finding(np.inf, "dtype", problem)
    return None


def _explained(found: Finding, call: str) -> Finding:
    check, meaning = _WHEN[call]
    meaning = _STALE if found.check == check == "fresh_inputs" else meaning
    return replace(found, check=check, problem=f"{meaning}: {found.problem}")


def _is_poison(values: NDArray[Any], place: tuple[int, ...]) -> bool:
    """By the top two bytes, since bfloat16 is stored widened."""
    return set(values[tuple(slice(i, i + 1) for i in place)].tobytes()[-2:]) == {0xFF}
