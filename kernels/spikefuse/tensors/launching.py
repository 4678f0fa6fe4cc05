"""Choose between a module and the plain reference, and launch on torch's current stream."""

import functools
import struct
from collections.abc import Callable

import torch
from torch import Tensor

from spikefuse import runtime
from spikefuse.choices import Fused, parse_fused
from spikefuse.errors import InputError
from spikefuse.runtime.fallback import attempt_cpu, attempt_cuda
from spikefuse.runtime.modules import Arguments

Argument = Tensor | int | float | None
Launch = Callable[[str, int, int, bytes], None]  # a kernel's name, blocks, threads and struct

_DOUBLE, _WORD = struct.Struct("d"), struct.Struct("q")


class Kernels:
    """The kernels of one module on one GPU."""

    def __init__(self, module: runtime.CudaModule) -> None:
        self.gpu = module.gpu
        self._kernel = module.kernel

    def launch(
        self,
        name: str,
        blocks: int,
        threads: int,
        *arguments: Argument | bytes,
        shared_bytes: int = 0,
        early: bool = False,
    ) -> None:
        """The arguments are the bytes of a `struct_packer`, or else a few values of 8 bytes each:
        a tensor or None is a pointer, and a float is a double.

        An `early` kernel may start before the previous one ends, and must wait for it by itself.
        """
        words: Arguments
        if type(arguments[0]) is bytes:
            words = arguments[0]
        else:
            words = [x if type(x) is int and x < 2**63 else _word(x) for x in arguments]
        index = self.gpu.index
        before = _make_current(index)
        try:
            kernel = self._kernel(name)
            launch = kernel.launch_early if early else kernel.launch
            launch((blocks, 1, 1), threads, words, _stream(index), shared_bytes)
        finally:
            if before != index:
                _make_current(before)


def kernels_for(source: runtime.Source, device: torch.device, fused: Fused) -> Kernels | None:
    """None stands for the plain reference. If the module does not load, `fused=True` raises."""
    if fused is False:
        return None
    if fused is not True and fused != "auto":
        parse_fused(fused)  # raises, unless it is another spelling of auto
    index = _gpu_index(device)
    if index is None:
        if fused is True:
            raise InputError(f"`fused=True` needs tensors on a GPU, but these are on {device}")
        return None
    if fused is True:
        return _kernels(runtime.load_cuda(source, index))
    module = attempt_cuda(source, index, "plain")
    return None if module is None else _kernels(module)


def on_cpu(device: torch.device) -> bool:
    """Whether a function that has both kinds of module takes its C++ one."""
    return _gpu_index(device) is None and device.type == "cpu"


def cpu_kernels_for(source: runtime.Source, fused: Fused) -> runtime.CpuModule | None:
    """As `kernels_for`, for tensors that are `on_cpu`."""
    if (fused := parse_fused(fused)) == "auto":
        return attempt_cpu(source)
    return runtime.load_cpu(source) if fused else None


def launch_for(source: runtime.Source, device: torch.device, fused: Fused) -> Launch | None:
    """For kernels that take the same struct on both devices. None stands for the plain reference.

    `source` is the one for `device`. The CPU has no grid, and takes torch's number of threads.
    """
    if not on_cpu(device):
        kernels = kernels_for(source, device, fused)
        return kernels.launch if kernels else None
    if module := cpu_kernels_for(source, fused):
        return lambda name, _blocks, _threads, job: module.kernel(name)(
            job, torch.get_num_threads()
        )
    return None


_kernels = functools.cache(Kernels)


def _word(argument: Argument | bytes) -> int:
    if isinstance(argument, Tensor):
        return argument.data_ptr()
    if isinstance(argument, float):
        return int(_WORD.unpack(_DOUBLE.pack(argument))[0])
    return 0 if argument is None else (int(argument) + 2**63) % 2**64 - 2**63


def _gpu_index(device: torch.device) -> int | None:
    return device.index if device.type == "cuda" else None


# torch's public wrappers of these two cost as much as a short kernel.
def _make_current(index: int) -> int:
    return torch._C._cuda_exchangeDevice(index)


def _stream(index: int) -> int:
    return torch._C._cuda_getCurrentRawStream(index)
