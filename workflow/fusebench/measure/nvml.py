"""The state of a GPU, through NVML. A value that the driver withholds is None."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fusebench.measure.worker.messages import GpuState

PATIENCE_SECONDS = 10  # for a GPU that some process is just leaving
_THROTTLE_REASONS = {
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "thermal",
    0x40: "hardware thermal",
    0x80: "power brake",
    0x100: "display clocks",
}
# A desktop keeps its GPU a few per cent busy.
_IDLE_PERCENT = 10


class GpuMonitor:
    def __init__(self, uuid: str, idle_processes: int = 0) -> None:
        """That many of our own processes hold a context, and only wait."""
        import pynvml  # only with the extra `cuda` or `cuda12`

        self._nvml, self._uuid, self._idle = pynvml, uuid, idle_processes
        self._gpu = self._card = None
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._gpu = self._card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        if uuid.startswith("MIG-"):
            # A slice has its own processes, but its card's clocks. The card's load is not its own.
            self._card = self._ask(self._gpu, "GetDeviceHandleFromMigDeviceHandle")

    def state(self, visible_gpus: int, memory_limit_bytes: int) -> GpuState:
        """As the process that has just used the GPU finds it."""
        sm_clock_mhz = self._ask(self._card, "GetClockInfo", self._nvml.NVML_CLOCK_SM)
        memory_clock_mhz = self._ask(self._card, "GetClockInfo", self._nvml.NVML_CLOCK_MEM)
        bits = self._ask(self._card, "GetCurrentClocksEventReasons")
        reasons = [name for bit, name in _THROTTLE_REASONS.items() if bit & (bits or 0)]
        processes = self._ask(self._gpu, "GetComputeRunningProcesses")
        clients = self._ask(self._gpu, "GetMPSComputeRunningProcesses")
        # In a container NVML shows the host's process ids, so ours is subtracted unseen.
        ours = 1 + self._idle
        others = None if processes is None else max(0, len(processes + (clients or [])) - ours)
        return GpuState(
            gpu_uuid=self._uuid,
            visible_gpus=visible_gpus,
            memory_limit_bytes=memory_limit_bytes,
            sm_clock_mhz=sm_clock_mhz,
            memory_clock_mhz=memory_clock_mhz,
            throttle_reasons=None if bits is None else ", ".join(reasons),
            other_processes=others,
            mps=None if clients is None else bool(clients),
        )

    def energy_joules(self) -> float | None:
        """Of the whole card, since the driver was loaded."""
        millijoules = self._ask(self._card, "GetTotalEnergyConsumption")
        return None if millijoules is None else float(millijoules) / 1000

    def why_no_energy(self) -> str:
        if self._uuid.startswith("MIG-"):
            return "a slice shares its card's counter with the other slices"
        return "NVML has no energy counter for this GPU" if self.energy_joules() is None else ""

    def shareable_bytes(self) -> int:
        """The free memory. It is 0 if unknown, or if the GPU is in use or admits one process."""
        if self._why_busy_now(by_load=False) or self._ask(self._card, "GetComputeMode"):
            return 0
        memory = self._ask(self._gpu, "GetMemoryInfo")
        return int(memory.free) if memory else 0

    def why_busy(
        self, patience_seconds: float, by_load: bool, sleep: Callable[[float], None] = time.sleep
    ) -> str:
        """Why the GPU is not free, or "" once it is. Call it while no worker is running."""
        for _ in range(round(4 * patience_seconds)):
            if not self._why_busy_now(by_load):
                return ""
            sleep(0.25)
        return self._why_busy_now(by_load)

    def _why_busy_now(self, by_load: bool) -> str:
        processes = self._ask(self._gpu, "GetComputeRunningProcesses") or []
        others = [str(process.pid) for process in processes if process.pid != os.getpid()]
        if others and len(processes) > self._idle:
            return f"it is used by process {', '.join(others)}"
        # Another container's processes are hidden, but their load is not.
        rates = self._ask(self._gpu, "GetUtilizationRates") if by_load else None
        return f"it is {rates.gpu}% busy" if rates and rates.gpu > _IDLE_PERCENT else ""

    def _ask(self, handle: Any, question: str, *arguments: Any) -> Any:
        if handle is None:
            return None
        try:
            return getattr(self._nvml, f"nvmlDevice{question}")(handle, *arguments)
        except (self._nvml.NVMLError, self._nvml.NVMLLibraryMismatchError):  # an older driver
            return None
