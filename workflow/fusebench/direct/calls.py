"""`fusebench.check` and `fusebench.bench`; docs/fusebench/python.md is their manual."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from fusebench.api.arguments import Given
from fusebench.api.workload import Function
from fusebench.direct.result import Result
from fusebench.direct.session import measure_callables
from fusebench.errors import InputError
from fusebench.report.findings import findings

Functions = Function | Sequence[Function] | Mapping[str, Function]
Inputs = Given | Mapping[Any, Given]


def check(candidate: Functions, baseline: Functions, inputs: Inputs, **options: Any) -> Result:
    """Raise an AssertionError unless `candidate` computes what `baseline` does.

    The arguments are those of `bench`. A finding is a warning, unless `strict` is set.
    """
    __tracebackhide__ = True  # for pytest
    result = measure(candidate, baseline, inputs, options, timed=False)
    result.require_passed()
    for finding in findings(result.run.summary):
        warnings.warn(f"{finding}. With strict=True, this fails", stacklevel=2)
    return result


def bench(candidate: Functions, baseline: Functions, inputs: Inputs, **options: Any) -> Result:
    """Check `candidate` against `baseline`, and time both in processes of their own.

    Each is a function or a module, or a list or dict of several. `inputs` is a tuple of their
    arguments, a function that draws one, or a dict of these by label. `options` are keys of the
    config, such as `rtol`, `rounds` and `strict`, or `backward` and `constant` of a Workload.
    """
    return measure(candidate, baseline, inputs, options, timed=True)


def measure(
    candidate: Functions, baseline: Functions, inputs: Inputs, options: dict[str, Any], timed: bool
) -> Result:
    candidates, baselines = _by_name(candidate, "candidate"), _by_name(baseline, "baseline")
    return measure_callables(candidates, baselines, _cases(inputs), options, timed)


def _by_name(given: Any, role: str) -> dict[str, Function]:
    if isinstance(given, Mapping):
        named = _by_text(given)
    elif isinstance(given, list | tuple):
        names = [getattr(x, "__name__", type(x).__name__) for x in given]
        if len(set(names)) < len(names) or "<lambda>" in names:
            names = [f"{role} {number}" for number in range(1, len(names) + 1)]
        named = dict(zip(names, given, strict=True))
    else:
        named = {role: given}
    if not named:
        raise InputError(f"there is no {role}")
    for name, function in named.items():
        if not callable(function):
            raise InputError(
                f"{name} must be a function or a module, not {type(function).__name__}"
            )
    return named


def _cases(inputs: Inputs) -> dict[str, Given]:
    if not isinstance(inputs, Mapping):
        return {"": inputs}
    if not inputs or not all(isinstance(x, tuple | list) or callable(x) for x in inputs.values()):
        raise InputError(
            'a dict of inputs is a sweep, as in {"small": (x, w), "large": (y, v)}; the '
            "arguments of one call go in order, as a tuple"
        )
    return _by_text(inputs)


def _by_text(named: Mapping[Any, Any]) -> dict[str, Any]:
    if len(found := {str(name): x for name, x in named.items()}) < len(named):
        raise InputError(f"two of these names read the same: {', '.join(map(repr, named))}")
    return found
