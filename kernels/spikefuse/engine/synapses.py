"""The steps that run a snippet on synapses: on those that are due, or on all.

Any code is allowed. Where its order could matter, the result is that of running the synapses one
by one: older spikes first, then by source, then by synapse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p
from spikefuse.engine.arguments import Struct, c_type
from spikefuse.engine.channels import Channel
from spikefuse.engine.context import Context, Priority
from spikefuse.engine.layout import WARP
from spikefuse.engine.routing import delays_of, places_of, remembered, route, way
from spikefuse.engine.snippets import Expansion, Frame, collides, expand, synapse_frame
from spikefuse.engine.steps import ORDERED, Step, Touch
from spikefuse.errors import InputError
from spikefuse.stepping.rows import starts_of

_BATCHED = 0x7FFFFFFE  # as in common.h
_TERM = np.dtype((np.void, 16))
_SUMMABLE = tuple(map(np.dtype, ("float32", "float64", "int32", "int64")))


def edge_frame(elements: p.Elements, snippet: p.Snippet) -> Frame:
    frame = synapse_frame(elements)
    return Frame(elements.size, alone=True) if collides(snippet, frame) else frame


def owners_of(context: Context, frame: Frame, places: NDArray[Any]) -> tuple[Any, Any]:
    """Each place's worker, and its number within that worker's run."""
    return np.divmod(places, max(frame.size, 1) if frame.alone else context.layout.own(frame.size))


def edge_function(
    context: Context, frame: Frame, name: str, body: Sequence[str], more: str = ""
) -> list[str]:
    first = "0" if frame.alone else f"_w.index * {context.share(frame.size)}.own"
    names = f"const int _idx = _edge.element, _own = _edge.own, _home = {first} + _own;"
    return [f"const auto {name} = [&](const Edge _edge{more}) {{", names, *body, "};"]


@dataclass
class _Visit:
    """Code that defines `_visit(edge, age)`, and `_finish()` for after a barrier of the block."""

    code: list[str]
    touches: list[Touch]
    finishes: bool


def _visit(
    context: Context, op: p.Update | p.Deliver, frame: Frame, edges: NDArray[Any], owners: Any
) -> _Visit:
    accesses = op.snippet.accesses
    written = {x.array for x in accesses if x.mode != "read"}
    shared = [x for x in accesses if x.array in written and (frame.alone or x.index != p.ELEMENT)]
    adds = not frame.alone and all(
        x.mode == "add" and x.array.values.dtype in _SUMMABLE for x in shared
    )
    adds = adds and len({x.array for x in shared}) == len(shared)
    adders = {x: f"_adder{number}" for number, x in enumerate(shared)} if adds else {}
    out = expand(context, op, op.snippet, frame, adders)
    table = context.arguments.pointer("const Edge", context.table(edges, np.int32))
    code = [*out.before, *(_adder(context, op, x, name, owners) for x, name in adders.items())]
    code += edge_function(context, frame, "_run_edge", [*out.body, *out.stores])
    code.append(f"const auto _run = [&](unsigned _at) {{ _run_edge({table}[_at]); }};")
    if adds:
        visit, finish = "_run(_at);", " ".join(f"{name}.finish(_w);" for name in adders.values())
    else:
        code += _order(context, frame, shared, out, owners)
        claims = f"[&](unsigned _at, auto _claim) {{ _claims({table}[_at], _claim); }}"
        visit, finish = "_order.enter(_at, _age, _run);", f"_order.finish(_w, {claims}, _run);"
    code.append(f"const auto _visit = [&](unsigned _at, int _age) {{ {visit} }};")
    code.append(f"const auto _finish = [&] {{ {finish} }};")
    return _Visit(code, out.touches, bool(shared))


def _scratch(context: Context, kind: str, dtype: Any, owners: Any) -> str:
    counts = np.bincount(owners, minlength=context.layout.workers)
    items = context.memory.zeros((context.layout.groups, len(owners)), dtype)
    firsts = context.table(starts_of(counts)[:-1], np.int32)
    scratch = Struct(f"Scratch<{kind}>", items=items, firsts=firsts, stride=len(owners))
    return f"_w.scratch({context.arguments.struct(scratch)})"


def _adder(
    context: Context, op: p.Update | p.Deliver, access: p.Access, name: str, owners: Any
) -> str:
    target = context.array(access.array)
    fields = [target.mine]
    if context.layout.gpu and access.array.values.dtype.kind == "f":
        for dtype in (np.int32, np.int64):
            own = context.passed(context.private(target.own, dtype, Priority.SCRATCH)).mine
            fields.append(f"reinterpret_cast<long long*>({own})" if dtype is np.int64 else own)
        fields.append(_scratch(context, "Term", _TERM, owners))
        fields.append(context.passed(context.private(1, np.int32, Priority.SPIKES)).mine)
        in_degree = int(np.bincount(places_of(op.elements), minlength=1).max())
        fields.append(context.integer(62 - in_degree.bit_length()))
    return f"Adder<{c_type(access.array.values.dtype)}> {name}{{{', '.join(fields)}}};"


def _order(
    context: Context, frame: Frame, shared: Sequence[p.Access], out: Expansion, owners: Any
) -> list[str]:
    indices = sorted({out.places[x] if frame.alone else p.HOME for x in shared})
    # An index that changes cannot be claimed.
    if {x.name for x in shared} & {x.index for x in shared}:
        indices = ["0"]
    body = [*out.indices, *(f"_claim({index});" for index in indices)]
    claims = edge_function(context, frame, "_claims", body, ", auto _claim")
    if not context.layout.gpu:
        return ["const Order _order{};", *claims]
    size = max(x.array.size for x in shared)
    places = context.buffer(
        context.memory.zeros((context.program.trials, size), np.uint64), size, Priority.NEVER
    )
    keys = _scratch(context, "Entry", np.uint64, owners)
    return [f"const Order _order{{{keys}, {context.passed(places).whole}}};", *claims]


def deliver(context: Context, op: p.Deliver, channel: Channel) -> Step:
    frame, places = edge_frame(op.elements, op.snippet), places_of(op.elements)
    layout, delays = context.layout, delays_of(op)

    def build() -> tuple[Any, ...]:
        owners, owns = owners_of(context, frame, places)
        ages = np.unique(op.delays)[::-1].tolist() if len(places) else [0]
        sources = channel.numbering.numbers(0)[op.sources]
        routing = route(channel.numbering, sources, owners, delays if len(ages) > 1 else None)
        edges = np.stack([np.arange(len(places), dtype=np.int32), owns], axis=1)[routing.order]
        return routing, edges, owners, ages

    shape = (layout.workers, bool(layout.gpu), frame.alone, frame.size, op.events.size)
    routing, edges, owners, ages = remembered(
        op.memo, "edges", (shape, op.sources, places, op.delays), build
    )
    own: dict[str, Any] = {}
    edge_delays = delays[routing.order] if len(ages) > 1 else delays[:0]
    if len(op.pending.steps):
        synapses, cuts, first_batches = _batches(op.pending, owners, layout.workers)
        own["cuts"] = context.table(np.concatenate([routing.cuts, len(edges) + cuts]), np.uint32)
        own["first_batches"] = context.table(first_batches, np.int32)
        own |= {"batched_steps": len(first_batches) - 1, "batch_cuts": len(routing.cuts)}
        extra = np.stack([synapses, owners_of(context, frame, places[synapses])[1]], axis=1)
        edges = np.concatenate([edges, extra])
        edge_delays = np.concatenate([edge_delays, np.full(len(synapses), _BATCHED)])
    own["delays"] = context.table(edge_delays, np.int32)
    given = (
        f"{way(context, channel, routing, ages, ages[0], **own)[0]}, {context.steps_done(op.clock)}"
    )
    visit = _visit(context, op, frame, edges, owners)
    code = [*visit.code, f"deliver({given}, _visit, _finish);"]
    return Step(op, code, [*visit.touches, Touch(channel, ORDERED, False)], fenced=True)


def _batches(pending: p.Pending, owners: NDArray[Any], workers: int) -> tuple[Any, Any, Any]:
    """A synapse whose delay was changed may be due twice in a step, which takes two batches."""
    steps, synapses = pending.steps.astype(np.int64), pending.synapses
    keys = steps * len(owners) + synapses
    order = np.argsort(keys, kind="stable")
    repeats = np.empty(len(keys), np.int64)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    per_step = np.zeros(steps.max() + 1, np.int64)
    np.maximum.at(per_step, steps, repeats + 1)
    first_batches = starts_of(per_step)
    rows = (first_batches[steps] + repeats) * workers + owners[synapses]
    cuts = starts_of(np.bincount(rows, minlength=first_batches[-1] * workers))
    return synapses[np.argsort(rows, kind="stable")], cuts, first_batches


def by_worker(context: Context, elements: Any, owners: Any, owns: Any) -> tuple[Any, Any, str]:
    """The edges of `elements`, their order, and the code for the bounds of a worker's."""
    order = np.argsort(owners.astype(np.int16), kind="stable")
    firsts = np.searchsorted(owners[order], np.arange(context.layout.workers + 1))
    table = context.arguments.pointer("const int", context.table(firsts, np.int32))
    return (
        np.stack([elements, owns], axis=1)[order],
        order,
        f"{table}[_w.index], {table}[_w.index + 1]",
    )


def sweep(context: Context, op: p.Update) -> Step:
    frame, places = edge_frame(op.elements, op.snippet), places_of(op.elements)
    owners, owns = owners_of(context, frame, places)
    edges, _, bounds = by_worker(context, np.arange(len(places), dtype=np.int32), owners, owns)
    visit = _visit(context, op, frame, edges, owners)
    spread = "spread" if visit.finishes else "spread_freely"
    code = [*visit.code, f"_w.{spread}({bounds}, [&](int _at) {{ _visit(_at, 0); }});"]
    return Step(op, code + ["_w.sync();", "_finish();"] * visit.finishes, visit.touches)


def total(context: Context, op: p.Total) -> Step:
    size, places = op.elements.size, places_of(op.elements)
    frame = synapse_frame(op.elements)
    if any(x.array is op.target and not frame.is_own(x) for x in op.snippet.accesses):
        raise InputError(f"`{op.label}` sums into a variable that it reads from other neurons")
    out = expand(context, op, op.snippet, frame)
    firsts = starts_of(np.bincount(places, minlength=size))
    tables = (firsts, np.argsort(places, kind="stable"))
    lanes = 1 << max(len(places) // max(len(op.places), 1) // 4, 1).bit_length() - 1
    given = [
        context.share(size),
        *(context.arguments.pointer("const int", context.table(x, np.int32)) for x in tables),
        *map(context.integer, (min(lanes, WARP), op.places.start, op.places.stop)),
        context.array(op.target).mine,
    ]
    term = edge_function(context, frame, "_term", [*out.body, f"return {op.term};"])
    code = [*out.before, *term, f"total(_w, {', '.join(given)}, _term);"]
    return Step(op, code, [*out.touches, Touch(op.target, size, True)])
