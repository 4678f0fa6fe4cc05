"""Write a model's header, which kernel.cu and kernel.cpp include."""

import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from spikefuse.engine import program as p
from spikefuse.engine.arguments import KERNEL
from spikefuse.engine.context import Context, Priority
from spikefuse.engine.lowering import Lowered
from spikefuse.engine.memory import Block
from spikefuse.engine.schedule import Pass, fused, place_barriers
from spikefuse.engine.steps import Wait
from spikefuse.runtime import Source

MOST_ARGUMENT_BYTES = 32_000  # of a CUDA launch
_BARRIERS = {Wait.BLOCK: ["_w.sync();"], Wait.GROUP: ["_w.meet();"]}
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b.*$", re.MULTILINE)
# NVRTC has no standard headers. functions.h has what a formula needs of these.
_BUILT_IN = re.compile(r"<(?:c?(?:math|stdlib|stdint|stdio)(?:\.h)?|algorithm|iostream)>")
_CUDA_OPTIONS: tuple[str, ...] = ("--device-as-default-execution-space",)
# Neither changes a result. Without them, a loop with a choice or a root is not vectorised.
_CPU_OPTIONS = ("-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing")
_X86_OPTIONS = ("-mprefer-vector-width=512",)


def step_loop(context: Context, lowered: Lowered, laps: Block | None) -> list[str]:
    """The statements of one tick. `laps` gets each operation's nanoseconds, for a profile."""
    stages = [[Pass([x]) for x in steps] if laps else fused(steps) for steps in lowered.stages]
    place_barriers([x for passes in stages for x in passes])
    clocks, lines = context.program.clocks, []
    timed = laps and context.arguments.pointer("long long", laps)
    if len(clocks) > 1:
        tick = f"_position / {len(stages)} - _launch.first_tick"
        lines.append(f"const unsigned long long _due = _launch.ticks[{tick}];")
    for number, passes in enumerate(stages):
        lines.append(f"if (_position % {len(stages)} == {number}) {{" if len(stages) > 1 else "{")
        for x in passes:
            lap = []
            if timed:
                labels = [op.label for op in context.program.operations]
                lap = [f"lap(_w, _lap, {timed} + {labels.index(x.steps[0].op.label)});"]
            lines += _when_due(context, x.clock, [*_pass(context, x), *lap])
        if number + 1 < len(stages):
            lines.append("if (++_position == _launch.end) break;")
        lines.append("}")
    for clock in clocks:
        lines += _when_due(
            context, clock, [f"++{context.steps_done(clock)};", *context.turns[clock]]
        )
    return lines


def _when_due(context: Context, clock: p.Clock, lines: Sequence[str]) -> list[str]:
    clocks = context.program.clocks
    return (
        [f"if (_due >> {clocks.index(clock)} & 1) {{", *lines, "}"] if len(clocks) > 1 else [*lines]
    )


def _pass(context: Context, x: Pass) -> Iterator[str]:
    body = [line for step in x.steps for line in ("{", *step.code, "}")]
    yield from _BARRIERS.get(x.before, ())
    yield from body if x.size is None else _over_tiles(context, x, x.size, body)
    yield from _BARRIERS.get(x.after, ())


def _over_tiles(context: Context, x: Pass, size: int, body: Sequence[str]) -> Iterator[str]:
    own = [
        (context.array(touch.resource), touch.writes, step.is_sparse)
        for step in x.steps
        for touch in step.touches
        if isinstance(touch.resource, p.Array) and touch.owner == size
    ]
    kept = {buffer for buffer, _, is_sparse in own if context.layout.gpu and not is_sparse}
    yield f"_w.tiles({context.share(size)}, [&](const Tile _tile) {{"
    for buffer in dict.fromkeys(buffer for buffer, _, _ in own):
        if buffer in kept:
            yield f"Kept _kept{buffer.number}(_tile, {buffer.mine});"
        source = f"_kept{buffer.number}.view()" if buffer in kept else buffer.mine
        yield f"const auto {buffer.in_pass} = {source};"
    yield from (line for step in x.steps for line in step.opening)
    yield from body
    for buffer in dict.fromkeys(buffer for buffer, writes, _ in own if writes and buffer in kept):
        yield f"_kept{buffer.number}.save();"
    yield "});"


def header(context: Context, lowered: Lowered, loop: Sequence[str]) -> str:
    """After the buffers have their places."""
    clocks = [context.steps_done(clock) for clock in context.program.clocks]
    counters = ["_position", *clocks]
    moved = [
        x
        for x in context.buffers
        if context.layout.gpu and (x.shared >= 0 or x.priority is Priority.RING)
    ]
    full = " || ".join(x.is_full for x in lowered.logs) or "false"
    includes = [line for text in context.support for line in _INCLUDE.findall(text)]
    includes = [x for x in includes if not (context.layout.gpu and _BUILT_IN.search(x))]
    lines = [
        *includes,
        *(_INCLUDE.sub("", text) for text in context.support),
        "namespace engine {",
        "struct Arguments {",
        *context.arguments.declarations,
        "};",
        *(
            f"constexpr bool _shared{x.number} = {int(x.shared >= 0)};"
            for x in context.buffers
            if x.priority is not Priority.RING
        ),
        "// Whether the launch may go on to another trial.",
        "inline bool run(Worker& _w, const Arguments& _a) {",
        "const Launch& _launch = _a.launch;",
        f"long long* const _progress = _launch.progress + _w.trial * {len(counters)};",
        *(f"long long {name} = _progress[{at}];" for at, name in enumerate(counters)),
        "if (_position == _launch.end) return true;",
        *context.shapes(),
        *(f"_w.load({x.spelled});" for x in moved),
        *context.counters,
        f"const auto _full = [&] {{ return {full}; }};",
        "bool _stops = _w.checkpoint(_full);",
        "if (_stops) return false;",
        *["long long _lap = nanoseconds();"] * context.program.profiled,
        "for (int _left = _launch.interval;;) {",
        *loop,
        "if (++_position == _launch.end) break;",
        "if (--_left) continue;",
        "if ((_stops = _w.checkpoint(_full))) break;",
        "_left = _launch.interval;",
        "}",
        "_w.sync();",
        *(f"_w.save({x.spelled});" for x in moved if not x.is_constant),
        "if (_w.leads()) {",
        *(f"_progress[{at}] = {name};" for at, name in enumerate(counters)),
        "}",
        "return !_stops;",
        "}",
        "}  // namespace engine",
    ]
    return "\n".join(filter(None, lines)) + "\n"


def source_of(context: Context, text: str, by_address: bool) -> Source:
    layout = context.layout
    if not layout.gpu:
        return skeleton(KERNEL / "kernel.cpp", text)
    defines = {"BLOCK": layout.block, "RESIDENT": layout.resident}
    defines |= {"BY_ADDRESS": 1} if by_address else {}
    return skeleton(KERNEL / "kernel.cu", text).specialised(**defines)


def skeleton(path: Path, text: str) -> Source:
    """That kernel file, around a model's header."""
    on_cpu = _CPU_OPTIONS + _X86_OPTIONS * (platform.machine() == "x86_64")
    options = _CUDA_OPTIONS if path.suffix == ".cu" else on_cpu
    return Source(path, strict=True, options=options, generated=text)
