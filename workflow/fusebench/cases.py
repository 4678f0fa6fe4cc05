"""Expand a workload's config section into its cases."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusebench.config import ArmEntry, CaseOptions, Options, Section
from fusebench.digests import data_digest
from fusebench.settings import InputError, Settings, located, require_known, validated
from fusebench.workload import Workload

MAX_CASES = 200  # of one workload


@dataclass(frozen=True)
class Case:
    label: str
    sweep: str  # what varies among the cases of its entry, or "" for a lone case
    note: str
    parameters: Settings
    files: Mapping[str, Path]
    arm_warmups: Mapping[str, int]
    calls: int
    skip_reason: str

    @property
    def key(self) -> str:
        """Names the case's files. It ignores the label, so renaming measures nothing again."""
        return data_digest(self.parameters.model_dump())[:12]


def expand_cases(
    name: str, workload: Workload, section: Section, options: Options, device_type: str, base: Path
) -> list[Case]:
    """The cases for `device_type`. File names are relative to `base`."""
    default_arms = section.arms or [ArmEntry(name=arm) for arm in workload.arms]
    _check_arms(default_arms, workload, f"{name}.arms")
    inherited = {arm.name: arm.warmups for arm in default_arms}
    cases: list[Case] = []
    for index, entry in enumerate(section.cases):
        where = f"{name}.cases[{index}]"
        chosen, given = _split_entry(entry, workload, where)
        arms = chosen.arms or default_arms
        _check_arms(arms, workload, f"{where}.arms")
        warmups = {
            arm.name: _first_set(arm.warmups, inherited.get(arm.name), options.warmups)
            for arm in arms
        }
        swept = [key for key, values in given.items() if isinstance(values, list)]
        sweep = f"{' and '.join(swept)} (config entry {index + 1})" if swept else ""
        for point in _points(given, MAX_CASES - len(cases), where):
            parameters = validated(workload.parameters, point, where)
            if chosen.device not in ("any", device_type):
                continue
            values = parameters.model_dump()
            typed = {
                key: values[key] for key in workload.file_parameters if values[key] is not None
            }
            # Unlike pathlib, os.path does not raise on an unknown user or an overlong name.
            files = {key: base / os.path.expanduser(text) for key, text in typed.items()}
            absent = [typed[key] for key, path in files.items() if not os.path.exists(path)]
            skip_reason = f"{absent[0]} does not exist" if absent else ""
            if absent and not chosen.optional:
                raise InputError(f"{where}: {skip_reason}")
            label = _label(chosen.label, values, list(given), swept)
            calls = chosen.calls or options.calls
            case = Case(label, sweep, chosen.note, parameters, files, warmups, calls, skip_reason)
            with located(where):
                _check_case(case, cases, workload)
            cases.append(case)
    if all(case.skip_reason for case in cases):
        reasons = "".join(f"; {case.skip_reason}" for case in cases[:1])
        raise InputError(f"{name}.cases has no case to run on {device_type}{reasons}")
    return cases


def _split_entry(
    entry: Mapping[str, Any], workload: Workload, where: str
) -> tuple[CaseOptions, dict[str, Any]]:
    own_keys = CaseOptions.model_fields
    with located(where):
        for key in entry:
            require_known(key, [*own_keys, *workload.parameters.model_fields])
    chosen = validated(CaseOptions, {key: entry[key] for key in entry if key in own_keys}, where)
    return chosen, {key: entry[key] for key in entry if key not in own_keys}


def _points(given: Mapping[str, Any], room: int, where: str) -> Iterator[dict[str, Any]]:
    axes = {key: value if isinstance(value, list) else [value] for key, value in given.items()}
    for key, values in axes.items():
        if not values:
            raise InputError(f"{where}.{key}: the list is empty")
    if math.prod(map(len, axes.values())) > room:
        raise InputError(f"{where}: a workload may have at most {MAX_CASES} cases")
    return (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))


def _label(
    template: str | None, values: Mapping[str, Any], keys: list[str], swept: list[str]
) -> str:
    """Swept values that the template leaves out are appended, so that labels differ."""
    if template is None:
        return " ".join(f"{key}={values[key]}" for key in keys) or "default"
    label = re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), template)
    return label + "".join(f" {key}={values[key]}" for key in swept if f"{{{key}}}" not in template)


def _check_arms(arms: list[ArmEntry], workload: Workload, where: str) -> None:
    with located(where):
        for arm in arms:
            require_known(arm.name, workload.arms, "arm")


def _check_case(case: Case, earlier: list[Case], workload: Workload) -> None:
    for other in earlier:
        if other.parameters == case.parameters:
            raise InputError(f"`{case.label}` has the same parameters as `{other.label}`")
        if other.label == case.label:
            raise InputError(f"two cases have the label `{case.label}`")
    if not case.skip_reason:
        workload.check(case.parameters, case.files)


def _first_set(*choices: int | None) -> int:
    return next(choice for choice in choices if choice is not None)
