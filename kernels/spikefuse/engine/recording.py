"""Recorders write to the device's memory, which is fetched when a launch ends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p
from spikefuse.engine.arguments import stored_type
from spikefuse.engine.context import Context
from spikefuse.engine.neurons import on_fired
from spikefuse.engine.routing import places_of
from spikefuse.engine.snippets import Expansion, Frame, expand, range_frame, synapse_frame
from spikefuse.engine.steps import Step
from spikefuse.engine.synapses import by_worker, edge_function, owners_of
from spikefuse.stepping.memory import address, require_memory

_STAGED_BYTES = 128 << 20  # of one recorder's rows on a GPU
_MOST_STAGED_ROWS = 1 << 16
_FEW_SPIKES, _SPARE_SPIKES = 100, 1 << 21


class RowRecorder:
    """A CPU writes straight into the host's rows, and a GPU into rows of its own."""

    def __init__(
        self,
        context: Context,
        op: p.RecordState | p.RecordRate,
        fields: Mapping[str, Any],
        columns: int,
    ) -> None:
        self.op, self._memory = op, context.memory
        trials, arguments = context.program.trials, context.arguments
        self._row_bytes = trials * columns * sum(np.dtype(x).itemsize for x in fields.values())
        self.most_rows = 2**62
        self._staged = {}
        if context.layout.gpu:
            self.most_rows = min(
                max(_STAGED_BYTES // max(self._row_bytes, 1), 2), _MOST_STAGED_ROWS
            )
            shape = (trials, self.most_rows, columns)
            self._staged = {
                name: context.memory.zeros(shape, dtype) for name, dtype in fields.items()
            }
        self._free: dict[str, NDArray[Any]] = {}  # the host's rows that are yet to be written
        self._free_rows = self._done = 0
        first = arguments.number(np.int64, lambda: self._done, True)
        row = f"({context.steps_done(op.clock)} - {first})"
        self.rows = {}
        for name, dtype in fields.items():
            start = arguments.pointer(stored_type(dtype), lambda x=name: self._address(x), True)
            trial, step = (
                arguments.number(np.int64, lambda x=name, axis=axis: self._stride(x, axis), True)
                for axis in (0, 1)
            )
            self.rows[name] = f"({start} + _w.trial * {trial} + {row} * {step})"

    def reserve(self, done: int) -> None:
        """Makes room on the host until the recorder has run so many times in all."""
        if done - self._done > self._free_rows:
            self.release()
            require_memory(f"the record `{self.op.label}`", (done - self._done) * self._row_bytes)
            self._free, self._free_rows = (
                dict(self.op.rows.grow(done - self._done)),
                done - self._done,
            )

    def collect(self, done: int) -> None:
        rows, self._done = done - self._done, done
        if not rows:
            return
        for name, block in self._staged.items():
            for trial, host in enumerate(self._free[name]):
                self._memory.read_into(block.device[trial, :rows], host[:rows])
                if isinstance(self.op, p.RecordRate):
                    self._memory.clear(block.device[trial, :rows])
        self._free = {name: values[:, rows:] for name, values in self._free.items()}
        self._free_rows -= rows

    def release(self) -> None:
        """Gives back the rows that a run did not reach."""
        rows, self._free, self._free_rows = self._free_rows, {}, 0
        if rows:
            self.op.rows.shrink(rows)

    def _address(self, name: str) -> int:
        if self._staged:
            return self._staged[name].address
        return address(self._free[name]) if self._free else 0

    def _stride(self, name: str, axis: int) -> int:
        values = self._staged[name].device if self._staged else self._free.get(name)
        return 0 if values is None else int(values.strides[axis] // values.itemsize)


def record_state(context: Context, op: p.RecordState) -> tuple[Step, RowRecorder]:
    recorder, elements = RowRecorder(context, op, op.fields, len(op.chosen)), op.elements
    if elements.places is None:
        frame = replace(range_frame(elements.size, elements.offset), on_tiles=False)
        places = op.chosen + elements.offset
    else:
        frame = synapse_frame(elements)
        places = places_of(elements)[op.chosen]
    owners, owns = owners_of(context, frame, places)
    if not any(x.array in context.written for x in op.snippet.accesses):  # any worker may read them
        frame, owns = Frame(elements.size, alone=True), places
        owners = np.arange(len(places)) // context.layout.own(len(places))
    out = expand(context, op, op.snippet, frame)
    edges, order, bounds = by_worker(context, op.chosen, owners, owns)
    table = context.arguments.pointer("const Edge", context.table(edges, np.int32))
    columns = context.arguments.pointer("const int", context.table(order, np.int32))
    rows = [f"auto* const _row_{name} = {row};" for name, row in recorder.rows.items()]
    stores = [f"_row_{name}[_column] = {name};" for name in op.fields]
    record = edge_function(context, frame, "_record", [*out.body, *stores], ", const int _column")
    loop = f"_w.spread_freely({bounds}, [&](int _at) {{ _record({table}[_at], {columns}[_at]); }});"
    return Step(op, [*out.before, *rows, *record, loop], out.touches), recorder


def record_rate(context: Context, op: p.RecordRate) -> tuple[Step, RowRecorder]:
    recorder = RowRecorder(context, op, {"count": np.int32}, 1)
    out = Expansion([f"int* const _count = {recorder.rows['count']};"], ["count_in(_count);"])
    return on_fired(context, op, op.events, out, op.places), recorder


class EventRecorder:
    """All workers append to one log, with room for all that can fire between checkpoints.

    A key has the step and the trial in 31 bits, above the neuron.
    """

    def __init__(self, context: Context, op: p.RecordEvents) -> None:
        self.op, self._memory, layout = op, context.memory, context.layout
        arguments = context.arguments
        self._trial_bits = (context.program.trials - 1).bit_length()
        self._first = self._logged = 0  # the step that keys count from, and their number
        capacity = _SPARE_SPIKES + 2 * layout.interval * layout.groups * len(op.places)
        self._count = context.memory.zeros((16,), np.uint64)
        self._keys = context.memory.zeros((capacity,), np.int64)
        self._fields = {name: context.memory.zeros((capacity,), x) for name, x in op.fields.items()}
        count = arguments.pointer("unsigned long long", self._count)
        self.is_full = f"peek({count}) > {arguments.number(np.uint64, _SPARE_SPIKES)}"

        out = expand(context, op, op.snippet, range_frame(op.events.size))
        first = arguments.number(np.int64, lambda: self._first, True)
        step = f"{context.steps_done(op.clock)} - {first}"
        trial = f"{context.integer(self._trial_bits)} | _w.trial"
        out.before.append(f"const long long _key = (({step}) << {trial}) << 32;")
        out.before += [
            f"auto* const _count = {count};",
            f"auto* const _keys = {arguments.pointer('int64_t', self._keys)};",
        ]
        out.stores += [
            "const unsigned long long _at = next_in(_count);",
            "_keys[_at] = _key | _place;",
        ]
        for name, block in self._fields.items():
            out.before.append(
                f"auto* const _log_{name} = {arguments.pointer(stored_type(block.dtype), block)};"
            )
            out.stores.append(f"_log_{name}[_at] = {name};")
        # It waits for an atomic, so it must not hold up a post.
        self.step = replace(on_fired(context, op, op.events, out, op.places), joins=False)

    def prepare(self) -> None:
        """A GPU loads the kernels of a sort when it first needs them."""
        if self._memory.gpu and not self._fields:
            for count in (_FEW_SPIKES, _SPARE_SPIKES):
                self._keys.device[:count].sort()

    def begin(self, steps_done: int) -> None:
        self._first = steps_done

    def sort(self) -> None:
        """When a launch has ended."""
        self._logged = int(self._memory.read(self._count.device)[0])
        if self._logged and not self._fields:
            self._keys.device[: self._logged].sort()
        if self._logged:
            self._memory.clear(self._count.device)

    def collect(self) -> None:
        if not self._logged:
            return
        keys = self._memory.read(self._keys.device[: self._logged])
        order = np.argsort(keys) if self._fields else slice(None)
        fields = {
            name: self._memory.read(x.device[: self._logged])[order]
            for name, x in self._fields.items()
        }
        neurons, rest = keys[order].view(np.uint32).reshape(-1, 2).T
        steps = (rest >> self._trial_bits).astype(np.int64)
        steps += self._first + self.op.clock.first_step
        trials = (rest & (1 << self._trial_bits) - 1).view(np.int32)
        self.op.receive(p.Logged(steps, trials, neurons.astype(np.int32), fields))
