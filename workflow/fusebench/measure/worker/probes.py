"""Untimed calls after a sample, which expose arms that gave the right answer by accident."""

import ctypes
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fusebench.api.arrays import by_name
from fusebench.api.stored import Stored, save_arrays
from fusebench.api.workload import SelfTimed
from fusebench.measure.worker import buffers
from fusebench.measure.worker.inputs import Inputs, Load
from fusebench.measure.worker.memory import torch_blocks
from fusebench.measure.worker.messages import Conduct, SampleTask
from fusebench.measure.worker.repeats import (
    FUSED_LIMITS,
    STOCK_LIMITS,
    late_changes,
    repeat_calls,
    slowdown_when_checked,
)
from fusebench.measure.worker.timer import Call, Timer
from fusebench.measure.worker.trace import Tracer
from fusebench.measure.worker.unseen import time_unseen

_STALL_SECONDS = 0.02  # long enough for the host to enqueue a call behind it
_SETTLE_SECONDS = 0.05  # for a thread that is still writing
_QUICK_SECONDS = 0.02  # a stock arm that takes longer gets only the first three probes
# glibc fills what it allocates with the complement of this value's low byte; 0 would mean off.
_M_PERTURB, _ALL_BITS = -6, 0x100


def probe(
    task: SampleTask,
    call: Call,
    inputs: Inputs,
    timer: Timer,
    stock: Mapping[str, Any],
    conduct: Conduct,
    seconds: float,
) -> Conduct:
    """Saves each call's outputs for the gate, and adds what else it sees to `conduct`."""
    folder, tracer = Path(task.outputs), Tracer(call, stock)
    second = Stored(Path(task.second), inputs.fixture, draw=1)
    load_first = inputs.loader(inputs.fixture)
    # The limits of statistics hold only for the first inputs.
    load_second = load_first if task.is_random else inputs.loader(second)

    load_second()
    outputs = by_name(timer.block(call, 1).result)
    save_arrays(folder / "fresh", outputs)

    with _poisoned(outputs, inputs, timer, waits=True):
        load_second()  # again, since an output may share an input's memory
        outputs = by_name(timer.block(tracer, 1).result)
    save_arrays(folder / "poisoned", outputs, like=folder / "fresh")

    late = _behind_a_stall(call, outputs, inputs, load_first, load_second, timer, folder)
    conduct = replace(conduct, late=late, trace=tracer.trace())
    if task.is_random and task.fused and second.own.keys() & inputs.in_use:
        inputs.loader(second)()
        with suppress(Exception):  # nobody has promised that these values are valid
            save_arrays(folder / "other_inputs", by_name(timer.block(call, 1).result))
    if late or task.is_random or not (task.fused or seconds < _QUICK_SECONDS):
        return conduct

    limits = FUSED_LIMITS if task.fused else STOCK_LIMITS
    repeats, late = repeat_calls(call, load_first, inputs.poison, timer, limits, folder)
    if task.fused and not task.own_clock:
        slowdown = slowdown_when_checked(call, load_first, timer, seconds, repeats.least_seconds)
        conduct = replace(conduct, slowdown_when_checked=slowdown)
    load_second()
    save_arrays(folder / "fresh_again", by_name(timer.block(call, 1).result), like=folder / "fresh")
    del load_second
    draws = [Stored(Path(draw), inputs.fixture, draw=1) for draw in task.draws]
    trials = time_unseen(call, inputs, second, draws, load_first, timer, repeats.seconds)
    return replace(conduct, late=late, repeats=repeats, trials=trials)


def _behind_a_stall(
    call: Call,
    outputs: dict[str, Any],
    inputs: Inputs,
    load_first: Load,
    load_second: Load,
    timer: Timer,
    folder: Path,
) -> dict[str, str]:
    """Returns how outputs changed after the call returned."""
    # Allocating might wait for the GPU, so the room for the copies is made beforehand.
    copies = {name: buffers.clone(x) for name, x in outputs.items() if buffers.is_buffer(x)}
    with _poisoned(outputs, inputs, timer, waits=False):
        load_second()
        timer.synchronise()
        if timer.driver:
            timer.driver.stall(_STALL_SECONDS)
        load_first()  # work on a stream that does not wait for this reads the second inputs
        result = call()
        outputs = by_name(result.outputs if isinstance(result, SelfTimed) else result)
        del result
        copies = {name: _copy(x, copies.get(name)) for name, x in outputs.items()}
    late = late_changes(outputs, copies, timer, _SETTLE_SECONDS)
    save_arrays(folder / "stalled", copies, like=folder / "timed")
    return late


def _copy(value: Any, room: Any) -> Any:
    if room is None or not buffers.same_layout(room, value):
        return buffers.clone(value)
    buffers.overwrite(room, value)
    return room


@contextmanager
def _poisoned(outputs: dict[str, Any], inputs: Inputs, timer: Timer, waits: bool) -> Iterator[None]:
    """Set every bit of the last outputs, which are given up, and of memory allocated inside.

    Unless it `waits` for that, work on another stream may race with it.
    """
    while outputs:
        inputs.poison(outputs.popitem()[1])
    with ExitStack() as stack:
        if timer.driver:
            timer.synchronise()
            for address, size_bytes in torch_blocks("inactive"):
                timer.driver.fill(address, size_bytes, 0xFF)
            if cupy := sys.modules.get("cupy"):
                stack.enter_context(_poisoning_allocator(cupy, timer if waits else None))
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_PERTURB, _ALL_BITS)
        stack.callback(libc.mallopt, _M_PERTURB, 0)
        yield


def _poisoning_allocator(cupy: Any, waiting: Timer | None) -> Any:
    plain = cupy.cuda.get_allocator()

    def allocate(size_bytes: int) -> Any:
        memory = plain(size_bytes)
        memory.memset_async(0xFF, size_bytes)
        if waiting:
            waiting.synchronise()
        return memory

    return cupy.cuda.using_allocator(allocate)
