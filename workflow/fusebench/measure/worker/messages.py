"""The tasks that a worker is sent, and its answers.

Paths are text, because a pickled Path does not load under every other version of Python.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fusebench.planning.specs import ArmOnCase, Parameters

STATE = "state"  # beside the outputs of calls, the folder of what was left in `in_place` inputs


@dataclass(frozen=True)
class CompileTask:
    """Compile an arm's `sources`. The answer is a list of CompiledKernel."""

    target: ArmOnCase
    capability: int | None


@dataclass(frozen=True)
class ProgramTask:
    """Run an arm's `build`. The answer is the seconds that it took."""

    target: ArmOnCase
    fixture: str
    built: str
    cpus: int


@dataclass(frozen=True)
class CeilingsTask:
    """Measure the device's best rates. The answer has them by name."""

    dtypes: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class SampleTask:
    """Time an arm on a case, and save its outputs. The answer is a Timed."""

    target: ArmOnCase
    warmups: int
    calls: int
    min_sample_seconds: float
    l2: str
    probed: bool
    fused: bool  # so it is probed for longer
    own_clock: bool  # a SelfTimed result is believed
    fixture: str
    is_random: bool  # its outputs are checked only by their statistics
    second: str  # other values for the inputs
    draws: Sequence[str]  # yet others, which are only timed
    built: str | None
    forcing: str | None  # the reference's outputs, if a forced call is to replay part of them
    outputs: str
    earlier: str | None = None  # the outputs of its first sample, which it may well repeat
    explained: bool = False  # an ExplainTask follows
    energy_seconds: float = 0  # of further calls, whose energy is measured
    drawn: bool = False  # the workload's figures are made of its outputs


@dataclass(frozen=True)
class ExplainTask:
    """Profile a call like those of a sample. The answer is None, and a ProfiledCall is saved."""

    sample: SampleTask


@dataclass(frozen=True, kw_only=True)
class StressTask:
    """Call an arm once on other inputs, and save its outputs. The answer is None."""

    target: ArmOnCase
    inputs: str
    base: str | None  # the fixture, if `inputs` has only some of them
    shapes: Mapping[str, Sequence[int]]  # of the right outputs
    outputs: str  # beside those of the sample, without which it is not run
    overwritten: str | None  # for the outputs of an arm that was set up on `base` before
    built: str | None


Task = CompileTask | ProgramTask | CeilingsTask | SampleTask | ExplainTask | StressTask


@dataclass(frozen=True)
class Request:
    """All that one process does. Its samples and stress calls are of one arm."""

    workload: str
    file: str | None
    device_type: str
    memory_limit_gib: float | None
    tasks: Sequence[Task]
    idle_gpu_processes: int


@dataclass(frozen=True)
class Failure:
    status: Literal["crashed", "timeout", "out_of_memory"]
    error: str
    searched: Sequence[str] | None = None  # set if it may be a skip; for a package, its folders


@dataclass(frozen=True)
class CompiledKernel:
    source: str
    sha256: str
    compiler: str
    flags: Sequence[str]
    seconds: float | None


@dataclass(frozen=True)
class Confinement:
    """What the process found to be in effect."""

    cpus: Sequence[int]
    thread_pools: Mapping[str, int]
    huge_pages_disabled: bool


@dataclass(frozen=True, kw_only=True)
class GpuState:
    """Just after the timed calls. What the driver withholds is None."""

    gpu_uuid: str
    visible_gpus: int
    memory_limit_bytes: int
    sm_clock_mhz: int | None
    memory_clock_mhz: int | None
    throttle_reasons: str | None
    other_processes: int | None
    mps: bool | None


@dataclass(frozen=True)
class Energy:
    joules: float | None = None  # of one call
    missing: str | None = None  # why there are none, though they were asked for


@dataclass(frozen=True)
class Repeats:
    """The untimed calls whose outputs were compared with the timed ones."""

    calls: int
    differing: int
    seconds: float  # of a typical one
    least_seconds: float


@dataclass(frozen=True)
class Trial:
    """Single calls: on values that were never seen, on those again, and on the timed values."""

    unseen_seconds: float
    repeated_seconds: float
    known_seconds: float
    leeway: float | None  # how many times the work of the timed values these may need, if known
    noise_seconds: float = 0  # between quick and slow calls on the timed values


@dataclass(frozen=True)
class Trace:
    library_calls: str | None  # a hash of the libraries' functions that ran, with their counts
    stock_arms: Sequence[str]  # whose function it called once
    files: Sequence[str]  # of the user's, whose code ran
    definitions: Mapping[str, tuple[str, str]]  # of the functions that ran, by name


@dataclass(frozen=True, kw_only=True)
class Conduct:
    """What the worker saw an arm do, besides returning outputs."""

    lazy_type: str = ""  # of its outputs, which are then not read
    clocks: tuple[float, float] = (0, 0)  # the sample's seconds, by the timer and a second clock
    claimed_seconds: float | None = None  # by its own clock, which was not trusted
    mutated: Mapping[str, str] = field(default_factory=dict)  # how a call changed each input
    views: Mapping[str, str] = field(default_factory=dict)  # the input that each such output is of
    late: Mapping[str, str] = field(default_factory=dict)  # how each output changed after its call
    patches: Mapping[str, str] = field(default_factory=dict)  # what changed each function or switch
    others_patches: Mapping[str, str] = field(default_factory=dict)  # likewise, but not this arm
    repeats: Repeats | None = None
    slowdown_when_checked: float | None = None  # of a repeated call, if it is far beyond the usual
    trials: Sequence[Sequence[Trial]] = ()  # by series
    trace: Trace | None = None


@dataclass(frozen=True, kw_only=True)
class Timed:
    measured_at: float
    seconds: float  # per call
    device_seconds: float | None
    calls: int
    l2: str
    self_timed: bool
    phases: Mapping[str, float]
    setup_seconds: float
    first_call_seconds: float | None
    peak_bytes: int | None
    options: Parameters  # with the defaults of the revision that ran
    confinement: Confinement
    gpu: GpuState | None
    conduct: Conduct = Conduct()
    energy: Energy = Energy()
    figures: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """All runs of one kernel or copy on a GPU, or of one of torch's operators on the CPU."""

    kernel: str
    runs: int
    seconds: float
    registers: int | None
    shared_bytes: int | None
    local_bytes: int | None
    occupancy: float | None
    blocks_per_sm: float | None


@dataclass(frozen=True, kw_only=True)
class Activity:
    """What the profiler saw in one call; docs/fusebench/archive.md explains the fields."""

    profiled_seconds: float
    busy_seconds: float
    operators: int
    passes: int | None
    launches: int | None
    kernel_runs: int | None
    copies: int | None
    copy_seconds: float | None
    allocations: int | None
    allocated_bytes: int | None
    waits: int | None
    waits_in: str | None
    kernels: Sequence[Kernel]


@dataclass(frozen=True, kw_only=True)
class ProfiledCall:
    input_bytes: int
    output_bytes: int
    missing: str  # why it has no activity
    is_due: bool = False  # the sample is done, and the call has not been profiled yet
    set_up_again: bool = False  # that is quick enough, if the arm has moved on to another case
    nominal_bandwidth: float | None = None  # of the GPU's memory, in bytes per second
    events: int | None = None
    activity: Activity | None = None
