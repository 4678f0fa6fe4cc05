"""The steps in which a worker goes over its own neurons."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikefuse.engine import program as p
from spikefuse.engine.arguments import Struct
from spikefuse.engine.context import Context
from spikefuse.engine.snippets import Expansion, Frame, expand, range_frame
from spikefuse.engine.steps import Step, Touch

_AT_PLACE = "const int _idx = _place, _home = _place;"


def update(context: Context, op: p.Update) -> Step:
    elements, start, bounds, names = op.elements, "0", "", _AT_PLACE
    frame = range_frame(elements.size, elements.offset)
    if elements.places is not None:  # synapses, shared out by their own numbers
        frame = Frame(elements.count, (p.ELEMENT,), on_tiles=True)
        names = "const int _idx = _place, _home = _places[_place];"
    elif elements.count < elements.size:
        start = context.integer(elements.offset)
        bounds = f"_start, _start + {context.integer(elements.count)}, "
        names = "const int _idx = _place - _start, _home = _place;"
    out = expand(context, op, op.snippet, frame, first_place=start)
    out.before.append(f"const int _start = {start};")
    if elements.places is not None:
        out.before.append(f"const auto* const _places = {context.array(elements.places).whole};")
    return Step(op, _loop(out, f"each(_tile, {bounds}", [names]), out.touches, frame.size)


def detect(context: Context, op: p.Detect) -> Step:
    size = op.events.size
    out = expand(context, op, op.snippet, range_frame(size), first_place="0")
    out.stores.append(f"return bool({op.condition});")
    code = _loop(out, f"detect(_tile, {context.flags_of(op.events).mine}, ", [_AT_PLACE])
    return Step(op, code, [*out.touches, Touch(op.events, size, True)], size)


def on_fired(
    context: Context,
    op: p.Operation,
    events: p.Events,
    out: Expansion,
    places: range | None = None,
) -> Step:
    opening = [_AT_PLACE]
    if places is not None:
        start, stop = context.integer(places.start), context.integer(places.stop)
        out.before.append(f"const int _start = {start}, _stop = {stop};")
        opening.append("if (_place < _start || _place >= _stop) return;")
    code = _loop(out, f"each_flagged(_tile, {context.flags_of(events).mine}, ", opening)
    return Step(op, code, [*out.touches, Touch(events, events.size, False)], events.size, True)


def react(context: Context, op: p.React) -> Step:
    return on_fired(
        context, op, op.events, expand(context, op, op.snippet, range_frame(op.events.size))
    )


def as_pathway(op: p.React) -> p.Deliver:
    """For code that writes to other neurons."""
    own = np.arange(op.events.size, dtype=np.int32)
    elements = p.Elements(len(own), len(own), places=p.Array(own, fixed=True))
    return p.Deliver(op.label, op.clock, op.events, elements, own, np.zeros(1, int), op.snippet)


def as_synapses(op: p.Update) -> p.Update:
    """Likewise."""
    places = np.arange(op.elements.count, dtype=np.int32) + op.elements.offset
    return replace(op, elements=replace(op.elements, offset=0, places=p.Array(places, fixed=True)))


def emit(context: Context, op: p.Emit) -> Step:
    layout, size = context.layout, op.events.size
    workers, owns = np.divmod(op.neurons, layout.own(size))
    order = np.lexsort((op.steps, workers))
    workers, steps = workers[order], op.steps[order]
    last = np.ones(len(steps), bool)
    last[:-1] = (np.diff(steps) != 0) | (np.diff(workers) != 0)
    ends = np.flatnonzero(last) + 1
    train = Struct(
        "Train",
        steps=context.table(steps, np.int64),
        owns=context.table(owns[order], np.int32),
        ends=context.table(np.repeat(ends, np.diff(ends, prepend=0)), np.int32),
        firsts=context.table(np.searchsorted(workers, np.arange(layout.workers + 1)), np.int32),
        period=op.period,
    )
    given = f"_w, {context.arguments.struct(train)}, {context.step(op.clock)}"
    cursor = context.counter("Cursor", given)
    flags = context.flags_of(op.events)
    code = [f"{cursor}.emit({given}, {flags.mine}, {flags.spelled}.own);"]
    return Step(op, code, [Touch(op.events, size, True)])


def _loop(out: Expansion, call: str, opening: Sequence[str]) -> list[str]:
    body = [*opening, *out.body, *out.stores]
    return [*out.before, f"{call}[=](const int _own, const int _place) {{", *body, "});"]
