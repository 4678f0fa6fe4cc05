"""The interface between the harness and a workload; docs/fusebench/workloads.md is its manual.

Each function of a workload asks for what it needs by the names of its arguments. This module
imports only the standard library, because an arm may run under another interpreter.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Literal, get_args

from fusebench.errors import InputError, require_known

Function = Callable[..., Any]
Arrays = Mapping[str, Any]  # NumPy arrays, torch tensors or CuPy arrays, by name
Role = Literal["baseline", "peer", "fused"]
Data = Literal["numpy", "torch", "cupy"]
DeviceChoice = Literal["any", "cpu", "cuda"]
GateKind = Literal["numeric", "trajectory", "forced", "statistical"]
BY_VALUE = ("numeric", "trajectory")  # the kinds that compare a free run with the reference
_ARITHMETIC = ("float64", "float32", "float16", "bfloat16")


class Deferred:
    """A function that is imported only when it is needed, so that planning need not load torch."""

    def __init__(self, module: str, name: str) -> None:
        self.__module__ = module
        self.__name__ = name

    def load(self) -> Function:
        function: Function = getattr(importlib.import_module(self.__module__), self.__name__)
        return function


@dataclass(frozen=True)
class Tolerance:
    """A value passes if |value - reference| <= atol + rtol * |reference|.

    None inherits from the config, and where that gives none either, it is derived.
    """

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= (value or 0) < float("inf") for value in (self.rtol, self.atol)):
            raise InputError(f"{self} must be finite and not negative")
        for name, value in vars(self).items():  # it may be NumPy's, as from np.finfo
            object.__setattr__(self, name, None if value is None else float(value))


@dataclass(frozen=True)
class SelfTimed:
    """What a call returns if only a part of it, such as a peer's simulation loop, should count."""

    outputs: Any
    seconds: float
    phases: Mapping[str, float] = field(default_factory=dict)  # seconds by name, for a profile


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The least that one call needs of each resource, which gives the call's floor."""

    bytes_moved: float = 0  # read from and written to the device's memory
    bytes_held: float = 0  # the size of that data, if a call goes over it more than once
    operations: float = 0  # a multiply-add is two
    operations_dtype: str | None = None  # by default that of the widest floating input
    host_bytes: float = 0  # between host and GPU, in the busier direction
    atomics: float = 0  # of 4 bytes, to scattered addresses
    vector_atomics: float = 0  # of 16 bytes
    barriers: float = 0  # of the whole grid
    serial_operations: float = 0  # in the longest chain, of which each waits for the last
    serial_loads: float = 0  # likewise

    def __post_init__(self) -> None:
        if self.operations_dtype is not None:
            require_known(self.operations_dtype, _ARITHMETIC, "`operations_dtype`")
        for name in (x.name for x in fields(self) if x.name != "operations_dtype"):
            object.__setattr__(self, name, amount := float(getattr(self, name)))
            if not 0 <= amount < float("inf"):
                raise InputError(f"`{name}` must be finite and not negative, not {amount}")


@dataclass(frozen=True)
class Arm:
    role: Role
    call: Function | Deferred | None = None  # what is timed
    _: KW_ONLY
    prepare: Function | Deferred | None = None  # instead of `call`: sets up, and returns it
    build: Function | Deferred | None = None  # once for each case: writes to the folder `built`
    data: Data = "numpy"  # how the inputs arrive
    device: DeviceChoice = "any"
    sources: Sequence[str] | Function | Deferred = ()  # .cu and .cpp files for the build rule
    options: Mapping[str, Any] = field(default_factory=dict)  # defaults that a config may change
    after_build: Sequence[str] = ()  # options that `build` ignores, so that variants share it
    skip: Function | None = None  # parameters -> why it cannot run that case, if it cannot
    own_noise: bool = False  # it draws its own random numbers, so its gate is statistical
    description: str = ""

    def __post_init__(self) -> None:
        require_known(self.role, get_args(Role), "role")
        require_known(self.data, get_args(Data), "kind of data")
        require_known(self.device, get_args(DeviceChoice), "device")
        if (self.call is None) == (self.prepare is None):
            raise InputError("an Arm needs either `call` or `prepare`")
        _require_function("an Arm's `call` or `prepare`", self.function)
        for key in ("build", "skip"):
            if getattr(self, key) is not None:
                _require_function(f"an Arm's `{key}`", getattr(self, key))
        _require_list("sources", self.sources)
        _require_list("after_build", self.after_build)

    @property
    def function(self) -> Any:
        return self.prepare if self.call is None else self.call


@dataclass(frozen=True)
class Gate:
    kind: GateKind = "numeric"
    _: KW_ONLY
    tolerances: Mapping[str, Tolerance] | Function = field(default_factory=dict)  # by field
    near_zero: Sequence[str] | Function = ()  # fields whose tolerance may accept zeros
    mostly_nan: Sequence[str] = ()  # fields whose reference may be NaN in most places
    checks: Mapping[str, Function | Deferred] = field(default_factory=dict)  # instead of comparing
    perturbation: float | None = None  # the relative error that each field must reject
    # The fields that are lists of rows, with their columns.
    events: Mapping[str, Sequence[str]] | Function = field(default_factory=dict)
    forcing: Sequence[str] = ()  # the reference's fields that a forced call replays
    statistics: Function | Deferred | None = None  # outputs -> numbers by name
    replicates: int | Function = 16  # runs of the reference whose spread sets their limits
    limits: Mapping[str, tuple[float, float]] | Function | None = None  # or limits measured before

    def __post_init__(self) -> None:
        require_known(self.kind, get_args(GateKind), "kind of gate")
        _require_mapping("tolerances", self.tolerances, '{"output": Tolerance(rtol=1e-3)}')
        _require_list("near_zero", self.near_zero)
        _require_list("mostly_nan", self.mostly_nan)
        if not isinstance(self.checks, Mapping):
            raise InputError('`checks` goes by field, as in {"indices": are_top_k}')
        for name, function in self.checks.items():
            _require_function(f"the check of `{name}`", function)
        _require_list("forcing", self.forcing)
        _require_mapping("events", self.events, '{"spikes": ["step", "neuron"]}')
        for columns in self.events.values() if isinstance(self.events, Mapping) else ():
            _require_list("events", columns)
        if self.kind in ("forced", "statistical") and self.statistics is None:
            raise InputError(f"a {self.kind} gate needs `statistics`")
        if (self.kind == "forced") != bool(self.forcing):
            raise InputError("a forced gate needs `forcing`, and no other kind takes it")
        if self.perturbation is not None and not 0 < self.perturbation <= 0.5:
            raise InputError(f"`perturbation` is above 0 and at most 0.5, not {self.perturbation}")
        if not callable(self.replicates):
            checked_replicates(self.replicates)


@dataclass(frozen=True, kw_only=True)
class Workload:
    fixture: Function | Deferred  # parameters -> the inputs of a case
    reference: Function | Deferred | None = None  # inputs -> the right outputs
    arms: Mapping[str, Arm]
    description: str = ""
    gate: Gate = field(default_factory=Gate)
    dtypes: Mapping[str, str] | Function = field(default_factory=dict)  # of inputs and outputs
    constant: Sequence[str] = ()  # inputs that an arm's set-up may build on
    in_place: Sequence[str] = ()  # inputs that a call may overwrite
    redraw: Function | Deferred | None = None  # inputs -> other values, to expose cached results
    backward: bool | Sequence[str] | Function = False  # time and check gradients, of these inputs
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # of valid inputs
    multiples: Mapping[str, int] = field(default_factory=dict)  # of valid sizes, by parameter
    variations: Sequence[str] = ()  # only for callables, whose functions take one as `variation`
    needs: Needs | Function | Deferred | None = None  # of one call, which give its floor
    bytes_moved: float | Function | None = None  # short for needs=Needs(bytes_moved=...)
    operations: float | Function | None = None  # likewise
    simulated_seconds: float | Function | None = None  # by one call, for the real-time factor
    synaptic_events: float | Function | Deferred | None = None  # in one call, for their energy
    figures: Function | Deferred | None = None  # outputs -> a Raster or Boxes by title
    size_parameter: str | None = None  # of the plots of real time; by default neurons or size
    parameters: type[Any] | None = None  # a Settings class, instead of the fixture's signature
    file_parameters: Sequence[str] = ()
    check: Function | None = None  # raises InputError for a case that cannot run

    def __post_init__(self) -> None:
        _require_function("`fixture`", self.fixture)
        if not isinstance(self.gate, Gate):
            raise InputError('`gate` must be a Gate, as in Gate("trajectory")')
        if self.needs is not None and (self.bytes_moved or self.operations):
            raise InputError("with `needs`, put `bytes_moved` and `operations` into its Needs")
        _require_mapping("dtypes", self.dtypes, '{"x": "float16"}')
        if not (self.gate.kind == "statistical" and self.gate.limits):
            _require_function("`reference`", self.reference)
        if self.figures is not None:
            _require_function("`figures`", self.figures)
        for key in ("constant", "in_place", "file_parameters", "backward"):
            _require_list(key, getattr(self, key))
        _require_valid_ranges(self.domain, self.multiples)
        if not isinstance(self.arms, Mapping) or not self.arms:
            raise InputError('`arms` maps names to arms, as in {"stock": Arm("baseline", f)}')
        for name, arm in self.arms.items():
            if not isinstance(arm, Arm):
                raise InputError(f'arm `{name}` must be an Arm, as in Arm("fused", {name})')
            if arm.own_noise and self.gate.statistics is None:
                raise InputError(f"arm `{name}` has its own noise, so the gate needs `statistics`")

    def gate_kind(self, arm: str) -> GateKind:
        return "statistical" if self.arms[arm].own_noise else self.gate.kind


def checked_replicates(count: int) -> int:
    if not 4 <= count <= 1000:
        raise InputError(f"`replicates` is from 4 to 1,000, not {count}")
    return count


def _require_valid_ranges(domain: object, multiples: object) -> None:
    if not isinstance(domain, Mapping) or not all(
        isinstance(x, tuple | list) and len(x) == 2 and x[0] < x[1] for x in domain.values()
    ):
        raise InputError('`domain` gives the lowest and highest value, as in {"x": (-10, 10)}')
    if not isinstance(multiples, Mapping) or not all(
        isinstance(x, int) and x >= 0 for x in multiples.values()
    ):
        raise InputError('`multiples` gives whole numbers by parameter, as in {"columns": 128}')


def _require_function(what: str, value: object) -> None:
    if not (callable(value) or isinstance(value, Deferred)):
        raise InputError(f"{what} must be a function, not {type(value).__name__}")


def _require_list(key: str, value: object) -> None:
    if isinstance(value, str):
        raise InputError(f"`{key}` is a list, as in [{value!r}]")


def _require_mapping(key: str, value: object, example: str) -> None:
    if not (isinstance(value, Mapping | Deferred) or callable(value)):
        raise InputError(f"`{key}` goes by name, as in {example}")
