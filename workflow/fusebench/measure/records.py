"""What the measuring stages return. Arrays are too large for a record, and lie in its `folder`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fusebench.api.stored import Stored
from fusebench.measure.worker.messages import CompiledKernel, Failure, ProfiledCall, Timed
from fusebench.planning.specs import Device, Parameters

OVERWRITTEN = "overwritten"  # the folder of that call, within the outputs of its Stress


@dataclass(frozen=True, kw_only=True)
class FixtureFacts:
    sha256: str
    shapes: Mapping[str, Sequence[int]]
    dtypes: Mapping[str, str]
    gradients: Mapping[str, str]  # the dtype of each input that requires one
    files: Mapping[str, str]  # the hash of each file that it read
    simulated_seconds: float
    synaptic_events: float = 0


@dataclass(frozen=True)
class Fixture:
    """The inputs of one case."""

    folder: Path
    facts: FixtureFacts

    def inputs(self) -> Stored:
        return Stored(self.folder)


@dataclass(frozen=True)
class Stress:
    """Inputs beyond the case, on which an arm is called once."""

    folder: Path
    parameters: Parameters
    shapes: Mapping[str, Sequence[int]]  # of the right outputs
    is_whole: bool = False  # or it has other values for some of the fixture's inputs
    only_explains: bool = False  # a failure that shows anyway, so it is not worth another set-up
    is_extreme: bool = False  # in its values, on which an iteration may take very long
    overwrites: bool = False  # the inputs of an arm that was set up and called on the fixture


@dataclass(frozen=True)
class GateInputs:
    """What the gate has made for the untimed calls of one case."""

    second: Path  # other values for the inputs that may vary
    draws: Sequence[Path]  # yet others, which are only timed
    stresses: Mapping[str, Stress]
    forcing: Path  # the reference's outputs


@dataclass(frozen=True)
class Build:
    """The kernels of a workload's `sources`, which are now in the cache."""

    kernels: Sequence[CompiledKernel]
    seconds: Mapping[str, Mapping[str, float]]  # by case and arm


@dataclass(frozen=True, kw_only=True)
class Process:
    """The worker that gave one answer."""

    pid: int
    seconds: float
    files: Mapping[str, str | None] | None  # the code that it loaded; None if it died silently


@dataclass(frozen=True)
class Program:
    """What an arm's `build` made for one case."""

    folder: Path
    case: str
    arm: str
    seconds: float | Failure
    process: Process


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One arm on one case in one round."""

    measurement_id: str
    case: str
    arm: str
    round: int
    position: int
    warmups: int
    calls: int  # as asked for; a sample that finished has the number that it made
    probed: bool
    outputs: str  # their folder within the measurement's, shared by samples with the same bits
    build_seconds: float
    compiled: bool  # its process filled a compiler's cache
    cached: bool  # an earlier run had
    code_digest: str | None
    measured_at: float
    pid: int
    process_seconds: float
    result: Timed | Failure
    stress_failures: Mapping[str, Failure] = field(default_factory=dict)
    profiled: ProfiledCall | None = None


@dataclass(frozen=True)
class Review:
    """What the gate has made of the first round."""

    failed: Sequence[tuple[str, str]] = ()  # each case and arm
    failing_on_extremes: Sequence[str] = ()  # the cases in which a fused arm does


@dataclass(frozen=True, kw_only=True)
class Machine:
    device: Device
    host: str
    slurm_job: str | None
    cpu: str
    system: str
    commit: str | None  # of the repository that tracks the workload's file
    dirty: bool | None
    versions: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """All the samples of one workload on one device, and the circumstances of their taking."""

    folder: Path
    workload: str
    machine: Machine
    ceilings: Mapping[str, float]
    kernels: Sequence[CompiledKernel]
    fixtures: Mapping[str, FixtureFacts]
    sources: Mapping[str, str]  # the hash of each file of code
    screens: Sequence[Sample]
    winners: Mapping[str, Sequence[str]]  # of each case's screens
    samples: Sequence[Sample]  # of the rounds
    profiles: Sequence[Sample]

    def every_sample(self) -> list[Sample]:
        return [*self.screens, *self.samples, *self.profiles]
