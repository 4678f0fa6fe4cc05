"""The energy that the whole card takes for one call, by NVML's counter."""

import math
from collections.abc import Sequence

from fusebench.measure.nvml import GpuMonitor
from fusebench.measure.worker.messages import Energy
from fusebench.measure.worker.timer import MAX_CALLS, Call, Timer

_COUNTER_SECONDS = 0.1  # the longest that NVML takes to bring its counter up to date
_LEAST_TIMED_SHARE = 0.9


def measure_energy(
    monitor: GpuMonitor | None,
    timer: Timer,
    call: Call,
    before_each: Sequence[Call],
    call_seconds: float,
    seconds: float,
) -> Energy:
    """From further calls that last `seconds` in all, since one may be over between two counts."""
    if monitor is None:
        return Energy(missing="only a GPU has a counter")
    if why := monitor.why_no_energy():
        return Energy(missing=why)

    def calls_for(wanted_seconds: float) -> int:
        return min(MAX_CALLS, math.ceil(wanted_seconds / call_seconds))

    if call_seconds < seconds:  # so that both readings lag behind the same load
        timer.sample(call, calls_for(_COUNTER_SECONDS), 0, before_each)
    before, started = monitor.energy_joules(), timer.now()
    timing = timer.sample(call, calls_for(seconds), 0, before_each)
    lasted, after = timer.now() - started, monitor.energy_joules()
    if timing.seconds * timing.calls < _LEAST_TIMED_SHARE * lasted:
        return Energy(missing="over a tenth of the time lies outside what is timed")
    if before is None or after is None or after <= before:
        return Energy(missing="NVML's counter did not advance")
    return Energy(joules=(after - before) / timing.calls)
