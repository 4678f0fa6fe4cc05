"""A snippet between the loads and stores of its variables, and the memory that it touches."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from spikefuse.engine import program as p
from spikefuse.engine.arguments import c_type
from spikefuse.engine.context import Context, Priority
from spikefuse.engine.steps import ANYONE, FIRST_WORKER, Touch

_MOST_DRAWN = 16


@dataclass(frozen=True)
class Frame:
    """Which accesses a worker makes only to what it owns."""

    size: int  # of the population that is cut among the workers
    own: tuple[str, ...] = ()  # the indices that name an element's own place in it
    edges: Hashable = None  # names the way in which synapses are shared out, if these are such
    alone: bool = False  # the first worker runs all elements
    on_tiles: bool = False

    def owner(self, access: p.Access) -> Hashable:
        if self.alone:
            return FIRST_WORKER
        if access.index in self.own and access.array.size == self.size:
            return self.size
        return self.edges if self.edges and access.index == p.ELEMENT else ANYONE

    def is_own(self, access: p.Access) -> bool:
        return self.owner(access) == self.size


def range_frame(size: int, offset: int = 0) -> Frame:
    return Frame(size, (p.HOME,) if offset else (p.HOME, p.ELEMENT), on_tiles=True)


def synapse_frame(elements: p.Elements) -> Frame:
    return Frame(elements.size, (p.HOME,), edges=(elements.places, elements.size))


def collides(snippet: p.Snippet, frame: Frame) -> bool:
    """Whether one worker's element may touch what another's writes."""
    written = {x.array for x in snippet.accesses if x.mode != "read"}
    owners = {(x.array, frame.owner(x)) for x in snippet.accesses if x.array in written}
    return len(owners) > len(written) or any(owner is ANYONE for _, owner in owners)


@dataclass
class Expansion:
    before: list[str] = field(default_factory=list)  # once for all elements
    body: list[str] = field(default_factory=list)  # sees _idx, _home and _own
    stores: list[str] = field(default_factory=list)
    indices: list[str] = field(default_factory=list)  # the loads that other loads depend on
    places: dict[p.Access, str] = field(default_factory=dict)  # each index, as the code has it
    touches: list[Touch] = field(default_factory=list)


def expand(
    context: Context,
    op: p.Operation,
    snippet: p.Snippet,
    frame: Frame,
    adders: Mapping[p.Access, str] | None = None,
    first_place: str = "",
) -> Expansion:
    """An access in `adders` goes to the `Adder` of that name; any other `add` is a write.

    `first_place` is that of element 0, for code that runs on whole tiles.
    """
    out, adders = Expansion(), adders or {}
    context.support += [x for x in dict.fromkeys(snippet.support) if x not in context.support]
    for time in snippet.times:
        kind, value = ("int64_t", context.step) if time.in_steps else ("double", context.time)
        out.before.append(f"const {kind} {time.name} = {value(time.clock)};")
    indices = {x.index for x in snippet.accesses}
    changing = {x.name for x in snippet.accesses if not x.array.fixed}
    for number, access in enumerate(snippet.accesses):
        name, kind, writes = access.name, c_type(access.array.values.dtype), access.mode != "read"
        out.touches.append(Touch(access.array, frame.owner(access), writes))
        if access.index == p.SCALAR and not writes:
            out.before.append(f"const {kind} {name} = {context.scalar(access.array)};")
            if access.array in context.written:
                context.array(access.array).priority = Priority.NEVER
            continue
        buffer = context.array(access.array)
        if frame.is_own(access):
            pointer, index = buffer.in_pass if frame.on_tiles else buffer.mine, "_own"
        else:
            pointer, index, buffer.priority = buffer.whole, access.index, Priority.NEVER
        if index in changing:
            out.before.append(
                f"const auto _check{number} = {context.checked(op, access.array.size)};"
            )
            index = f"_check{number}({index})"
        out.places[access] = index
        if access.index == p.TABLE:
            out.before.append(f"const auto* const {name} = {pointer};")
        elif access in adders:
            out.body.append(f"{kind} {name} = 0;")
            out.stores.append(f"{adders[access]}.add(_own, {name});")
        else:
            out.before.append(f"const auto _p{number} = {pointer};")
            load = f"{'' if writes else 'const '}{kind} {name} = _p{number}[{index}];"
            out.body.append(load)
            out.indices += [load] * (name in indices)
            out.stores += [f"_p{number}[{index}] = {name};"] * writes
    if snippet.noisy:
        normals = any(x in snippet.prelude + snippet.code for x in ("_noise.normal", "&_noise"))
        out.before.append(f"const Stream _stream({context.noise(op.clock, normals)});")
        out.before.append("Noise _noise{_stream, -1};")
        draws = min(snippet.code.count("_noise."), _MOST_DRAWN)
        if first_place and draws and not context.layout.gpu and "&_noise" not in snippet.code:
            out.before.append(f"const Drawn<{draws}> _drawn(_stream, _tile, {first_place});")
            out.before.append("const auto _prepared = _drawn.noise(_stream);")
            out.body.append("auto _noise = _prepared.of(_idx);")
        else:
            out.body.append("Noise _noise{_stream, _idx};")
    out.before.append(snippet.prelude)
    out.body.append(snippet.code)
    return out
