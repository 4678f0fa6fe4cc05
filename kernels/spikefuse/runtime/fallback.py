"""Try a kernel, and record why something else ran if it could not."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from spikefuse.errors import InputError
from spikefuse.runtime import modules
from spikefuse.runtime.errors import KernelError
from spikefuse.runtime.sanitising import sanitised
from spikefuse.runtime.source import Source

Backend = Literal["cpu", "plain"]
T = TypeVar("T")
_NO_GPU = -1  # in place of an index


@dataclass(frozen=True)
class Fallback:
    module: str  # empty if the GPU itself is unusable
    reason: str
    backend: Backend  # plain: stock operations on the tensors' own device
    detail: str  # without paths and secrets


_log = logging.getLogger("spikefuse")
_fallbacks: dict[Fallback, None] = {}
_failed: set[tuple[Source, int]] = set()


def fallbacks() -> list[Fallback]:
    """Each distinct fallback of this process, oldest first."""
    return list(_fallbacks)


def attempt(load: Callable[[], T], module: str, backend: Backend) -> T | None:
    """The result of `load`. After a `KernelError` it is None, and `backend` is to run instead."""
    try:
        return load()
    except KernelError as error:
        _record(error, module, backend)
        return None


def attempt_cuda(source: Source, gpu_index: int, backend: Backend) -> modules.CudaModule | None:
    """As `attempt`, but a module that failed is not tried again, or each call would compile it."""
    if _failed and (source, gpu_index) in _failed:
        return None
    try:  # not through `attempt`: this precedes each launch, and `source.name` is slow
        return modules.load_cuda(source, gpu_index)
    except KernelError as error:
        _failed.add((source, gpu_index))
        _record(error, source.name, backend)
        return None


def attempt_cpu(source: Source) -> modules.CpuModule | None:
    """As `attempt_cuda`, for a C++ module whose reference is to run instead."""
    if (source, _NO_GPU) in _failed:
        return None
    try:
        return modules.load_cpu(source)
    except KernelError as error:
        _failed.add((source, _NO_GPU))
        _record(error, source.name, "plain")
        return None


def select(
    source: Source, policy: Literal["prefer_gpu", "require_gpu"]
) -> modules.CudaModule | None:
    """Load a user's module on the first GPU. If that fails, `prefer_gpu` gives None."""
    if policy == "require_gpu":
        return modules.load_cuda(source, 0)
    if policy == "prefer_gpu":
        return attempt_cuda(source, 0, "cpu")
    raise InputError(f"`policy` is `prefer_gpu` or `require_gpu`, not {policy!r:.60}")


def _record(error: KernelError, module: str, backend: Backend) -> None:
    fallback = Fallback(module, error.reason, backend, sanitised(str(error)))
    if module and fallback not in _fallbacks:  # a machine without a GPU is no surprise
        _log.warning("%s is unusable, so the %s path runs instead: %s", module, backend, error)
    _fallbacks[fallback] = None
