"""The state and parameters of a description's population or synapses, as arrays."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_positive
from spikefuse.engine import description as d
from spikefuse.engine import program as p
from spikefuse.errors import InputError

RESERVED = ("t", "dt", "step", "i", "j", "refractory", "real", "uniform", "normal", "poisson")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(frozen=True, eq=False)
class Variable:
    array: p.Array
    is_state: bool
    is_scalar: bool  # one value for all elements
    rows: int = 0  # of a timed parameter
    every_ms: float = 0


def variables_of(part: Any, size: int, trials: int, real: Any) -> dict[str, Variable]:
    if isinstance(part, d.SpikeTrain):
        return {}
    given = {**part.parameters, **part.state}
    inputs = list(getattr(part, "inputs", ()))
    for name in (*given, *part.integers, *inputs):
        if (
            not (isinstance(name, str) and _NAME.fullmatch(name))
            or name in RESERVED
            or name.endswith(("_pre", "_post"))
        ):
            raise InputError(
                f"{name!r:.60} cannot name a variable of `{part.name}`: a name has letters, "
                "digits and underscores, does not end in _pre or _post, "
                f"and is none of {', '.join(RESERVED)}"
            )
        if name in inputs:
            if name in given or inputs.count(name) > 1:
                raise InputError(f"the input `{name}` of `{part.name}` needs a name of its own")
        elif (name in part.state) == (name in part.parameters):
            raise InputError(
                f"`{name}` of `{part.name}` must be either in `state` or in `parameters`"
            )
    return {
        name: _variable(
            f"`{name}` of `{part.name}`",
            value,
            name in part.state,
            size,
            trials,
            np.int32 if name in part.integers else real,
        )
        for name, value in given.items()
    }


def _variable(
    what: str, value: Any, is_state: bool, size: int, trials: int, dtype: Any
) -> Variable:
    if isinstance(value, d.Timed):
        table = converted(what, value.values, dtype)
        if is_state or not table.ndim or not len(table) or table.shape[1:] not in ((), (size,)):
            raise InputError(
                f"{what} is timed, so it must be a parameter of [time] or [time, {size}] values"
            )
        every_ms = require_positive("every_ms", value.every_ms)
        return Variable(p.Array(table.ravel()), False, table.ndim == 1, len(table), every_ms)
    values = shaped(what, value, size, trials, dtype)
    is_scalar = not is_state and (
        np.ndim(value.values) == 1 if isinstance(value, d.PerTrial) else not np.ndim(value)
    )
    if is_state:
        values = np.broadcast_to(values, (trials, size))
    return Variable(p.Array(np.array(values, order="C")), is_state, is_scalar)


def retimed(what: str, variable: Variable, value: Any) -> NDArray[Any]:
    old = variable.array.values
    shape = [variable.rows] if variable.is_scalar else [variable.rows, old.size // variable.rows]
    is_alike = isinstance(value, d.Timed) and value.every_ms == variable.every_ms
    if not is_alike or list((new := converted(what, value.values, old.dtype)).shape) != shape:
        raise InputError(f"{what} takes a Timed of {shape} values, every {variable.every_ms:g} ms")
    return new.ravel()


def shaped(what: str, value: Any, size: int, trials: int, dtype: Any) -> NDArray[Any]:
    """As [1 or size], or as [trial, 1 or size]."""
    if isinstance(value, d.PerTrial):
        values = converted(what, value.values, dtype)
        if values.shape not in ((trials,), (trials, size)):
            raise InputError(
                f"{what} needs [{trials}] or [{trials}, {size}] values, "
                f"not {list(values.shape)}, since the Simulation has `trials={trials}`"
            )
        return values if values.ndim == 2 else values[:, None]
    values = converted(what, value, dtype)
    if values.shape not in ((), (size,)):
        raise InputError(
            f"{what} needs one value or {size:,}, not {list(values.shape)}; "
            "values that differ between trials go into PerTrial(...)"
        )
    return np.atleast_1d(values)


def converted(what: str, values: Any, dtype: Any) -> NDArray[Any]:
    given = d.numbers(what, values)
    with np.errstate(all="ignore"):
        result: NDArray[Any] = given.astype(dtype)
    if not (np.isfinite(result) if result.dtype.kind == "f" else result == given).all():
        if result.dtype.kind == "i" and (given != np.trunc(given)).any():
            raise InputError(f"{what} is among the `integers`, but is not made of whole numbers")
        raise InputError(f"{what} does not fit into {np.dtype(dtype).name}")
    return result
