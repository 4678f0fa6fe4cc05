"""What limits each arm, from its profiled call and its timing (docs/fusebench/why.md)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fusebench.archive.schema import Row
from fusebench.measure.worker.profiler import MAX_EVENTS

Cause = Literal[
    "near_floor",
    "copies",
    "waits",
    "launches",
    "spills",
    "few_blocks",
    "passes",
    "bandwidth",
    "tiny_operators",
    "many_events",
    "fewer_passes",
    "allocations",
    "outside_torch",
    "baseline_outside_torch",
    "slowest",
]

_LARGE_SHARE = 0.3  # of a call, from which idling, copies or one kernel are named
_TINY_SECONDS, _MANY_OPERATORS = 15e-6, 20  # Python and dispatch take a few µs for each operator
_SPILLED_BYTES = 64  # the slow paths of sin and cos keep 32 bytes in local memory
_MAX_REGISTERS = 255
_NEAR_FLOOR, _FAR_FROM_FLOOR = 1.5, 3
_LEAST_FLOOR_SECONDS = 1e-6  # below it, a kernel's start-up matters more than its bytes
# The names of libraries' kernels that arithmetic limits, however well they use memory.
_ARITHMETIC = re.compile(
    r"gem[mv]|nvjet|cutlass|xmma|cudnn|conv(?!ert)|matmul|fmha|flash|fft", re.I
)


@dataclass(frozen=True)
class Explanation:
    """One arm on one case. The rows are of the archive's tables, with None for what is null."""

    arm: Row  # of the summary
    call: Row
    kernels: Sequence[Row]  # the slowest first

    @property
    def on_gpu(self) -> bool:
        return self.arm["gpu_uuid"] is not None

    @property
    def is_profiled(self) -> bool:
        return not self.call["missing"]

    @property
    def seconds(self) -> float:
        return float(self.arm["median_seconds"])

    @property
    def idle_share(self) -> float | None:
        """Against the timed calls, since the profiler slows the host down."""
        if not (self.on_gpu and self.is_profiled):
            return None
        return max(0.0, 1 - self.call["busy_seconds"] / self.seconds)

    @property
    def host_limited(self) -> bool:
        return (self.idle_share or 0) >= _LARGE_SHARE

    @property
    def data_bytes(self) -> int:
        return int(self.call["input_bytes"] + self.call["output_bytes"])

    @property
    def floor_seconds(self) -> float | None:
        """The workload's own, or else the time to move the inputs and outputs once."""
        if self.arm["ceiling"]:
            return self.seconds * (self.arm["ceiling_share"] or 0) or None
        if not (self.call["nominal_bandwidth"] and self.data_bytes):
            return None
        floor: float = self.data_bytes / self.call["nominal_bandwidth"]
        # An arm beats it if the data stay in L2, or if it reads only a part of them.
        return floor if floor <= min(self.seconds, self.call["busy_seconds"] or 1) else None

    @property
    def over_floor(self) -> float | None:
        return self.seconds / self.floor_seconds if self.floor_seconds else None

    def share(self, seconds: float) -> float:
        """Of the call, for a time in the trace. Only a GPU's times hold without the profiler."""
        if self.on_gpu:
            return seconds / max(self.seconds, float(self.call["busy_seconds"]), seconds)
        return seconds / float(self.call["profiled_seconds"])

    def spilling(self) -> Row | None:
        """A kernel that takes much of the call, and uses local memory or may do so."""
        for kernel in (x for x in self.kernels if self.share(x["seconds"]) >= _LARGE_SHARE):
            if kernel["local_bytes"] is not None:
                if kernel["local_bytes"] >= _SPILLED_BYTES:
                    return kernel
            elif kernel["registers"] == _MAX_REGISTERS and not _ARITHMETIC.search(kernel["kernel"]):
                return kernel
        return None

    def does_arithmetic(self) -> bool:
        large = (x for x in self.kernels if self.share(x["seconds"]) >= _LARGE_SHARE)
        return any(_ARITHMETIC.search(x["kernel"]) for x in large)


def explanations(
    summary: Sequence[Row], calls: Sequence[Row], kernels: Sequence[Row]
) -> Mapping[tuple[str, str], Explanation]:
    """By case and arm, for the sound arms of one comparison. `calls` also name these two."""
    arms = {(x["case"], x["arm"]): x for x in summary if x["rounds"] and not x["problem"]}
    by_call: dict[str, list[Row]] = {}
    for kernel in sorted(kernels, key=lambda x: -x["seconds"]):
        by_call.setdefault(kernel["measurement_id"], []).append(kernel)
    return {
        key: Explanation(arms[key], call, by_call.get(call["measurement_id"], []))
        for call in calls
        if (key := (call["case"], call["arm"])) in arms
    }


def leading_cause(own: Explanation, baseline: Explanation | None) -> Cause | None:
    """The first that the facts support, in the order of the table in the manual."""
    if not own.is_profiled:
        events = own.call["events"] or 0
        return (
            "many_events" if events > MAX_EVENTS and own.seconds / events <= _TINY_SECONDS else None
        )
    rival = baseline if baseline and baseline.is_profiled else None
    return _on_gpu(own, rival) if own.on_gpu else _on_cpu(own, rival)


def _on_gpu(own: Explanation, rival: Explanation | None) -> Cause:
    call, slowest, over_floor = own.call, own.kernels[0], own.over_floor
    if over_floor and over_floor <= _NEAR_FLOOR and not own.host_limited:
        return "near_floor"
    if own.share(call["copy_seconds"]) >= max(_LARGE_SHARE, own.idle_share or 0):
        return "copies"
    if own.host_limited:
        return "waits" if call["waits"] else "launches"
    if own.spilling():
        return "spills"
    if own.share(slowest["seconds"]) >= 0.5 and (slowest["blocks_per_sm"] or 1) <= 0.5:
        return "few_blocks"
    one_dominates = own.share(slowest["seconds"] / slowest["runs"]) >= 0.7
    if over_floor and _should_stream(own, rival):
        if call["kernel_runs"] > 1 and not one_dominates:
            return "passes"
        if one_dominates and over_floor >= _FAR_FROM_FLOOR:
            return "bandwidth"
    more = call["kernel_runs"] - rival.call["kernel_runs"] if rival else 0
    if more > 0 and own.arm["verdict"] == "slower" and not one_dominates:
        return "passes"
    if more < 0 and own.arm["verdict"] == "faster":
        return "fewer_passes"
    return "slowest"


def _should_stream(own: Explanation, rival: Explanation | None) -> bool:
    """Whether, for all that is known, the memory's bandwidth is what should limit the call."""
    by_bytes = "bandwidth" in (own.arm["ceiling"] or "bandwidth")
    computes = own.does_arithmetic() or (rival is not None and rival.does_arithmetic())
    return by_bytes and not computes and (own.floor_seconds or 0) >= _LEAST_FLOOR_SECONDS


def _on_cpu(own: Explanation, rival: Explanation | None) -> Cause | None:
    call, count = own.call, own.call["operators"]
    if not count and rival and not rival.call["operators"]:  # neither uses torch
        return None
    large = sum(x["seconds"] for x in own.kernels if x["seconds"] > 3 * _TINY_SECONDS * x["runs"])
    if count >= _MANY_OPERATORS and own.seconds / count <= _TINY_SECONDS and own.share(large) < 0.5:
        return "tiny_operators"
    if own.share(call["copy_seconds"] or 0) >= _LARGE_SHARE:
        return "copies"
    if own.share(call["busy_seconds"]) < _LARGE_SHARE:
        return "outside_torch" if _is_outside_torch(own) else None
    passes, verdict = call["passes"], own.arm["verdict"]
    is_behind = verdict != "same" and (own.arm["speedup"] or 1) < 1
    if rival and verdict == "faster" and _is_outside_torch(rival):
        return "baseline_outside_torch"
    if rival and passes and rival.call["passes"]:
        if passes > rival.call["passes"] and is_behind:
            return "passes"
        if passes < rival.call["passes"] and verdict == "faster":
            return "fewer_passes"
    usual = rival.call["allocated_bytes"] if rival else None
    if is_behind and usual and (call["allocated_bytes"] or 0) >= 2 * usual:
        return "allocations"
    return "slowest"


def _is_outside_torch(side: Explanation) -> bool:
    """In a short call, that may be no more than the profiler's own time."""
    is_real = not side.call["operators"] or side.call["profiled_seconds"] < 2 * side.seconds
    return bool(is_real and side.share(side.call["busy_seconds"]) < _LARGE_SHARE)
