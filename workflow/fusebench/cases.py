"""Expand a workload's config section into its cases."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusebench.binding import Scope
from fusebench.config import CASE_OVERRIDES, ArmEntry, CaseOptions, Options, Section, split
from fusebench.digests import data_digest
from fusebench.errors import InputError, located, users_code
from fusebench.files import find_file
from fusebench.parameters import case_model
from fusebench.settings import validated
from fusebench.sweeps import points, swept_keys
from fusebench.variants import Variant, Variants
from fusebench.workload import Tolerance, Workload

MAX_CASES = 200  # of one workload


@dataclass(frozen=True)
class Case:
    label: str
    sweep: str  # what varies among the cases of its entry, or "" for a lone case
    note: str
    parameters: Mapping[str, Any]
    files: Mapping[str, Path]
    options: Options
    arm_warmups: Mapping[str, int]
    dtypes: Mapping[str, str]
    tolerances: Mapping[str, Mapping[str, float]]  # what the workload's code sets, by field
    near_zero: Sequence[str]

    @property
    def key(self) -> str:
        """Names the case's files. It ignores the label, so renaming measures nothing again."""
        return data_digest(self.parameters)[:12]


class Expansion:
    """The cases and arms of one workload for one kind of device."""

    def __init__(
        self,
        name: str,
        workload: Workload,
        section: Section,
        options: Options,
        device_type: str,
        folder: Path,
        bases: Sequence[Path],
    ) -> None:
        self._name, self._workload, self._bases = name, workload, bases
        with users_code(f"{name}: reading the fixture's parameters"):
            self._model, self._file_keys = case_model(workload)
        self._variants = Variants(workload, self._model.model_fields, folder, device_type, bases)
        self.cases: list[Case] = []
        self.arms: dict[str, Variant] = {}
        self.skipped: list[str] = []

        default_arms = section.arms or [ArmEntry(name=arm) for arm in workload.arms]
        self._variants.expand(section.arms or [], f"{name}.arms")
        for index, entry in enumerate(section.cases):
            where = f"{name}.cases[{index}]"
            keys = self._model.model_fields
            chosen, own, given = split(entry, CaseOptions, CASE_OVERRIDES, options, where, keys)
            arms = self._variants.expand(chosen.arms or default_arms, f"{where}.arms")
            swept = swept_keys(given)
            sweep = f"{' and '.join(swept)} (config entry {index + 1})" if swept else ""
            for point in points(given, MAX_CASES - len(self.cases), where, f"{MAX_CASES} cases"):
                values = validated(self._model, point, where).model_dump(mode="json")
                if chosen.device in ("any", device_type):
                    label = _label(chosen.label, values, list(given), swept)
                    with located(where):
                        self._add(label, sweep, values, chosen, own, arms)
        if not self.cases:
            reasons = "".join(f"; {reason}" for reason in self.skipped[:1])
            raise InputError(f"{name}.cases has no case to run on {device_type}{reasons}")

    def _add(
        self,
        label: str,
        sweep: str,
        values: dict[str, Any],
        chosen: CaseOptions,
        options: Options,
        arms: Sequence[tuple[Variant, int | None]],
    ) -> None:
        files = {}
        for key in (key for key in self._file_keys if values.get(key) is not None):
            if path := find_file(values[key], self._bases):
                files[key] = path
            elif chosen.optional:
                return self._skip(f"{self._name}/{label}: {values[key]} does not exist")
            else:
                raise InputError(f"{values[key]} does not exist")
        for other in self.cases:
            if other.parameters == values:
                raise InputError(f"`{label}` has the same parameters as `{other.label}`")
            if other.label == label:
                raise InputError(f"two cases have the label `{label}`")
        scope = Scope(self._workload, values, files=files)
        able = [pair for pair in arms if self._can_run(pair[0], scope, label)]
        if not (warmups := dict(self._running(able, options))):
            return None
        declared = _declared(self._workload, scope)
        self.cases.append(
            Case(label, sweep, chosen.note, values, files, options, warmups, *declared)
        )
        return None

    def _can_run(self, variant: Variant, scope: Scope, label: str) -> bool:
        if variant.skip_reason:
            self._skip(f"arm {variant.name} of {self._name}: {variant.skip_reason}")
            return False
        with users_code(f"`skip` of arm {variant.use}"):
            reason = scope.evaluate(self._workload.arms[variant.use].skip)
        if reason:
            self._skip(f"arm {variant.name} of {self._name}/{label}: {reason}")
        return not reason

    def _running(
        self, arms: Sequence[tuple[Variant, int | None]], options: Options
    ) -> Iterator[tuple[str, int]]:
        """The arms, then the control, each with its warm-ups."""
        running = list(arms)
        fused = [pair for pair in running if pair[0].role == "fused"]
        if options.require_speedup and not 0 < len(fused) < len(running):
            raise InputError("`require_speedup` needs a fused arm and a baseline that can run here")
        if options.control and running:
            original, warmups = (fused or running)[0]
            running.append((original.control(), warmups))
        for variant, warmups in running:
            self.arms[variant.name] = variant
            yield variant.name, options.warmups if warmups is None else warmups

    def _skip(self, reason: str) -> None:
        if reason not in self.skipped:
            self.skipped.append(reason)


def _declared(
    workload: Workload, scope: Scope
) -> tuple[dict[str, str], dict[str, dict[str, float]], list[str]]:
    """The dtypes, tolerances and near-zero fields of a case that passes the workload's check."""
    with users_code("the workload's `check`"):
        scope.evaluate(workload.check)
    with users_code("the workload's `dtypes`"):
        dtypes = {name: _dtype_name(x) for name, x in scope.evaluate(workload.dtypes).items()}
    with users_code("the gate's `tolerances`"):
        tolerances = {}
        for field, tolerance in scope.evaluate(workload.gate.tolerances).items():
            if not isinstance(tolerance, Tolerance):
                raise InputError(f"`{field}` needs a Tolerance(rtol=..., atol=...)")
            tolerances[field] = {key: x for key, x in asdict(tolerance).items() if x is not None}
    with users_code("the gate's `near_zero`"):
        return dtypes, tolerances, list(scope.evaluate(workload.gate.near_zero))


def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return (
        name
        if name.startswith(("bfloat16", "float8_"))
        else np.dtype(dtype if isinstance(dtype, type) else name).name
    )


def _label(
    template: str | None, values: Mapping[str, Any], keys: list[str], swept: list[str]
) -> str:
    """Swept values that the template leaves out are appended, so that labels differ."""
    if template is None:
        return " ".join(f"{key}={values.get(key)}" for key in keys) or "default"
    label = re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), template)
    return label + "".join(
        f" {key}={values.get(key)}" for key in swept if f"{{{key}}}" not in template
    )
