"""The GPUs that this process can see."""

import ctypes
import functools
import uuid
from dataclasses import dataclass
from typing import Any

from spikefuse.runtime.errors import (
    NoCudaError,
    NoDeviceError,
    NoDriverError,
    UnsupportedCapabilityError,
)

CAPABILITIES = range(80, 121)
_CUDA_ERROR_NO_DEVICE = 100


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    uuid: str
    capability: int  # 90 stands for sm_90
    multiprocessors: int
    memory_bytes: int
    shared_bytes_per_block: int

    def require_supported(self) -> None:
        if self.capability not in CAPABILITIES:
            raise UnsupportedCapabilityError(
                f"{self.name} is sm_{self.capability}; "
                f"the kernels need sm_{CAPABILITIES[0]} to sm_{CAPABILITIES[-1]}"
            )


def visible_gpus() -> list[Gpu]:
    """At least one GPU, in CUDA's order, or an error that says why there is none."""
    cuda = _cuda_runtime()
    driver = cuda.driverGetVersion()
    if driver == 0:
        raise NoDriverError("no NVIDIA driver is installed")
    try:
        count = cuda.getDeviceCount()
    except cuda.CUDARuntimeError as error:
        if error.status != _CUDA_ERROR_NO_DEVICE:
            version = f"{driver // 1000}.{driver % 1000 // 10}"
            raise NoDriverError(f"the driver, for CUDA {version}, is unusable: {error}") from None
        count = 0
    if count == 0:
        raise NoDeviceError("the NVIDIA driver shows no GPU; check CUDA_VISIBLE_DEVICES")
    return [_describe(index, cuda.getDeviceProperties(index)) for index in range(count)]


@functools.cache  # asking the driver takes longer than a short call
def find_gpu(index: int) -> Gpu:
    gpus = visible_gpus()
    if not 0 <= index < len(gpus):
        raise NoDeviceError(f"there is no GPU {index}: {len(gpus)} visible, numbered from 0")
    return gpus[index]


def _cuda_runtime() -> Any:
    try:
        from cupy.cuda import runtime
    except ImportError as error:
        raise NoCudaError("CuPy cannot be imported; install the `cuda` extra") from error
    return runtime


def _describe(index: int, properties: dict[str, Any]) -> Gpu:
    return Gpu(
        index=index,
        name=properties["name"].decode(),
        uuid=_uuid(index),
        capability=10 * properties["major"] + properties["minor"],
        multiprocessors=properties["multiProcessorCount"],
        memory_bytes=properties["totalGlobalMem"],
        shared_bytes_per_block=properties["sharedMemPerBlockOptin"],
    )


def _uuid(index: int) -> str:
    # CuPy reads the UUID as a C string, which cuts it at a zero byte.
    driver = ctypes.CDLL("libcuda.so.1")
    device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver.cuDeviceGet(ctypes.byref(device), index) or driver.cuDeviceGetUuid_v2(raw, device):
        raise NoDeviceError(f"the driver cannot identify GPU {index}")
    return f"GPU-{uuid.UUID(bytes=raw.raw)}"
