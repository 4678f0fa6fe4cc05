"""What each stage is told to do: its part of the plan, and nothing else.

A stage can therefore keep its result for as long as its spec stays the same. Workers read these
records too, so this module needs only the standard library.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fusebench.api.workload import GateKind, Tolerance

Parameters = Mapping[str, Any]  # of a case, or an arm's options; the workload chooses their types


@dataclass(frozen=True)
class Device:
    key: str  # "cpu", "gpu0", "gpu1", ...
    type: str  # "cpu" or "cuda"
    name: str = "cpu"
    uuid: str | None = None
    capability: int | None = None
    driver: str | None = None


@dataclass(frozen=True)
class WorkloadSource:
    name: str
    file: str | None  # None for a built-in workload
    file_digest: str | None
    folder: Path  # in which its code runs


@dataclass(frozen=True)
class Origin:
    """Where an arm's code comes from, if not from the working tree and this interpreter."""

    commit: str | None = None
    repository: str | None = None
    python: str | None = None
    python_version: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FixtureSpec:
    workload: WorkloadSource
    parameters: Parameters
    files: Mapping[str, Path]  # by parameter
    referred_files: Sequence[Path]  # that those files name in turn
    dtypes: Mapping[str, str]


@dataclass(frozen=True)
class ReferenceSpec:
    workload: WorkloadSource
    parameters: Parameters
    files: Mapping[str, Path]
    dtypes: Mapping[str, str]
    statistical: bool  # some arm is checked by statistics, which then need limits
    check_seed: int | None  # of the second inputs; None takes one from the system


@dataclass(frozen=True)
class GateSettings:
    """The part of a workload's Gate that holds no functions."""

    kind: GateKind
    forcing: Sequence[str]
    perturbation: float | None
    mostly_nan: Sequence[str]
    checked: Sequence[str]  # the fields that a function of the workload's checks


@dataclass(frozen=True)
class CaseTolerances:
    parameters: Parameters
    rtol: float | None
    atol: float | None
    by_field: Mapping[str, Tolerance]  # the config's, over the workload's own
    dtypes: Mapping[str, str]
    near_zero: Sequence[str]
    events: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class CriteriaSpec:
    workload: WorkloadSource
    gate: GateSettings
    cases: Mapping[str, CaseTolerances]


@dataclass(frozen=True)
class GateSpec:
    workload: WorkloadSource
    case: str
    parameters: Parameters
    kinds: Mapping[str, GateKind]  # by arm
    events: Mapping[str, Sequence[str]]
    stock: Sequence[str]  # the arms whose own error sets the default tolerances
    roles: Mapping[str, str]
    uses: Mapping[str, str]  # the workload's own name for each arm
    strict: bool
    defining_arm: str | None  # right by definition, so that all its error counts as rounding
    weight_gradients: Sequence[str]  # the fields that hold those of callables


@dataclass(frozen=True)
class WorkerSpec:
    """How the processes that build and time one workload's arms are confined."""

    workload: WorkloadSource
    device: Device
    threads: int
    timeout_seconds: float
    memory_limit_gib: float | None
    revisions: Sequence[Origin] = ()  # that the working tree's arms are compared with


@dataclass(frozen=True)
class ArmOnCase:
    case: str
    parameters: Parameters
    arm: str
    use: str  # the workload's own name for the arm
    options: Parameters
    origin: Origin


@dataclass(frozen=True)
class BuildSpec:
    worker: WorkerSpec
    targets: Sequence[ArmOnCase]  # whose `sources` are compiled


@dataclass(frozen=True)
class ProgramSpec:
    worker: WorkerSpec
    target: ArmOnCase  # whose `build` runs


@dataclass(frozen=True)
class TimedArm:
    use: str
    options: Parameters
    origin: Origin
    gate_kind: GateKind
    probes: bool
    role: str
    fused: bool  # or the control of a fused arm
    data: str  # the library of its arrays
    own_clock: bool  # a time that it reports is believed
    has_set_up: bool
    copy_of: str | None  # a control's original


@dataclass(frozen=True)
class Decision:
    """What the times of a case are judged by."""

    clock: str
    margin: float
    required_speedup: float | None


@dataclass(frozen=True)
class TimedCase:
    parameters: Parameters
    arm_warmups: Mapping[str, int]  # names all the arms of the case
    calls: int
    min_sample_seconds: float
    energy_seconds: float
    l2: str
    profiles: Sequence[str]
    builders: Mapping[str, str]  # for each arm with a `build`, the arm whose program it runs
    screens: Mapping[str, Sequence[str]]  # the variants of each
    screen_clock: str | None  # None without a screen, since the clock then changes no sample
    decision: Decision | None  # likewise None if the number of rounds is fixed


@dataclass(frozen=True)
class RoundsSpec:
    worker: WorkerSpec
    rounds: int | None  # None adds rounds until each case is decided
    time_limit_seconds: float | None  # for those
    keeps_caches: bool
    process_per_sample: bool
    allow_busy_gpu: bool
    arms: Mapping[str, TimedArm]
    cases: Mapping[str, TimedCase]
    explain: bool
