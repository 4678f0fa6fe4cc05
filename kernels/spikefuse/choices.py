"""What `device` and `fused` mean in every module; docs/spikefuse/library.md states the rules."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

import numpy as np

from spikefuse import runtime
from spikefuse.errors import InputError
from spikefuse.runtime.fallback import Backend, attempt, attempt_cpu, attempt_cuda

Fused = bool | Literal["auto"]
T = TypeVar("T")


def parse_fused(fused: object) -> Fused:
    """Config files and HDF5 attributes hand "auto" over as bytes or NumPy strings."""
    if fused is True or fused is False:
        return fused
    text = fused.item() if isinstance(fused, np.ndarray) and fused.ndim == 0 else fused
    if isinstance(text, str | bytes) and text in ("auto", b"auto"):
        return "auto"
    raise InputError(f'`fused` is True, False or "auto", not {fused!r:.60}')


def is_gpu(device: object) -> bool:
    """`auto` takes the first visible GPU, if the kernels support it."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(
            f"`device` is `auto`, `cpu` or `cuda`, not {device!r:.60}; "
            "CUDA_VISIBLE_DEVICES chooses the GPU"
        )
    if device == "auto":
        return attempt(_first_gpu, "", "cpu") is not None
    return device == "cuda"


def kernels_or_none(fused: Fused, module: str, load: Callable[[], T]) -> T | None:
    """For a module that runs where its tensors are. None stands for its reference."""
    if fused == "auto":
        return attempt(load, module, "plain")
    return load() if fused else None


def choose(
    sources_on: Callable[[str], Iterable[runtime.Source]], device: str, fused: object
) -> Literal["cuda", "cpu", "plain"]:
    """The kernels of a GPU or of the CPU, or else a reference that runs only on the CPU."""
    if not (fused := parse_fused(fused)):
        if device != "auto" and is_gpu(device):
            raise InputError("with `fused=False` this runs only on the CPU")
        return "plain"
    if is_gpu(device) and not fallback_from("cuda", sources_on, device, fused):
        return "cuda"
    return fallback_from("cpu", sources_on, device, fused) or "cpu"


def fallback_from(
    where: Literal["cuda", "cpu"],
    sources_on: Callable[[str], Iterable[runtime.Source]],
    device: str,
    fused: Fused,
    arrays_gpu: int | None = None,
) -> Backend | None:
    """What runs instead of the kernels for `where`, if "auto" allows that and they do not load.

    A kernel that is required is not tried here; it raises when it is loaded. `arrays_gpu` is the
    GPU that holds the caller's arrays, if one does. They stay on it.
    """
    backend: Backend
    if where == "cuda" and device == "auto" and arrays_gpu is None:
        backend = "cpu"
    elif fused == "auto" and device != "cuda":
        backend = "plain"
    else:
        return None
    return None if all(_loads(x, arrays_gpu or 0, backend) for x in sources_on(where)) else backend


def _loads(source: runtime.Source, gpu_index: int, backend: Backend) -> bool:
    if source.is_cuda:
        return attempt_cuda(source, gpu_index, backend) is not None
    return attempt_cpu(source) is not None


def _first_gpu() -> runtime.Gpu:
    gpu = runtime.find_gpu(0)
    gpu.require_supported()
    return gpu
