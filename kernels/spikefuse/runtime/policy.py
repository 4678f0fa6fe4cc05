"""Prefer or require a GPU, and remember why one was not used."""

import logging
from dataclasses import dataclass
from typing import Literal

from spikefuse.errors import InputError
from spikefuse.runtime import modules
from spikefuse.runtime.errors import KernelError
from spikefuse.runtime.sanitising import sanitised
from spikefuse.runtime.source import Source

Policy = Literal["prefer_gpu", "require_gpu"]


@dataclass(frozen=True)
class Fallback:
    module: str  # empty if the GPU itself is unusable
    reason: str
    backend: Literal["cpu", "plain"]  # plain: stock operations on the tensors' own device
    detail: str  # without paths and secrets


_log = logging.getLogger("spikefuse")
_fallbacks: dict[Fallback, None] = {}
_failed: set[tuple[Source, int]] = set()


def fallbacks() -> list[Fallback]:
    """Each distinct fallback of this process, oldest first."""
    return list(_fallbacks)


def record_fallback(error: KernelError, backend: Literal["cpu", "plain"], module: str = "") -> None:
    fallback = Fallback(module, error.reason, backend, sanitised(str(error)))
    if module and fallback not in _fallbacks:  # a machine without a GPU is no surprise
        _log.warning("%s is unusable, so the %s path runs instead: %s", module, backend, error)
    _fallbacks[fallback] = None


def select(
    source: Source,
    policy: Policy,
    gpu_index: int = 0,
    otherwise: Literal["cpu", "plain"] = "cpu",
) -> modules.CudaModule | None:
    """The loaded module. If it fails, `require_gpu` raises, and `prefer_gpu` gives None.

    `prefer_gpu` tries each module once, or every call would wait for the compiler.
    """
    if policy not in ("prefer_gpu", "require_gpu"):
        raise InputError(f"`policy` is `prefer_gpu` or `require_gpu`, not {policy!r:.60}")
    if policy == "prefer_gpu" and (source, gpu_index) in _failed:
        return None
    try:
        return modules.load_cuda(source, gpu_index)
    except KernelError as error:
        if policy == "require_gpu":
            raise
        _failed.add((source, gpu_index))
        record_fallback(error, otherwise, source.name)
        return None
