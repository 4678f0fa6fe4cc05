"""The form in which a workload's parameters and options appear in labels, names and archives."""

import ast
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusebench.planning import safe_values
from fusebench.planning.config import CASE_OVERRIDES, SOURCES, CaseOptions
from fusebench.planning.safe_values import WITHHELD
from fusebench.planning.specs import Parameters, WorkloadSource

WITHHELD_MARK = WITHHELD.removesuffix(")")  # with which a numbered one starts too


@dataclass(frozen=True)
class Withheld:
    name: str
    value: str
    is_secret: bool  # as its name suggests; the others are only not known to be safe


class Disclosure:
    """Withheld values are numbered in the order of the section, so that cases stay distinct."""

    def __init__(self, source: WorkloadSource, section: Mapping[str, Any]) -> None:
        self._folder, self._is_builtin = source.folder, source.file is None
        self._known = _words_in(Path(source.file)) if source.file else set()
        self._numbers: dict[str, int] = {}
        self.withheld: set[Withheld] = set()
        self.shown_texts: set[str] = set()
        self.section(section)

    def values(self, values: Parameters) -> dict[str, Any]:
        return {name: self._value(value, [name]) for name, value in values.items()}

    def section(self, section: Mapping[str, Any]) -> dict[str, Any]:
        shown = dict(section)
        shown |= {key: self._location(section[key]) for key in SOURCES if section.get(key)}
        if "arms" in section:
            shown["arms"] = self._arms(section["arms"])
        if "cases" in section:
            shown["cases"] = list(map(self._case, section["cases"]))
        return shown

    def arm(self, arm: Mapping[str, Any]) -> dict[str, Any]:
        """An entry of the config, or a record with some of the same keys."""
        shown = dict(arm)
        if "options" in arm:
            shown["options"] = self.values(arm["options"])
        if "env" in arm:
            shown["env"] = {name: self._variable(name, x) for name, x in arm["env"].items()}
        for key in ("python", "repository"):
            if arm.get(key):
                shown[key] = self._location(arm[key])
        return shown

    def _arms(self, arms: Any) -> Any:
        """Those of a case have not been validated yet."""
        if not isinstance(arms, list):
            return arms
        return [self.arm(arm) if _is_arm(arm) else arm for arm in arms]

    def _case(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        own = (*CaseOptions.model_fields, *CASE_OVERRIDES)
        shown = {**entry, **self.values({key: x for key, x in entry.items() if key not in own})}
        return shown | ({"arms": self._arms(entry["arms"])} if "arms" in entry else {})

    def _value(self, value: Any, names: list[str]) -> Any:
        """`names` leads to the value, through any mappings around it."""
        if isinstance(value, Mapping):
            return {key: self._value(item, [*names, str(key)]) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item, names) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        name, text = names[-1], str(value)
        is_number = isinstance(value, int | float) or safe_values.is_figure(text)
        if any(safe_values.is_secret_name(x, is_number) for x in names):
            return self._withhold(name, text, is_secret=True)
        if safe_values.is_path(text):
            return self._path(name, text)
        if "://" in text:
            url = safe_values.safe_url(text) if safe_values.URL.fullmatch(text) else ""
            return text if url == text else f"{url} {self._withhold(name, text)}".lstrip()
        # No built-in workload takes a secret.
        if is_number or self._is_builtin or safe_values.is_safe_text(name, text, self._known):
            self.shown_texts.add(text)
            return value
        return self._withhold(name, text)

    def _location(self, text: str) -> str:
        return self._path("file", text) if safe_values.is_path(text) else text

    def _path(self, name: str, text: str) -> str:
        safe = safe_values.safe_path(text, self._folder)
        # A relative name may start in the config's folder instead, so it is not rewritten.
        only_climbs = text.lstrip("./") == safe_values.file_name(text)[1:]
        if text.startswith(".") and (safe or only_climbs):
            return text
        return safe or self._withhold(name, text) + safe_values.file_name(text)

    def _variable(self, name: str, value: object) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        shown = safe_values.safe_variable(name, text, self._folder)
        if shown == WITHHELD:
            self.withheld.add(Withheld(name, text, safe_values.is_secret_name(name)))
        return shown

    def _withhold(self, name: str, text: str, is_secret: bool = False) -> str:
        self.withheld.add(Withheld(name, text, is_secret))
        return f"{WITHHELD_MARK} {self._numbers.setdefault(text, len(self._numbers) + 1)})"


def _is_arm(arm: object) -> bool:
    return (
        isinstance(arm, Mapping)
        and all(isinstance(arm.get(key, {}), Mapping) for key in ("options", "env"))
        and all(isinstance(arm.get(key) or "", str) for key in ("python", "repository"))
    )


def _words_in(file: Path) -> set[str]:
    """The choices that a workload offers are spelt out in its code."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError):  # it was edited since, and then less is shown
        return set()
    words = {x.value for x in nodes if isinstance(x, ast.Constant) and isinstance(x.value, str)}
    words |= {x.arg for x in nodes if isinstance(x, ast.keyword) and x.arg}
    return words | {x.name for x in nodes if isinstance(x, ast.FunctionDef | ast.ClassDef)}
