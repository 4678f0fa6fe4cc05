"""The config's schema. config/config.yaml holds the defaults and says how to choose values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from fusebench.settings import (
    Amount,
    Count,
    InputError,
    PositiveAmount,
    PositiveCount,
    Settings,
    require_known,
    validated,
)
from fusebench.workload import Tolerance, workload_names

T = TypeVar("T")


def _distinct(items: list[T]) -> list[T]:
    names = [getattr(item, "name", item) for item in items]
    for position, name in enumerate(names):
        if name in names[:position]:
            raise ValueError(f"`{name}` is listed twice")
    return items


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _workload_name(name: str) -> str:
    require_known(name.lower(), workload_names(), "workload")
    return name.lower()


def _arm_entry(entry: object) -> object:
    return {"name": entry} if isinstance(entry, str) else entry


Distinct = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]
WorkloadName = Annotated[str, AfterValidator(_workload_name)]
Calls = Annotated[PositiveCount, Field(le=1_000_000)]
Warmups = Annotated[Count, Field(le=1_000_000)]


class Options(Settings):
    workloads: Annotated[Distinct[WorkloadName], BeforeValidator(_one_or_more)]
    device: Literal["auto", "cpu", "cuda"]
    gpus: Distinct[Count]
    rounds: Annotated[PositiveCount, Field(le=1000)]
    warmups: Warmups
    calls: Calls
    threads: PositiveCount
    process_per_sample: bool
    timeout_seconds: Annotated[PositiveAmount, Field(le=1_000_000)]
    memory_limit_gib: PositiveAmount | None
    rtol: Amount
    atol: Amount
    margin: Amount


class ArmEntry(Settings):
    name: str
    warmups: Warmups | None = None


Arms = Distinct[Annotated[ArmEntry, BeforeValidator(_arm_entry)]]


class CaseOptions(Settings):
    """The keys of a `cases` entry that are not parameters of the workload."""

    label: Annotated[str, Field(min_length=1, max_length=80)] | None = None
    note: Annotated[str, Field(max_length=1000)] = ""
    device: Literal["any", "cpu", "cuda"] = "any"
    arms: Arms | None = None
    calls: Calls | None = None
    optional: bool = False


class Section(Tolerance):
    """What the config says about one workload."""

    arms: Arms | None = None
    tolerances: dict[str, Tolerance] = Field(default_factory=dict)
    cases: Annotated[list[dict[str, Any]], Field(min_length=1)]


@dataclass(frozen=True)
class Config:
    options: Options
    sections: Mapping[str, Section]  # of the selected workloads

    def resolved(self) -> dict[str, Any]:
        """Plain data that validates to this config again."""
        sections = {name: s.model_dump(exclude_none=True) for name, s in self.sections.items()}
        return {**self.options.model_dump(), **sections}


def validate_config(given: Mapping[str, Any]) -> Config:
    names = workload_names()
    for key in given:
        require_known(key, [*Options.model_fields, *names])
    options = validated(Options, {key: given[key] for key in given if key not in names})
    for name in options.workloads:
        if not given.get(name):
            raise InputError(f"`workloads` selects {name}, so `{name}` needs a list of `cases`")
    return Config(
        options, {name: validated(Section, given[name], name) for name in options.workloads}
    )
