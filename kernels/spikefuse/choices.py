"""What `device` and `fused` mean in every module; docs/library.md states the rules."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from spikefuse import runtime
from spikefuse.errors import InputError

Fused = bool | Literal["auto"]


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
        try:
            runtime.find_gpu(0).require_supported()
        except runtime.KernelError as error:
            runtime.record_fallback(error, "cpu")
            return False
        return True
    return device == "cuda"


def loads(source: runtime.Source, otherwise: Literal["cpu", "plain"], gpu_index: int = 0) -> bool:
    """If it does not, the fallback to `otherwise` is recorded."""
    if source.is_cuda:
        return runtime.select(source, "prefer_gpu", gpu_index, otherwise) is not None
    if error := runtime.availability(source).error:
        runtime.record_fallback(error, otherwise, source.name)
    return error is None


def choose(
    sources_on: Callable[[str], Iterable[runtime.Source]], device: str, fused: object
) -> Literal["cuda", "cpu", "plain"]:
    """The kernels of a GPU or of the CPU, or else a reference that runs only on the CPU.

    What is required is not tried here; it raises when it is loaded.
    """
    if not (fused := parse_fused(fused)):
        if device != "auto" and is_gpu(device):
            raise InputError("with `fused=False` this runs only on the CPU")
        return "plain"
    if is_gpu(device) and (device == "cuda" or all(loads(x, "cpu") for x in sources_on("cuda"))):
        return "cuda"
    return "cpu" if fused is True or all(loads(x, "plain") for x in sources_on("cpu")) else "plain"
