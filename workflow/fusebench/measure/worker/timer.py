"""Time calls between synchronisations, on the CPU or on the one visible GPU."""

import functools
import gc
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fusebench.api.workload import SelfTimed
from fusebench.errors import InputError
from fusebench.measure.worker.driver import Driver

Call = Callable[[], Any]
MAX_CALLS = 1_000_000


class Timing(NamedTuple):
    seconds: float  # per call
    device_seconds: float | None
    calls: int
    result: Any  # of the last call
    wall_seconds: float  # per call, whatever the call itself says
    untimed_seconds: float | None = None  # the rest of a call that timed itself
    phases: dict[str, float] | None = None  # as that call named them
    claimed_seconds: float | None = None  # by a call whose own clock is not trusted


class Timer:
    def __init__(self, driver: Driver | None, clock: Callable[[], float] = time.perf_counter):
        self.driver, self._clock = driver, clock
        self.trusts_own_clock = True  # of a call that returns SelfTimed
        self._events = [driver.new_event(), driver.new_event()] if driver else []
        self.block(lambda: None, 1)  # the first record of an event is slow

    def now(self) -> float:
        return self._clock()

    def synchronise(self) -> None:
        if self.driver:
            self.driver.synchronise()

    def flush_l2(self) -> None:
        assert self.driver is not None
        self.driver.fill(self._scratch, 2 * self.driver.l2_bytes, 0)

    def latency_seconds(self) -> float:
        """Of the least work that a GPU can be given."""
        if not (driver := self.driver):
            return 0
        return self.block(functools.partial(driver.fill, self._byte, 1, 0), 1).wall_seconds

    def sample(
        self, call: Call, calls: int, min_seconds: float, before_each: Sequence[Call] = ()
    ) -> Timing:
        """At least `calls` calls. A run that ends within `min_seconds` only sizes the next."""
        gc.disable()
        try:
            while True:
                start = self._clock()
                timing = (
                    self._singly(call, calls, before_each)
                    if before_each
                    else self.block(call, calls)
                )
                lasted = self._clock() - start
                if lasted >= min_seconds or calls >= MAX_CALLS:
                    return timing
                del timing  # or its outputs would count towards the peak
                # Well past the limit, or the slower runs would be the ones that are kept.
                calls = min(MAX_CALLS, math.ceil(1.5 * calls * min_seconds / max(lasted, 1e-9)))
        finally:
            gc.enable()

    def least_seconds(self, call: Call, tries: int = 5) -> float:
        """Of single calls after a first one, on the GPU's own clock where there is one."""
        call()
        timings = (self.block(call, 1) for _ in range(tries))
        return min(timing.device_seconds or timing.seconds for timing in timings)

    def block(self, call: Call, calls: int) -> Timing:
        """Earlier outputs are dropped at once, so that the peak memory is that of one call."""
        driver = self.driver
        self.synchronise()
        start = self._clock()
        if driver:
            driver.record(self._events[0])
        for _ in range(calls - 1):
            call()
        result = call()
        if driver:
            driver.record(self._events[1])
            driver.synchronise()
        seconds = (self._clock() - start) / calls
        claimed = None
        if isinstance(result, SelfTimed):
            if self.trusts_own_clock:
                return _self_timed(result, seconds, calls, on_gpu=bool(driver))
            result, claimed = result.outputs, float(result.seconds)
        device_seconds = driver.seconds_between(*self._events) / calls if driver else None
        return Timing(seconds, device_seconds, calls, result, seconds, claimed_seconds=claimed)

    def _singly(self, call: Call, calls: int, before_each: Sequence[Call]) -> Timing:
        seconds = device_seconds = 0.0
        for _ in range(calls):
            last = None
            for step in before_each:
                step()
            last = self.block(call, 1)
            seconds += last.seconds / calls
            device_seconds += (last.device_seconds or 0) / calls
        assert last is not None
        return last._replace(
            seconds=seconds, device_seconds=device_seconds if self.driver else None, calls=calls
        )

    @functools.cached_property
    def _byte(self) -> int:
        assert self.driver is not None
        return self.driver.allocate(1)

    @functools.cached_property
    def _scratch(self) -> int:
        assert self.driver is not None
        return self.driver.allocate(2 * self.driver.l2_bytes)


def _self_timed(last: SelfTimed, wall_seconds: float, calls: int, on_gpu: bool) -> Timing:
    """The block's last call speaks for it, on both clocks."""
    if not 0 < (seconds := float(last.seconds)) < math.inf:
        raise InputError(f"SelfTimed needs a time above 0, not {seconds}")
    untimed = max(0, wall_seconds - seconds)
    phases = _phases(last.phases)
    device_seconds = seconds if on_gpu else None
    return Timing(seconds, device_seconds, calls, last.outputs, wall_seconds, untimed, phases)


def _phases(given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise InputError('SelfTimed takes `phases` by name, as in {"synapses": 0.2}')
    phases = {str(name): float(seconds) for name, seconds in given.items()}
    for name, seconds in phases.items():
        if not 0 <= seconds < math.inf:
            raise InputError(f"the phase `{name}` needs a time of at least 0, not {seconds}")
    return phases
