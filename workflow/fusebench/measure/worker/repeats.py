"""Repeat a call many times, and keep the outputs that stray furthest from the timed ones.

The gate then judges that one call, so no tolerance is needed here.
"""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import by_name, difference, is_discrete, mean_size, to_host, unequal
from fusebench.api.stored import Stored, save_arrays
from fusebench.measure.worker import buffers
from fusebench.measure.worker.contention import Budget
from fusebench.measure.worker.inputs import Load
from fusebench.measure.worker.messages import Repeats
from fusebench.measure.worker.timer import Call, Timer

_FEW_CALLS = 300  # until which a busy CPU earns more time
# It goes on while it is within either pair of calls and seconds.
FUSED_LIMITS = ((2000, 0.4), (_FEW_CALLS, 2.0))
STOCK_LIMITS = ((_FEW_CALLS, 0.1),)
_GROSS = 0.1  # a deviation that no rounding explains
# A single call meets colder caches than one of many, and may have to wake threads or a GPU.
_COLD_FACTOR, _WAKING_SECONDS, _ATTEMPTS = 5, 1e-4, 4
_LEAST = 1e-30  # for a deviation whose share underflows
_SETTLE_SECONDS = 0.3  # for a thread or a child process that is still writing
_BACKLOG_SECONDS = 20


def repeat_calls(
    call: Call,
    load: Load,
    poison: Callable[[Any], None],
    timer: Timer,
    limits: tuple[tuple[int, float], ...],
    folder: Path,
) -> tuple[Repeats, dict[str, str]]:
    """Also returns how outputs changed after their call had returned."""
    timed = {name: _Anchor(values) for name, values in Stored(folder / "timed").items()}
    budget = Budget()
    equal: dict[str, Any] = {}  # outputs on the device that are known to equal the timed ones
    worst, late = dict[str, Any](), dict[str, str]()
    seconds, differing, furthest = list[float](), 0, 0.0
    while not late and _goes_on(len(seconds), budget, limits):
        load()
        timing = timer.block(call, 1)
        outputs = by_name(timing.result)
        copies = {name: buffers.clone(x) for name, x in outputs.items()}
        seconds.append(timing.wall_seconds)
        if not (equal and buffers.all_equal(copies, equal)):
            distance = _distance(copies, timed)
            differing += distance > 0
            equal = equal if distance else copies
            if distance > _GROSS >= furthest:
                late = late_changes(outputs, copies, timer, _SETTLE_SECONDS)
            if distance > furthest:
                worst, furthest = copies, distance
        for value in outputs.values():  # so that a call cannot leave the last one's answer there
            poison(value)
    if worst:
        save_arrays(folder / "repeated", worst)
    return Repeats(len(seconds), differing, statistics.median(seconds), min(seconds)), late


def _goes_on(done: int, budget: Budget, limits: tuple[tuple[int, float], ...]) -> bool:
    return any(
        done < calls and (budget.is_within(most) if done < _FEW_CALLS else budget.elapsed() < most)
        for calls, most in limits
    )


def slowdown_when_checked(
    call: Call, load: Load, timer: Timer, timed_seconds: float, checked_seconds: float
) -> float | None:
    """How much longer a checked call takes than a timed one, if far and steadily longer.

    An arm could skip its work only while it is timed, when the inputs stay the same.
    """

    def checked() -> float:
        load()
        timing = timer.block(call, 1)
        for value in by_name(timing.result).values():
            buffers.clone(value)
        return timing.wall_seconds

    waited = 0.0  # a GPU that is shared makes a single call wait for its turn
    for attempt in range(_ATTEMPTS):
        if attempt:  # side by side, in case the machine was busy
            timed_seconds = timer.sample(call, 3, 0.01).wall_seconds
            pairs = [(checked(), timer.latency_seconds()) for _ in range(5)]
            checked_seconds, waited = min(x for x, _ in pairs), max(x for _, x in pairs)
        if checked_seconds < _COLD_FACTOR * timed_seconds + _WAKING_SECONDS + 2 * waited:
            return None
    return checked_seconds / timed_seconds


def late_changes(
    outputs: Mapping[str, Any], copies: Mapping[str, Any], timer: Timer, seconds: float
) -> dict[str, str]:
    """How each output comes to differ from the copy that was made when its call returned."""
    give_up = time.monotonic() + _BACKLOG_SECONDS
    while True:
        cpu_seconds = time.process_time()
        time.sleep(seconds)
        is_busy = time.process_time() - cpu_seconds > seconds / 4  # a thread with a long queue
        timer.synchronise()
        changed = (x for x in outputs if not buffers.equal(outputs[x], copies[x]))
        late = {name: difference(outputs[name], to_host(copies[name])) for name in changed}
        is_unwritten = is_busy and any((x != x).any() for x in map(to_host, copies.values()))
        if any(late.values()) or not is_unwritten or time.monotonic() > give_up:
            return {name: how for name, how in late.items() if how}


class _Anchor:
    """One field of the timed outputs. A tensor is compared with it on the tensor's own device."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._values = values
        self._typical = 1.0 if is_discrete(values) else mean_size(values, about=1024)
        self._tensor: Any = None

    def distance(self, output: Any) -> float:
        """The largest difference, as a share of that value and a typical one together."""
        library: Any = np
        timed: Any = self._values
        if buffers.is_torch(output) and output.is_floating_point() and timed.dtype.kind == "f":
            library = sys.modules["torch"]
            if self._tensor is None:
                self._tensor = library.tensor(timed, device=output.device)
            timed, output = self._tensor, output.to(self._tensor.dtype)
        elif (output := to_host(output)).dtype.kind != timed.dtype.kind:
            return np.inf
        if output.shape != timed.shape:
            return np.inf
        changed = unequal(output, timed)
        if not changed.any() or is_discrete(self._values):
            return float(changed.sum())
        with np.errstate(all="ignore"):
            shares = abs(output - timed) / (abs(timed) + self._typical)
        largest = float(library.where(changed, shares, 0).max())
        return np.inf if np.isnan(largest) else max(largest, _LEAST)


def _distance(outputs: Mapping[str, Any], timed: Mapping[str, _Anchor]) -> float:
    if not timed.keys() <= outputs.keys():
        return np.inf
    return max((anchor.distance(outputs[name]) for name, anchor in timed.items()), default=0)
