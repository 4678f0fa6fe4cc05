"""What all parts of one generated kernel share: its arguments, its buffers and their places."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from spikefuse.engine import program as p
from spikefuse.engine.arguments import Arguments, Struct, stored_type
from spikefuse.engine.layout import WARP, Layout
from spikefuse.engine.memory import Block, Memory
from spikefuse.stepping.normal import segments

_SMALL_BYTES = 4096


class Priority(IntEnum):
    """The order in which buffers get shared memory. Those whose size follows from the delays or
    the weights come last unless they are small, so that changing these changes no code."""

    SPIKES = 0
    STATE = 1
    SCRATCH = 2
    RING = 3
    NEVER = 4


@dataclass(eq=False)
class Buffer:
    block: Block  # [size], or [trial, size]
    own: int
    priority: Priority
    number: int
    spelled: str = ""
    shared: int = -1
    is_constant: bool = False

    @property
    def own_bytes(self) -> int:
        return self.own * self.block.dtype.itemsize

    @property
    def struct(self) -> Struct:
        size, stride = self.block.shape[-1], self.block.shape[-1] * (len(self.block.shape) > 1)
        fields = {"size": size, "own": self.own, "shared": lambda: self.shared}
        kind = "Entry" if self.block.dtype == np.uint64 else stored_type(self.block.dtype)
        return Struct(f"Buffer<{kind}>", data=self.block, stride=stride, **fields)

    @property
    def mine(self) -> str:
        """A pointer to the worker's run."""
        if self.priority is Priority.RING:
            return f"_w.anywhere({self.spelled})"
        return f"_w.mine<_shared{self.number}>({self.spelled})"

    @property
    def in_pass(self) -> str:
        """The same within a pass over tiles, which declares it."""
        return f"_run{self.number}"

    @property
    def whole(self) -> str:
        return f"_w.whole({self.spelled})"


class Context:
    def __init__(self, program: p.Program, layout: Layout) -> None:
        self.program, self.layout, self.seed = program, layout, program.seed
        self.memory, self.arguments = Memory(layout.gpu), Arguments()
        self.written = program.written()
        self.buffers: list[Buffer] = []
        self.arrays: dict[p.Array, Buffer] = {}
        self.flags: dict[p.Events, Buffer] = {}
        self.counters: list[str] = []  # declared when a trial starts or goes on
        self.turns: dict[p.Clock, list[str]] = defaultdict(list)  # run after a clock's step
        self.support: list[str] = []
        self._spelled: dict[Any, str] = {}
        self._shapes: list[tuple[str, str, Callable[[], Mapping[str, int]]]] = []
        self._faults: list[tuple[Block, str, int]] = []
        self._streams = self._threads = 0

    def buffer(self, block: Block, own: int, priority: Priority) -> Buffer:
        self.buffers.append(Buffer(block, own, priority, len(self.buffers)))
        return self.buffers[-1]

    def private(self, own: int, dtype: Any, priority: Priority) -> Buffer:
        """So many zeros for each worker and trial. It is yet to be passed."""
        shape = (self.program.trials, self.layout.workers * own)
        return self.buffer(self.memory.zeros(shape, dtype), own, priority)

    def passed(self, buffer: Buffer) -> Buffer:
        buffer.spelled = self.arguments.struct(buffer.struct)
        return buffer

    def array(self, array: p.Array) -> Buffer:
        if array not in self.arrays:
            priority = Priority.STATE if array in self.written else Priority.NEVER
            own = self.layout.own(array.size)
            self.arrays[array] = self.passed(
                self.buffer(self.memory.holding(array.values), own, priority)
            )
        return self.arrays[array]

    def flags_of(self, events: p.Events) -> Buffer:
        """A bit for each neuron, in words that begin with each worker's run."""
        if events not in self.flags:
            words = self.layout.words(events.size)
            self.flags[events] = self.passed(self.private(words, np.uint32, Priority.SPIKES))
        return self.flags[events]

    def table(self, values: Any, dtype: Any) -> Block:
        return self.memory.holding(np.ascontiguousarray(values, dtype))

    def integer(self, value: int) -> str:
        return self.arguments.number(np.int32, value)

    def checked(self, op: p.Operation, size: int) -> str:
        """A function that passes an index on, and notes if it is out of range."""
        self._faults.append((fault := self.memory.zeros((1,), np.int32), op.label, size))
        given = f"_size = {self.integer(size)}, _fault = {self.arguments.pointer('int', fault)}"
        return f"[{given}](long long _index) {{ return within(_index, _size, _fault); }}"

    def raise_for_indices(self) -> None:
        for fault, label, size in self._faults:
            if self.memory.read(fault.device)[0]:
                raise IndexError(f"an index in `{label}` lies outside its array of {size:,} values")

    def scalar(self, array: p.Array) -> str:
        """Its first value, which is an argument itself if the kernel cannot change it."""
        if array in self.written or array.values.ndim > 1:
            return f"{self.array(array).whole}[0]"
        if array not in self._spelled:
            self._spelled[array] = self.arguments.scalar(array.values)
        return self._spelled[array]

    def share(self, size: int) -> str:
        if (key := ("share", size)) not in self._spelled:
            own = self.layout.own(size)
            first = self._threads % self.layout.block
            share = Struct("Share", size=size, own=own, once=0, spills=0, first_thread=first)
            self._threads += WARP * self.layout.words(size)
            once = own <= self.layout.block
            self._spelled[key] = self.shaped(
                share, lambda: {"once": once, "spills": not once and self._spills()}
            )
        return self._spelled[key]

    def _spills(self) -> bool:
        return any(x.priority is Priority.STATE and x.shared < 0 for x in self.buffers)

    def steps_done(self, clock: p.Clock) -> str:
        return f"_n{self.program.clocks.index(clock)}"

    def step(self, clock: p.Clock) -> str:
        if (key := ("step", clock)) not in self._spelled:
            self._spelled[key] = self.arguments.number(np.int64, clock.first_step)
        return f"({self._spelled[key]} + {self.steps_done(clock)})"

    def time(self, clock: p.Clock) -> str:
        if (key := ("time", clock)) not in self._spelled:
            if clock.times is None:
                spelled = f"{self.step(clock)} * {self.arguments.number(np.float64, clock.dt)}"
            else:
                times = self.arguments.pointer("const double", self.table(clock.times, np.float64))
                spelled = f"{times}[{self.step(clock)}]"
            self._spelled[key] = spelled
        return self._spelled[key]

    def noise(self, clock: p.Clock, normals: bool) -> str:
        """The arguments of a new `Stream`."""
        if normals and "normals" not in self._spelled:
            copies = self.table(np.tile(segments().ravel(), self.layout.workers), np.float32)
            buffer = self.passed(self.buffer(copies, segments().size, Priority.SCRATCH))
            buffer.is_constant = True
            self._spelled["normals"] = f"reinterpret_cast<const Segment*>({buffer.mine})"
        self._streams += 1
        seed = self.arguments.changing(np.uint64, lambda: self.seed)
        first = self.arguments.changing(np.int64, lambda: clock.first_draw)
        step = f"{first} + {self.steps_done(clock)}"
        table = self._spelled["normals"] if normals else "nullptr"
        return f"{table}, {seed}, _w.trial, {self._streams - 1}, {step}"

    def shaped(self, struct: Struct, known: Callable[[], Mapping[str, int]]) -> str:
        """As `arguments.struct`, but a GPU's compiler is told the `known` fields.

        They must follow from the model's shape and not from its constants. A step of a small model
        is short enough that each branch shows.
        """
        spelled = self.arguments.struct(struct)
        if not self.layout.gpu:
            return spelled
        self._shapes.append((struct.declared, spelled, known))
        return f"_shaped{len(self._shapes)}"

    def shapes(self) -> Iterator[str]:
        for number, (declared, spelled, known) in enumerate(self._shapes, 1):
            yield f"{declared} _shaped{number} = {spelled};"
            yield from (f"_shaped{number}.{name} = {{{int(x)}}};" for name, x in known().items())

    def counter(self, kind: str, given: str, clock: p.Clock | None = None) -> str:
        """A local of the kernel, which turns with the clock if there is one."""
        name = f"_counter{len(self.counters)}"
        self.counters.append(f"{kind} {name}({given});")
        if clock:
            self.turns[clock].append(f"{name}.turn();")
        return name

    def place_in_shared_memory(self) -> int:
        """Returns the bytes that a block needs."""
        used = self.layout.common_bytes
        small = (
            x for x in self.buffers if x.priority is Priority.RING and x.own_bytes <= _SMALL_BYTES
        )
        for buffer in dict.fromkeys([*small, *sorted(self.buffers, key=lambda x: x.priority)]):
            size_bytes = buffer.own_bytes + -buffer.own_bytes % 16
            if (
                buffer.priority is not Priority.NEVER
                and used + size_bytes <= self.layout.shared_bytes
            ):
                buffer.shared, used = used, used + size_bytes
        return used
