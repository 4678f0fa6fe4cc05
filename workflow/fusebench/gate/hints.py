"""What a failure's message adds about its likely cause."""

from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from fusebench.api.backward import GRADIENT
from fusebench.api.stored import Stored
from fusebench.gate.fields import Finding
from fusebench.gate.records import Criterion
from fusebench.gate.rounding import FLOAT32_UNIT
from fusebench.gate.stock import FEW
from fusebench.gate.stress import CONTIGUOUS
from fusebench.gate.tolerances import widest_float

_OWN_CHECK = "give the field a function in the gate's `checks`"


def hints(
    field: str,
    found: Finding,
    rule: Criterion,
    calls: Mapping[str, Stored],
    expected: NDArray[Any],
    inputs: tuple[Stored, Stored],
    check_seed: int,
) -> Iterator[str]:
    first, second = inputs
    if found.check == "fresh_inputs":
        arrays = (name for name in second.own if first[name].size > 1)
        if uniform := [f"`{x}`" for x in arrays if (first[x] == first[x].flat[0]).all()]:
            yield f"the case itself has one value throughout {', '.join(uniform)}"
        yield f"`check_seed: {check_seed}` replays these values"
        yield "a Workload's `constant` lists what may be relied on, and `redraw` gives valid values"
    elif found.check == "nan_positions" and CONTIGUOUS not in calls:
        if gapped := [f"`{name}`" for name, layout in first.layouts.items() if layout.strides]:
            yield f"the gaps between the elements of {', '.join(gapped)} hold NaN"
    elif found.check == "values" and rule.basis:
        values = calls["timed"][field]
        if rule.basis.is_lower_precision(values, expected, rule.rtol):
            yield "its errors are small and random, as from lower precision or a wrong small term"
        elif field.startswith(GRADIENT) and rule.basis.unit > FLOAT32_UNIT and found.share <= FEW:
            yield f"if a threshold such as ReLU's or a tie decides these values, {_OWN_CHECK}"
    elif 0 < found.share <= FEW and not rule.own_check and widest_float(first.dtypes.values()):
        yield f"if rounding or a tie decides these values, {_OWN_CHECK}"
        if expected.dtype.kind in "iu":
            yield f"`Gate(tolerances={{{field!r}: Tolerance(0, 1)}})` allows a step of 1"
