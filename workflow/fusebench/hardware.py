"""Which devices a run uses, and what identifies them."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from fusebench.settings import InputError
from spikefuse.runtime import KernelError, find_gpu, visible_gpus


@dataclass(frozen=True)
class Device:
    key: str  # "cpu", "gpu0", "gpu1", ...
    type: str  # "cpu" or "cuda"
    name: str = "cpu"
    uuid: str | None = None
    capability: int | None = None
    driver: str | None = None


CPU = Device("cpu", "cpu")


def select_devices(device: str, gpus: list[int]) -> tuple[list[Device], str]:
    """The devices to measure and, if that is the CPU, why."""
    if device == "cpu":
        return [CPU], "the config sets device: cpu"
    try:
        visible_gpus()
    except KernelError as error:
        if device == "auto":
            return [CPU], str(error)
        raise InputError(f"device: cuda needs a GPU, but {error}; or set device: cpu") from None
    try:
        return [gpu_device(index) for index in gpus], ""
    except KernelError as error:
        raise InputError(f"gpus: {error}") from None


def gpu_device(index: int) -> Device:
    gpu = find_gpu(index)
    gpu.require_supported()
    return Device(f"gpu{index}", "cuda", gpu.name, gpu.uuid, gpu.capability, _driver_version())


def cpu_model() -> str:
    match = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def _driver_version() -> str:
    import pynvml

    pynvml.nvmlInit()
    try:
        return str(pynvml.nvmlSystemGetDriverVersion())
    finally:
        pynvml.nvmlShutdown()
