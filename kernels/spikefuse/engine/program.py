"""A model as the engine takes it: arrays, and the operations of one time step in their order.

A description (description.py) and a Brian2 network both become a Program. Equal arrays, clocks and
events are the same object.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

# Where an access lies, if it does not go through the value of another one.
ELEMENT = "_idx"  # the number of the neuron or synapse
HOME = "_home"  # the place of its owner; see Elements
SCALAR = "0"
TABLE = "*"  # the code gets a pointer to the whole array

Indices = NDArray[np.integer[Any]]


@dataclass(eq=False)
class Array:
    """`values` is [size], or [trial, size]. A CPU works on it in place."""

    values: NDArray[Any]
    fixed: bool = False  # not even a Pause changes it

    @property
    def size(self) -> int:
        return int(self.values.shape[-1])


@dataclass(eq=False)
class Clock:
    """Step s is at the time s * dt, or else at times[s]."""

    dt: float
    first_step: int = 0
    times: NDArray[np.float64] | None = None
    first_draw: int = 0  # the step that random numbers count from

    def time_at(self, step: Any) -> Any:
        return step * self.dt if self.times is None else self.times[step]


@dataclass(eq=False)
class Events:
    """Which of a population's neurons fired. `active` holds from one step or run to the next."""

    size: int
    active: Indices = field(default_factory=lambda: np.empty(0, np.int32))


@dataclass(frozen=True)
class Access:
    """A local variable of a snippet. One that is only added to starts at zero."""

    name: str
    array: Array
    index: str = ELEMENT
    mode: Literal["read", "write", "add"] = "read"


@dataclass(frozen=True)
class Time:
    name: str
    clock: Clock
    in_steps: bool = False


@dataclass(frozen=True)
class Snippet:
    """C++ statements for one element. An access comes after the one that gives its index."""

    code: str
    accesses: Sequence[Access] = ()
    times: Sequence[Time] = ()
    prelude: str = ""  # the same for all elements, and so sees only scalars, tables and times
    support: Sequence[str] = ()  # definitions outside the kernel
    noisy: bool = False  # it draws from `_noise`


@dataclass(frozen=True, eq=False)
class Elements:
    """What an operation runs over. Element e goes with place `offset + e` of a population of
    `size`, or with `places[e]`, and the worker that owns that place runs it."""

    count: int
    size: int
    offset: int = 0
    places: Array | None = None


@dataclass(frozen=True, eq=False)
class Operation:
    label: str
    clock: Clock


@dataclass(frozen=True, eq=False)
class Update(Operation):
    elements: Elements
    snippet: Snippet


@dataclass(frozen=True, eq=False)
class Detect(Operation):
    events: Events
    snippet: Snippet
    condition: str  # an expression, which follows the snippet


@dataclass(frozen=True, eq=False)
class React(Operation):
    """Runs on the neurons that fired."""

    events: Events
    snippet: Snippet


@dataclass(frozen=True, eq=False)
class Emit(Operation):
    events: Events
    steps: Indices
    neurons: Indices
    period: int = 0


@dataclass(frozen=True, eq=False)
class Pending:
    """Synapses that are due in so many steps, in the order in which they run."""

    steps: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    synapses: Indices = field(default_factory=lambda: np.empty(0, np.int32))


@dataclass(frozen=True, eq=False)
class Increment:
    """Says that a snippet is no more than: if (condition) target += weights * factor."""

    target: Array
    weights: Callable[[], NDArray[Any]]  # one, or one for each synapse
    depends_on: Sequence[Array]
    factor: Array | None = None  # a scalar
    condition: Array | None = None


@dataclass(frozen=True, eq=False)
class Deliver(Operation):
    """Runs on each synapse, `delays` steps after its source fired."""

    events: Events
    elements: Elements
    sources: Indices
    delays: Indices  # one, or one for each synapse
    snippet: Snippet
    increment: Increment | None = None
    pending: Pending = field(default_factory=Pending)
    # What was built from the synapses. Whoever keeps it for the next Program saves that work.
    memo: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Total(Operation):
    """Sets `target` within `places` to the sum of `term` over the elements that go with each."""

    elements: Elements
    snippet: Snippet
    term: str
    target: Array
    places: range


class Rows(Protocol):
    """Where a recorder writes a row in each step: by field, [trial, row, column]."""

    def grow(self, rows: int) -> Mapping[str, NDArray[Any]]:
        """The new rows, as zeros."""

    def shrink(self, rows: int) -> None:
        """Drops so many from the end."""


@dataclass(frozen=True, eq=False)
class RecordState(Operation):
    elements: Elements
    chosen: Indices  # a column for each
    snippet: Snippet
    fields: Mapping[str, np.dtype[Any]]  # local variables of the snippet
    rows: Rows


@dataclass(frozen=True, eq=False)
class RecordRate(Operation):
    """Counts the spikes within `places`, in the int32 field `count`."""

    events: Events
    places: range
    rows: Rows


@dataclass(frozen=True)
class Logged:
    """Spikes in the order of step, trial and neuron."""

    step: NDArray[np.int64]
    trial: NDArray[np.int32]
    neuron: NDArray[np.int32]
    fields: Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class RecordEvents(Operation):
    events: Events
    places: range
    snippet: Snippet
    fields: Mapping[str, np.dtype[Any]]
    receive: Callable[[Logged], None]


@dataclass(frozen=True, eq=False)
class Pause(Operation):
    """Python code, for which a launch ends. It may read and change all arrays and events."""

    call: Callable[[], None]


@dataclass(frozen=True, eq=False)
class Program:
    operations: Sequence[Operation]
    clocks: Sequence[Clock]
    trials: int = 1
    seed: int = 0
    profiled: bool = False

    @property
    def snippets(self) -> list[Snippet]:
        return [x for op in self.operations if (x := getattr(op, "snippet", None))]

    @property
    def pauses(self) -> list[Pause]:
        return [op for op in self.operations if isinstance(op, Pause)]

    def written(self) -> set[Array]:
        accesses = (x for snippet in self.snippets for x in snippet.accesses)
        totals = {op.target for op in self.operations if isinstance(op, Total)}
        return {x.array for x in accesses if x.mode != "read"} | totals
