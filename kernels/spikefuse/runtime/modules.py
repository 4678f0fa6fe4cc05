"""Load compiled modules on first use, look kernels up by name, and launch them.

A kernel takes either pointers and 64-bit integers, given as Python ints, or the bytes from a
`struct_packer`. A CUDA kernel gets those bytes by value, and a CPU kernel gets their address.
"""

import ctypes
import functools
import os
import struct
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from spikefuse.runtime.compilers import build_cpu, build_cuda
from spikefuse.runtime.devices import Gpu, find_gpu
from spikefuse.runtime.errors import KernelError, LaunchError, MissingKernelError
from spikefuse.runtime.source import Source

Arguments = Sequence[int] | bytes

# The CU_LAUNCH_PARAM_* markers of cuLaunchKernel.
_END, _BUFFER_POINTER, _BUFFER_SIZE = 0, 1, 2
_OMP_PAUSE_SOFT = 1
_CONFIG = struct.Struct("7IPPI4x")  # a CUlaunchConfig
_EARLY = array("q", (6, 1, *[0] * 7))  # a CUlaunchAttribute: PROGRAMMATIC_STREAM_SERIALIZATION


@functools.cache
def _launch_with_config() -> Callable[..., int]:
    """The driver's cuLaunchKernelEx, which CuPy does not wrap."""
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernelEx
    launch.argtypes = [ctypes.c_void_p] * 4
    return launch


def _packed_arguments(arguments: Arguments) -> "tuple[array[int], array[int]]":
    """The arguments in one buffer, and cuLaunchKernel's `extra`, which points into that buffer.

    CuPy's RawKernel would convert each argument, which takes longer than a short kernel runs.
    """
    packed = array("q", arguments)  # a struct's bytes are copied as they are
    size_bytes = 8 * len(packed)
    packed.append(size_bytes)
    address = packed.buffer_info()[0]
    return packed, array("q", (_BUFFER_POINTER, address, _BUFFER_SIZE, address + size_bytes, _END))


def argument_words(arguments: Arguments) -> "array[int]":
    """For a cooperative launch, which takes signed and unsigned integers alike."""
    return array("Q", arguments if isinstance(arguments, bytes) else (x % 2**64 for x in arguments))


class CudaKernel:
    """A kernel on one GPU, which must be the current one at launch."""

    def __init__(self, name: str, kernel: Any, gpu: Gpu) -> None:
        from cupy.cuda import driver, nvtx

        self.name = name
        self._kernel = kernel
        self._handle = kernel.kernel.ptr
        self._driver = driver
        self._nvtx = nvtx
        self._shared_bytes_allowed = 0
        self._gpu = gpu
        self._starts_early = gpu.capability >= 90

    def launch(
        self,
        grid: tuple[int, int, int],
        threads: int,
        arguments: Arguments,
        stream: int,
        shared_bytes: int = 0,
    ) -> None:
        """Enqueue on the stream with handle `stream`. An empty grid launches nothing."""
        if 0 in grid:
            return
        _packed, extra = _packed_arguments(arguments)
        self._nvtx.RangePush(self.name)
        try:
            if shared_bytes > self._shared_bytes_allowed:
                self._allow_shared(shared_bytes)
            self._driver.launchKernel(
                self._handle, *grid, threads, 1, 1, shared_bytes, stream, 0, extra.buffer_info()[0]
            )
        except (self._driver.CUDADriverError, OverflowError) as error:
            if not self._mends_context(error):
                raise self._refusal(grid, threads, error) from None
            self.launch(grid, threads, arguments, stream, shared_bytes)
        finally:
            self._nvtx.RangePop()

    def launch_early(
        self,
        grid: tuple[int, int, int],
        threads: int,
        arguments: Arguments,
        stream: int,
        shared_bytes: int = 0,
    ) -> None:
        """As `launch`, but from sm_90 on it may start before the stream's last kernel has ended.

        The kernel must wait for that one, as tensors/early.cuh does.
        """
        if 0 in grid or not self._starts_early:
            return self.launch(grid, threads, arguments, stream, shared_bytes)
        _packed, extra = _packed_arguments(arguments)
        self._nvtx.RangePush(self.name)
        try:
            if shared_bytes > self._shared_bytes_allowed:
                self._allow_shared(shared_bytes)
            early = (_EARLY.buffer_info()[0], 1)
            config = _CONFIG.pack(*grid, threads, 1, 1, shared_bytes, stream, *early)
            if status := _launch_with_config()(config, self._handle, None, extra.buffer_info()[0]):
                raise self._driver.CUDADriverError(status)
        except (self._driver.CUDADriverError, struct.error) as error:
            if not self._mends_context(error):
                raise self._refusal(grid, threads, error) from None
            self.launch_early(grid, threads, arguments, stream, shared_bytes)
        finally:
            self._nvtx.RangePop()

    def launch_cooperative(
        self,
        blocks: int,
        threads: int,
        arguments: Arguments,
        stream: int,
        shared_bytes: int = 0,
    ) -> None:
        """All blocks run at once, and may wait for each other, or else the launch fails.

        If the kernel takes a struct, that must be its last parameter.
        """
        values = argument_words(arguments)
        first = values.buffer_info()[0]
        # The driver reads one address for each parameter, so for a struct only its first word's.
        addresses = array("Q", range(first, first + 8 * len(values), 8))
        self._nvtx.RangePush(self.name)
        try:
            if shared_bytes > self._shared_bytes_allowed:
                self._allow_shared(shared_bytes)
            shape = (blocks, 1, 1, threads, 1, 1, shared_bytes)
            self._driver.launchCooperativeKernel(
                self._handle, *shape, stream, addresses.buffer_info()[0]
            )
        except self._driver.CUDADriverError as error:
            if not self._mends_context(error):
                raise LaunchError(
                    f"{self.name} did not launch with {blocks} resident blocks of {threads} "
                    f"threads: {error}"
                ) from None
            self.launch_cooperative(blocks, threads, arguments, stream, shared_bytes)
        finally:
            self._nvtx.RangePop()

    def _mends_context(self, error: Exception) -> bool:
        """A thread, such as autograd's, has none before its first call of CUDA's runtime."""
        from cupy.cuda import runtime

        if not isinstance(error, self._driver.CUDADriverError) or self._driver.ctxGetCurrent():
            return False
        runtime.setDevice(self._gpu.index)
        return bool(self._driver.ctxGetCurrent())

    def _refusal(self, grid: tuple[int, int, int], threads: int, error: Exception) -> LaunchError:
        shape = f"grid {grid} and {threads} threads"
        return LaunchError(f"{self.name} did not launch with {shape}: {error}")

    def _allow_shared(self, shared_bytes: int) -> None:
        limit = self._gpu.shared_bytes_per_block - self._kernel.shared_size_bytes
        if shared_bytes > limit:
            raise LaunchError(
                f"{self.name} asks for {shared_bytes:,} bytes of dynamic shared memory, "
                f"but {self._gpu.name} allows it {limit:,}"
            )
        self._kernel.max_dynamic_shared_size_bytes = shared_bytes
        self._shared_bytes_allowed = shared_bytes


class CudaModule:
    def __init__(self, source: Source, gpu: Gpu) -> None:
        if source.is_shipped:
            gpu.require_supported()
        self.source = source
        self.gpu = gpu
        self.binary = build_cuda(source, gpu.capability)
        self._kernels: dict[str, CudaKernel] = {}

        import cupy

        cupy.cuda.nvtx.RangePush(f"load {source.name}")
        try:
            with cupy.cuda.Device(gpu.index):
                self._module = cupy.RawModule(path=str(self.binary.path))
                self._module.compile()
        except (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError) as error:
            raise LaunchError(f"{source.name} did not load on {gpu.name}: {error}") from None
        finally:
            cupy.cuda.nvtx.RangePop()

    def kernel(self, name: str) -> CudaKernel:
        if name not in self._kernels:
            import cupy

            try:
                with cupy.cuda.Device(self.gpu.index):
                    kernel = self._module.get_function(name)
                    self._kernels[name] = CudaKernel(name, kernel, self.gpu)
            except cupy.cuda.driver.CUDADriverError:
                raise MissingKernelError(f"{self.source.name} has no kernel {name!r}") from None
        return self._kernels[name]


class CpuModule:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.binary = build_cpu(source)
        try:
            self._library = ctypes.CDLL(str(self.binary.path))
        except OSError as error:
            raise LaunchError(f"{source.name} did not load: {error}") from None
        # A forked child would wait for OpenMP's threads for ever. Ended now, they start anew.
        if end_threads := getattr(self._library, "omp_pause_resource_all", None):
            os.register_at_fork(before=functools.partial(end_threads, _OMP_PAUSE_SOFT))

    def kernel(self, name: str) -> Callable[..., None]:
        try:
            function = getattr(self._library, name)
        except AttributeError:
            raise MissingKernelError(f"{self.source.name} has no kernel {name!r}") from None
        function.restype = None
        return lambda *arguments: function(
            *[x if type(x) is bytes else ctypes.c_int64(x) for x in arguments]
        )


@functools.cache
def load_cuda(source: Source, gpu_index: int = 0) -> CudaModule:
    return CudaModule(source, find_gpu(gpu_index))


@functools.cache
def load_cpu(source: Source) -> CpuModule:
    return CpuModule(source)


@dataclass(frozen=True)
class Availability:
    """True when the module loads; otherwise `error` holds the cause."""

    error: KernelError | None = None

    def __bool__(self) -> bool:
        return self.error is None

    @property
    def reason(self) -> str:
        return "" if self.error is None else str(self.error)


def availability(source: Source, gpu_index: int = 0) -> Availability:
    """Build and load one module, and say how that went. Other modules are not touched."""
    try:
        if source.is_cuda:
            load_cuda(source, gpu_index)
        else:
            load_cpu(source)
    except KernelError as error:
        return Availability(error)
    return Availability()
