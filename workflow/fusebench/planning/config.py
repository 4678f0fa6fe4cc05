"""The config's schema. config/config.yaml holds the defaults and says how to choose values."""

import difflib
import re
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fusebench.api.loading import builtin_names
from fusebench.api.workload import DeviceChoice, Role, Workload
from fusebench.errors import InputError, located, require_known
from fusebench.planning.safe_values import WITHHELD
from fusebench.planning.slices import checked_part
from fusebench.settings import (
    Amount,
    AsTyped,
    Count,
    PositiveAmount,
    PositiveCount,
    Settings,
    validated,
)

T = TypeVar("T")
S = TypeVar("S", bound=Settings)

NAME = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,59}"  # of a workload, which names folders
SOURCES = ("file", "script")  # the keys that make a section the user's own
# The options that a case, or a workload's section, may set for itself.
CASE_OVERRIDES = (
    *("warmups", "calls", "min_sample_seconds", "energy_seconds", "l2", "clock"),
    *("rtol", "atol", "margin", "control", "require_speedup", "slice"),
)
SECTION_OVERRIDES = (
    *(*CASE_OVERRIDES, "rounds", "process_per_sample", "timeout_seconds", "threads"),
    *("strict", "trust_clock", "check_seed", "explain", "time_limit_seconds", "compile_time"),
)


def _distinct(items: list[T]) -> list[T]:
    names = [getattr(item, "name", item) for item in items]
    for position, name in enumerate(names):
        if name in names[:position]:
            raise ValueError(f"`{name}` is listed twice")
    return items


def _countable(seconds: float) -> float:
    if 0 < seconds < 1:
        raise ValueError("it is 0 or at least 1, since NVML may count only ten times a second")
    return seconds


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _arm_entry(entry: object) -> object:
    return {"name": entry} if isinstance(entry, str) else entry


def _by_field(given: object) -> object:
    if isinstance(given, Mapping) and not all(isinstance(x, Mapping) for x in given.values()):
        raise ValueError(
            "these go by field, as in {output: {rtol: 1e-3}}; for all fields, set `rtol` and "
            "`atol` beside `tolerances`"
        )
    return given


def _environment(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in value:
            raise ValueError(f"`{name}` cannot be an environment variable")
        if name == "CUDA_VISIBLE_DEVICES":
            raise ValueError(f"`gpus` chooses the GPU, so an arm cannot set {name}")
        if value == WITHHELD:
            raise ValueError(f"archives withhold the value of {name}; fill it in")
    return variables


def _rounds(value: object) -> object:
    """Checked before the union, whose own error would name both of its members."""
    try:
        return value if value == "auto" else _ROUNDS.validate_python(value)
    except ValidationError:
        raise ValueError(f"expected `auto` or a count from 1 to 1000, not {value!r:.60}") from None


_ROUNDS: TypeAdapter[int] = TypeAdapter(Annotated[PositiveCount, Field(le=1000)])
Distinct = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]
Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Label = Annotated[str, Field(min_length=1, max_length=80)]
Warmups = Annotated[Count, Field(le=1_000_000)]


class Options(Settings):
    workloads: Annotated[Distinct[str], BeforeValidator(_one_or_more)]
    device: Literal["auto", "cpu", "cuda"]
    gpus: Distinct[Count]
    allow_busy_gpu: bool
    rounds: Annotated[int | Literal["auto"], BeforeValidator(_rounds)]
    time_limit_seconds: Annotated[PositiveAmount, Field(le=1_000_000)] | None = None
    compile_time: bool = False
    warmups: Warmups
    calls: Annotated[PositiveCount, Field(le=1_000_000)]
    min_sample_seconds: Annotated[Amount, Field(le=60)]
    energy_seconds: Annotated[Amount, Field(le=60), AfterValidator(_countable)] = 0
    l2: Literal["warm", "flushed"]
    clock: Literal["wall", "device"]
    threads: PositiveCount
    process_per_sample: bool
    timeout_seconds: Annotated[PositiveAmount, Field(le=1_000_000)]
    memory_limit_gib: PositiveAmount | None
    rtol: Amount | None
    atol: Amount | None
    strict: bool = False
    trust_clock: bool = False
    explain: bool = True
    check_seed: Annotated[Count, Field(lt=2**32)] | None = None
    margin: Amount
    control: bool
    require_speedup: PositiveAmount | None
    slice: dict[str, Annotated[str, AfterValidator(checked_part)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _a_requirement_needs_an_interval(self) -> Self:
        if self.require_speedup and self.rounds == 1:
            raise ValueError("`require_speedup` tests the interval, which takes at least 2 rounds")
        return self


class ArmEntry(Settings):
    name: Label
    use: str | None = None  # the workload's arm, if `name` is another
    role: Role | None = None
    options: dict[str, AsTyped] = Field(default_factory=dict)
    revision: Text | None = None
    repository: Text | None = None
    python: Text | None = None
    env: Annotated[dict[str, str], AfterValidator(_environment)] = Field(default_factory=dict)
    probes: bool = True
    warmups: Warmups | None = None
    screen: bool = False  # only its fastest variant on each case enters the rounds
    profile: bool = False  # it runs once, for its phases


Arms = Distinct[Annotated[ArmEntry, BeforeValidator(_arm_entry)]]


class CaseOptions(Settings):
    """The keys of a `cases` entry that are neither options nor parameters of the workload."""

    label: Label | None = None
    note: Annotated[str, Field(max_length=1000)] = ""
    device: DeviceChoice = "any"
    arms: Arms | None = None
    optional: bool = False


class FieldTolerance(Settings):
    rtol: Amount | None = None
    atol: Amount | None = None


class Section(Settings):
    """What the config says about one workload, apart from options."""

    file: Text | None = None
    script: Text | None = None  # of Brian2
    arms: Arms | None = None
    tolerances: Annotated[dict[str, FieldTolerance], BeforeValidator(_by_field)] = Field(
        default_factory=dict
    )
    cases: Annotated[list[dict[str, AsTyped]], Field(min_length=1)] = Field([{}])

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.script:
            raise ValueError("set either `file`, for a workload, or `script`, for a Brian2 script")
        return self


@dataclass(frozen=True)
class Config:
    options: Options
    sections: Mapping[str, tuple[Section, Options]]  # of the selected workloads
    unselected: list[str]  # of the user's own

    def resolved(self) -> dict[str, Any]:
        """Plain data that validates to this config again."""
        shared = self.options.model_dump()
        sections = {
            name: {key: value for key, value in own if value != shared[key]}
            | section.model_dump(exclude_defaults=True)
            for name, (section, own) in self.sections.items()
        }
        return shared | sections


def own_workloads(given: Mapping[str, Any], keys: Set[str] = frozenset(SOURCES)) -> list[str]:
    """The sections that name a workload file or a script."""
    return [
        str(key)
        for key, section in given.items()
        if isinstance(section, Mapping) and keys & {str(name).lower() for name in section}
    ]


def validate_config(given: Mapping[str, Any]) -> Config:
    own = own_workloads(given)
    for name in own:
        if name in Options.model_fields or name not in given or not re.fullmatch(NAME, name):
            raise InputError(
                f"`{name}` cannot name a workload: use up to 60 letters, digits, - and _, "
                "and neither a number nor another key of the config"
            )
    names = [*builtin_names(), *own]
    selection = {key: given[key] for key in given if key in Options.model_fields}
    options = validated(Options, selection)
    selected = [_selected(name, names, given) for name in options.workloads]
    for key in given:
        section = given[key] if isinstance(given[key], Mapping) else ()
        if key not in names and difflib.get_close_matches(
            "script", [*map(str, section)], cutoff=0.8
        ):
            raise InputError(f"`{key}` is no built-in workload, so it needs `script` or `file`")
        require_known(key, [*Options.model_fields, *names])
    options = validated(Options, selection | {"workloads": selected})
    sections = {}
    for name in selected:
        if not isinstance(given.get(name), Mapping):
            raise InputError(f"{name}: expected `key: value` pairs, such as a list of `cases`")
        section, own_options, _ = split(given[name], Section, SECTION_OVERRIDES, options, name)
        sections[name] = section, own_options
    return Config(options, sections, [name for name in own if name not in selected])


def split(
    entry: Mapping[str, Any],
    model: type[S],
    overrides: Collection[str],
    options: Options,
    where: str,
    others: Collection[str] = (),
) -> tuple[S, Options, dict[str, Any]]:
    """An entry's own keys, the options as it changes them, and its keys among `others`."""
    with located(where):
        for key in (x for x in entry if x not in (*model.model_fields, *overrides, *others)):
            if key in Options.model_fields:
                raise InputError(f"`{key}` cannot be set here; move it to the top level")
            if key in Workload.__dataclass_fields__:
                raise InputError(f"`{key}` is an argument of Workload, in the workload's own file")
            require_known(key, [*model.model_fields, *overrides, *others])

    def among(keys: Collection[str]) -> dict[str, Any]:
        return {key: value for key, value in entry.items() if key in keys}

    changed = validated(Options, options.model_dump() | among(overrides), where)
    return validated(model, among(model.model_fields), where), changed, among(others)


def _selected(name: str, names: list[str], given: Mapping[str, Any]) -> str:
    for known in [name, *names]:
        if known in names and known.lower() == name.lower():
            return known
    if name.endswith(".py") or name in given:
        section = "mine" if name.endswith(".py") else name
        raise InputError(
            f"workloads: a workload of your own is a section with a `file`, as in "
            f"`{section}: {{file: mine.py}}`, and `workloads` lists the section's name"
        )
    with located("workloads"):
        require_known(name, names, "workload")
    return name
