"""The parts that a model is described with; docs/spikefuse/engine.md is their manual."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_integer, require_real
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MAX_REFRACTORY_STEPS, MILLI, whole_steps

MOST_NEURONS = 2**30
MOST_DELAY_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class PerTrial:
    """[trial], or [trial, element]."""

    values: ArrayLike


@dataclass(frozen=True, eq=False)
class Timed:
    """A parameter that takes a new row of [time] or [time, element] every `every_ms`."""

    values: ArrayLike
    every_ms: float


@dataclass(frozen=True)
class Normal:
    """A value for each of `count` synapses, as if drawn until it lies from `low` to `high`."""

    mean: float
    sd: float
    _: KW_ONLY
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        for name, unbounded in (("mean", 0), ("sd", 0), ("low", -math.inf), ("high", math.inf)):
            if not (isinstance(value := getattr(self, name), float) and value == unbounded):
                object.__setattr__(self, name, require_real(name, value))
        if self.sd < 0:
            raise InputError(f"`sd` of a Normal is at least 0, not {self.sd:g}")
        if self.low > self.high or not (self.sd or self.low <= self.mean <= self.high):
            raise InputError(f"no value of {self} lies from `low` to `high`")


Values = Mapping[str, ArrayLike | PerTrial | Timed | Normal]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Variables:
    state: Values = field(default_factory=dict)
    parameters: Values = field(default_factory=dict)
    integers: Sequence[str] = ()  # of those; all others are real
    update: str = ""


@dataclass(frozen=True, eq=False)
class Population(_Variables):
    size: int
    _: KW_ONLY
    threshold: str = ""
    reset: str = ""
    refractory_ms: float = 0
    inputs: Sequence[str] = ()  # whole numbers that synapses add to, and that each step clears
    receive: str = ""  # reads those, after the synapses
    name: str = "population"

    def __post_init__(self) -> None:
        require_integer("size", self.size, 1, MOST_NEURONS)
        if require_real("refractory_ms", self.refractory_ms) < 0:
            raise InputError(f"`refractory_ms` of `{self.name}` is negative")
        if (self.reset or self.refractory_ms) and not self.threshold:
            raise InputError(
                f"`{self.name}` has a reset or a refractory period, but no `threshold`"
            )
        if isinstance(self.inputs, str):
            object.__setattr__(self, "inputs", [self.inputs])
        if isinstance(self.inputs, Mapping) or not isinstance(self.inputs, Iterable):
            raise InputError(f"`inputs` of `{self.name}` is a list of names; each starts at 0")
        if bool(self.inputs) != bool(self.receive):
            raise InputError(f"`{self.name}` needs both `inputs` and `receive`, or neither")


def refractory_steps(part: Population, dt_ms: float) -> int:
    return whole_steps("refractory_ms", part.refractory_ms, dt_ms, 0, MAX_REFRACTORY_STEPS)


class _Poisson(Population):
    pass


def poisson(size: int, rate_hz: ArrayLike | PerTrial | Timed, name: str = "poisson") -> Population:
    threshold = "uniform() < rate_hz * dt / 1000"
    return _Poisson(size, parameters={"rate_hz": rate_hz}, threshold=threshold, name=name)


def require_rates(part: Any, values: NDArray[Any], dt_ms: float) -> None:
    """If the part is from `poisson`, whose only variable is its rate."""
    most_hz = 1 / (dt_ms * MILLI)
    if isinstance(part, _Poisson) and not 0 <= values.min() <= values.max() <= most_hz * (1 + 1e-6):
        raise InputError(
            f"`rate_hz` of `{part.name}` is from 0 to {most_hz:g}, which is a spike in each step; "
            "for more, add `poisson(mean)` in the target's code"
        )


@dataclass(frozen=True, eq=False)
class SpikeTrain:
    """Neuron `neurons[k]` fires in the step that holds `times_ms[k]`."""

    size: int
    neurons: ArrayLike
    times_ms: ArrayLike
    _: KW_ONLY
    period_ms: float = 0
    name: str = "spike_train"

    def __post_init__(self) -> None:
        require_integer("size", self.size, 1, MOST_NEURONS)


Source = Population | SpikeTrain


@dataclass(frozen=True, eq=False)
class Synapses(_Variables):
    """Synapse k leads from neuron `sources[k]` of `source` to `targets[k]` of `target`.

    With `count`, those two are ranges, and each of so many synapses draws its ends from them.
    """

    source: Source
    target: Population
    sources: ArrayLike
    targets: ArrayLike
    _: KW_ONLY
    count: int | None = None
    delay_ms: ArrayLike | Normal = 0
    on_pre: str = ""
    on_post: str = ""
    summed: Mapping[str, str] = field(default_factory=dict)  # the target's variable -> a term
    name: str = "synapses"


@dataclass(frozen=True, eq=False)
class SpikeRecorder:
    source: Source


@dataclass(frozen=True, eq=False)
class RateRecorder:
    source: Source


@dataclass(frozen=True, eq=False)
class StateRecorder:
    source: Population | Synapses
    variables: Sequence[str]
    _: KW_ONLY
    indices: ArrayLike | None = None  # all, by default
    every_ms: float | None = None  # each step, by default


Recorder = SpikeRecorder | RateRecorder | StateRecorder
Part = Source | Synapses | Recorder


def numbers(what: str, values: Any) -> NDArray[Any]:
    if isinstance(values, Normal):
        raise InputError(
            f"{what} needs numbers; a Normal only describes new Synapses with a `count`"
        )
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} has rows of different lengths") from None
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"{what} must be finite numbers, not {values!r:.60}")
    return array


def indices(what: str, values: Any, size: int) -> NDArray[np.int32]:
    array = numbers(what, values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{what} must be a list of whole numbers")
    if array.size and not 0 <= array.min() <= array.max() < size:
        raise InputError(
            f"{what} must lie from 0 to {size - 1:,}, not from {array.min():,} to {array.max():,}"
        )
    return array.astype(np.int32)
