"""One point of a sweep, and what its workload declares about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fusebench.api.binding import Scope
from fusebench.api.workload import Tolerance, Workload
from fusebench.errors import InputError, users_code
from fusebench.planning.config import FieldTolerance, Options
from fusebench.planning.digests import data_digest
from fusebench.planning.specs import CaseTolerances, Device, Parameters


@dataclass(frozen=True)
class Case:
    label: str
    sweep: str  # what varies among the cases of its entry, or "" for a lone case
    note: str
    parameters: Parameters
    files: Mapping[str, Path]
    referred_files: Sequence[Path]  # that those files name in turn
    options: Options
    arm_warmups: Mapping[str, int]
    tolerances: CaseTolerances

    @property
    def key(self) -> str:
        """Names the case's files. It ignores the label, so renaming measures nothing again."""
        return data_digest(self.parameters)[:12]

    def clock(self, device: Device) -> str:
        return self.options.clock if device.type == "cuda" else "wall"


def case_tolerances(
    workload: Workload,
    scope: Scope,
    parameters: Parameters,
    options: Options,
    configured: Mapping[str, FieldTolerance],
) -> CaseTolerances:
    with users_code("the workload's `dtypes`"):
        dtypes = {name: _dtype_name(x) for name, x in scope.evaluate(workload.dtypes).items()}
    with users_code("the gate's `tolerances`"):
        by_field = dict(scope.evaluate(workload.gate.tolerances))
        for field, tolerance in by_field.items():
            if not isinstance(tolerance, Tolerance):
                raise InputError(f"`{field}` needs a Tolerance(rtol=..., atol=...)")
    for field, given in configured.items():
        changes = given.model_dump(exclude_none=True)
        by_field[field] = replace(by_field.get(field, Tolerance()), **changes)
    with users_code("the gate's `near_zero`"):
        near_zero = list(scope.evaluate(workload.gate.near_zero))
    with users_code("the gate's `events`"):
        events = dict(scope.evaluate(workload.gate.events))
    given_rules = options.rtol, options.atol, by_field
    return CaseTolerances(parameters, *given_rules, dtypes, near_zero, events)


def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return (
        name
        if name.startswith(("bfloat16", "float8_"))
        else np.dtype(dtype if isinstance(dtype, type) else name).name
    )
