"""Pathways that only add a fixed weight to one variable of their target.

Their edges are followed once, when the spike is posted, into a ring of sums by step and target.
Sums are integers, so their order does not matter: a count where all weights are equal, and
otherwise 64 bits in a unit that is about 2^-60 of all the weights onto that target together.
Such pathways share one table of edges, and spikes pass once in each shortest delay.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p
from spikefuse.engine.arguments import Struct, c_type
from spikefuse.engine.channels import Channel, Numbering, longest_window
from spikefuse.engine.context import Context, Priority
from spikefuse.engine.layout import MOST_ENTRIES, WARP
from spikefuse.engine.neurons import on_fired
from spikefuse.engine.routing import Routing, delays_of, places_of, remembered, route, way
from spikefuse.engine.snippets import Expansion
from spikefuse.engine.steps import ANYONE, ORDERED, Step, Touch

_COUNTED, _WEIGHTED, _MERGED = range(3)  # as in arguments.h
_MOST_WINDOW = 32
_CACHED_EDGES = 1 << 21  # which stay in a GPU's L2 cache
_MOST_RING_BYTES = 2**30  # for one pathway and trial
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-280, 1e280


def weights_if_summable(context: Context, op: p.Deliver) -> NDArray[Any] | None:
    """One weight, or one for each synapse."""
    increment = op.increment
    if increment is None or context.program.pauses or not op.elements.count:
        return None
    constants = [*increment.depends_on, *filter(None, [increment.factor])]
    if any(x in context.written for x in constants) or any(
        x.values.ndim > 1 for x in increment.depends_on
    ):
        return None
    spread = int(np.ptp(op.delays))
    if increment.target.values.dtype.kind != "f" or increment.target.size != op.elements.size:
        return None
    # A CPU runs synapses of one delay as quickly one by one.
    if not (spread or context.layout.gpu) or 8 * spread * op.elements.size > _MOST_RING_BYTES:
        return None
    weights: NDArray[Any] = np.ravel(increment.weights())
    sizes = np.abs(weights, dtype=np.float64)
    if not ((sizes == 0) | ((sizes > _LEAST_WEIGHT) & (sizes < _MOST_WEIGHT))).all():
        return None
    return weights[:1] if (weights == weights[0]).all() else weights


@dataclass(frozen=True)
class Summed:
    op: p.Deliver
    weights: NDArray[Any]

    @property
    def increment(self) -> p.Increment:
        assert self.op.increment
        return self.op.increment


def may_share_table(context: Context, members: Sequence[Summed], new: Summed) -> bool:
    """A long delay beside a short one would lengthen the ring for all."""
    ops = [x.op for x in (*members, new)]
    words = sum(context.layout.words(x.size) for x in {op.events for op in ops})
    spread = max(op.delays.max() for op in ops) - min(op.delays.min() for op in ops)
    fits = 8 * int(spread) * sum(op.elements.size for op in ops) <= _MOST_RING_BYTES
    return fits and words <= MOST_ENTRIES


@dataclass(frozen=True)
class _Cells:
    kind: int
    first: int
    units: NDArray[np.float64]

    def of(self, owns: NDArray[Any]) -> Any:
        return self.first + (owns if self.kind == _COUNTED else 2 * owns)


class Table:
    """Of pathways that follow each other in the order of a step."""

    def __init__(self, context: Context, members: Sequence[Summed]) -> None:
        self._context, self._members = context, members
        ops, layout = [x.op for x in members], context.layout
        self._events = list(dict.fromkeys(op.events for op in ops))
        numbering = Numbering(layout, tuple(x.size for x in self._events))
        shortest, longest = (
            min(int(x.delays.min()) for x in ops),
            max(int(x.delays.max()) for x in ops),
        )
        window = min(shortest + 1, _MOST_WINDOW, longest_window(numbering))
        lag = (shortest + 1) // window - 1
        self._lag_steps = lag * window
        self.channel = Channel(context, ops[0].clock, self._events, window)

        shape = [layout.workers, bool(layout.gpu), self._lag_steps, *numbering.sizes]
        inputs: list[Any] = [shape, self._partners()]
        for x in members:
            sizes = [self._events.index(x.op.events), x.op.elements.size]
            weights = x.weights if len(x.weights) > 1 else x.weights[:0]
            inputs += [sizes, x.op.sources, places_of(x.op.elements), x.op.delays, weights]
        built = remembered(ops[0].memo, "sums", inputs, lambda: self._build(numbering))
        self._cells, self._width, routing, places, amounts = built
        latest = max(int(op.pending.steps.max(initial=0)) for op in ops)
        slots = max(longest - self._lag_steps, latest) + 1
        self._ring = context.private(slots * self._width, np.int32, Priority.RING)
        if any(len(op.pending.steps) for op in ops):
            self._ring.block.host = self._pending(slots)
        self._prefetches = bool(layout.gpu) and routing.stride > 1 and len(places) > _CACHED_EDGES
        ring = Struct(
            "Ring",
            cells=self._ring.struct,
            places=context.table(places, np.uint32),
            amounts=context.table(amounts, np.int64) if len(amounts) else 0,
            slots=slots,
            width=self._width,
            lag=self._lag_steps,
            firsts=context.table(routing.cuts[:: routing.stride], np.uint32)
            if self._prefetches
            else 0,
        )
        self._spelled = context.arguments.struct(ring)
        self._ring.spelled = f"{self._spelled}.cells"
        self._way, self._route = way(context, self.channel, routing, [lag], longest)
        clock = ops[0].clock
        turns = f"{context.steps_done(clock)}, {context.integer(slots)}"
        self._slot = context.counter("Wheel", turns, clock)

    def steps(self) -> list[Step]:
        first, channel = self._members[0].op, self.channel
        touches = [Touch(channel, ORDERED, False), Touch(self, ORDERED, True)]
        gather = Step(first, [f"accumulate({self._way}, {self._spelled}, {self._slot});"], touches)
        prefetches = map(self._prefetch, self._events if self._prefetches else ())
        return [
            *channel.steps(first),
            *prefetches,
            gather,
            *map(self._take, self._members, self._cells),
        ]

    def _prefetch(self, events: p.Events) -> Step:
        numbering, integer = self.channel.numbering, self._context.integer
        own = integer(WARP * numbering.first_words[self._events.index(events)])
        out = Expansion([f"const int _first = _w.index * {integer(numbering.per_worker)} + {own};"])
        out.body.append(f"prefetch_edges({self._route}, {self._spelled}, _first + _own);")
        return replace(on_fired(self._context, self._members[0].op, events, out), eager=True)

    def _take(self, member: Summed, cells: _Cells) -> Step:
        context, increment, size = self._context, member.increment, member.op.elements.size
        units, weight = context.table(cells.units, np.float64), float(member.weights[0])
        sum_ = Struct("Sum", units=units, weight=weight, kind=cells.kind, first_cell=cells.first)
        touches = [Touch(increment.target, size, True), Touch(self, ORDERED, False)]
        factor, allowed = "1", "Always()"
        if increment.factor:
            factor = context.scalar(increment.factor)
            touches.append(Touch(increment.factor, ANYONE, False))
        if increment.condition:
            allowed = f"Where({context.array(increment.condition).in_pass})"
            touches.append(Touch(increment.condition, size, False))
        spelled = context.arguments.struct(sum_)
        due, row = f"_due_{spelled.removeprefix('_a.')}", f"{self._slot}.at * {self._spelled}.width"
        opening = [f"const Arrivals {due}(_tile, {spelled}, {self._ring.mine} + {row});"]
        given = f"_tile, {spelled}, {due}, {factor}, {context.array(increment.target).in_pass}"
        kind = c_type(increment.target.values.dtype)
        code = [f"take<{kind}>({given}, {allowed});"]
        return Step(member.op, code, touches, size, opening=opening)

    def _partners(self) -> list[int]:
        """For each pathway, the first whose cells it may use. Counts are never merged."""
        keys = [
            (x.increment.target, x.increment.factor, x.increment.condition)
            if len(x.weights) > 1
            else at
            for at, x in enumerate(self._members)
        ]
        return [keys.index(key) for key in keys]

    def _build(self, numbering: Numbering) -> tuple[list[_Cells], int, Routing, Any, Any]:
        layout, members, partners = self._context.layout, self._members, self._partners()
        cells: list[_Cells] = []
        width = 0
        for at, member in enumerate(members):
            size, weighted = member.op.elements.size, len(member.weights) > 1
            if partners[at] < at:
                cells.append(_Cells(_MERGED, cells[partners[at]].first, cells[partners[at]].units))
                continue
            merged = [x for x, partner in zip(members, partners, strict=True) if partner == at]
            units = _units(merged, size) if weighted else np.empty(0)
            cells.append(_Cells(_WEIGHTED if weighted else _COUNTED, width, units))
            width += 2 * (layout.own(size) if weighted else math.ceil(layout.own(size) / 2))
        sources, owners, places, amounts = [], [], [], []
        for member, own_cells in zip(members, cells, strict=True):
            op = member.op
            owner, own = np.divmod(places_of(op.elements), layout.own(op.elements.size))
            sources.append(numbering.numbers(self._events.index(op.events))[op.sources])
            owners.append(owner)
            places.append(
                ((delays_of(op) - self._lag_steps) * width + own_cells.of(own)).astype(np.uint32)
            )
            if any(len(x.weights) > 1 for x in members):
                amounts.append(_amounts(member, own_cells, slice(None)))
        routing = route(numbering, np.concatenate(sources), np.concatenate(owners))
        by_edge = [np.concatenate(x)[routing.order] if x else () for x in (places, amounts)]
        return cells, width, routing, by_edge[0], by_edge[1]

    def _pending(self, slots: int) -> NDArray[np.int32]:
        layout = self._context.layout
        ring = np.zeros((layout.workers, slots, self._width), np.int32)
        for member, cells in zip(self._members, self._cells, strict=True):
            steps, synapses = member.op.pending.steps, member.op.pending.synapses
            places = places_of(member.op.elements)[synapses]
            owner, own = np.divmod(places, layout.own(member.op.elements.size))
            if cells.kind == _COUNTED:
                np.add.at(ring, (owner, steps, cells.of(own)), 1)
            else:
                amounts = _amounts(member, cells, synapses)
                np.add.at(ring.view(np.int64), (owner, steps, cells.of(own) // 2), amounts)
        return ring.reshape(1, -1)


def _units(members: Sequence[Summed], size: int) -> NDArray[np.float64]:
    """Powers of two, with room for each synapse to be due twice in a step."""
    bounds = sum(np.bincount(places_of(x.op.elements), np.abs(x.weights), size) for x in members)
    units: NDArray[np.float64] = np.ldexp(1.0, np.frexp(bounds)[1] - 61)
    return units


def _amounts(member: Summed, cells: _Cells, synapses: Any) -> Any:
    """Even, since an odd one stands for an edge that is counted."""
    places = places_of(member.op.elements)[synapses]
    if cells.kind == _COUNTED:
        return np.full(len(places), 1, np.int64)
    return np.rint(member.weights[synapses] / cells.units[places] / 2).astype(np.int64) * 2
