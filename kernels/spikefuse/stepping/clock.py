"""Times as whole steps."""

from collections.abc import Iterator

from spikefuse.arguments import require_real
from spikefuse.errors import InputError

MILLI = 0.001
MAX_STEPS = 2_000_000_000  # with the longest refractory period, a step still fits an int32
MAX_REFRACTORY_STEPS = 1_000_000


def whole_steps(name: str, milliseconds: float, dt_ms: float, least: int, most: int) -> int:
    steps = milliseconds / dt_ms
    if not (least - 0.5 < steps < most + 0.5 and abs(steps - round(steps)) < 1e-4):
        raise InputError(
            f"`{name}` must be a whole number of steps of {dt_ms:g} ms, "
            f"from {least} to {most:,}, but {milliseconds:.10g} ms are {steps:.10g}"
        )
    return round(steps)


def next_steps(start: int, duration_s: float, dt_ms: float) -> range:
    duration_ms = require_real("duration", duration_s) / MILLI
    stop = start + whole_steps("duration", duration_ms, dt_ms, 1, MAX_STEPS)
    if stop > MAX_STEPS:
        raise InputError(f"a simulation may have {MAX_STEPS:,} steps in all")
    return range(start, stop)


def stretches(steps: range, length: int) -> Iterator[range]:
    """Ctrl-C is seen only between calls of a kernel."""
    return (steps[at : at + length] for at in range(0, len(steps), length))
