"""Time a block of calls and watch its memory, on the CPU or on the one visible GPU."""

import contextlib
import ctypes
import gc
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fusebench.workload import Call


class Timing(NamedTuple):
    seconds: float
    device_seconds: float | None
    outputs: Mapping[str, Any]  # of the last call


class CpuMeter:
    """Memory is the peak resident set, less library code and what was held before the case."""

    def __init__(self) -> None:
        self._floor_bytes = 0
        self._peak_is_fresh = False

    def describe(self) -> dict[str, Any]:
        return {"device": "cpu"}

    def start_case(self) -> None:
        _release_host_memory()
        self._floor_bytes = _status_bytes("RssAnon")

    def reset_peak(self) -> None:
        _release_host_memory()
        with contextlib.suppress(OSError):  # sandboxes may forbid it; the peak is then unknown
            Path("/proc/self/clear_refs").write_text("5")
            self._peak_is_fresh = True

    def peak_bytes(self) -> int | None:
        if not self._peak_is_fresh:
            return None
        return max(0, _status_bytes("VmHWM") - _status_bytes("RssFile") - self._floor_bytes)

    def synchronise(self) -> None:
        """CPU calls are complete when they return."""

    def time(self, call: Call, calls: int) -> Timing:
        start = time.perf_counter()
        outputs = _repeat(call, calls)
        return Timing((time.perf_counter() - start) / calls, None, outputs)


class GpuMeter:
    """Memory is the peak of torch's live allocations, less those from before the case."""

    def __init__(self, memory_limit_gib: float | None) -> None:
        import torch

        self._cuda = torch.cuda
        self._gpu = torch.cuda.get_device_properties(0)
        if memory_limit_gib is not None:
            fraction = memory_limit_gib * 2**30 / self._gpu.total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, fraction))
        self._floor_bytes = 0
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        for event in self._events:
            event.record()  # the first record creates the event, which takes time

    def describe(self) -> dict[str, Any]:
        fraction = self._cuda.get_per_process_memory_fraction()
        return {
            "device": self._gpu.name,
            "gpu_uuid": f"GPU-{self._gpu.uuid}",
            "visible_gpus": self._cuda.device_count(),
            "memory_limit_bytes": round(fraction * self._gpu.total_memory),
        }

    def start_case(self) -> None:
        gc.collect()
        self._cuda.empty_cache()
        self._floor_bytes = self._cuda.memory_allocated()

    def reset_peak(self) -> None:
        gc.collect()
        self._cuda.reset_peak_memory_stats()

    def peak_bytes(self) -> int | None:
        return self._cuda.max_memory_allocated() - self._floor_bytes

    def synchronise(self) -> None:
        self._cuda.synchronize()

    def time(self, call: Call, calls: int) -> Timing:
        first, last = self._events
        self.synchronise()
        start = time.perf_counter()
        first.record()
        outputs = _repeat(call, calls)
        last.record()
        self.synchronise()
        seconds = time.perf_counter() - start
        return Timing(seconds / calls, first.elapsed_time(last) / 1000 / calls, outputs)


def _repeat(call: Call, calls: int) -> Mapping[str, Any]:
    """Earlier outputs are dropped at once, so that the peak is that of one call."""
    gc.disable()
    try:
        for _ in range(calls - 1):
            call()
        return call()
    finally:
        gc.enable()


def _release_host_memory() -> None:
    gc.collect()
    trim: Callable[[int], int] = ctypes.CDLL(None).malloc_trim
    trim(0)


def _status_bytes(name: str) -> int:
    """Sandboxes leave some lines out."""
    kibibytes = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * sum(map(int, kibibytes))
