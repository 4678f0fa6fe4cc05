"""Which compiled modules a call needs."""

from pathlib import Path

import torch

from spikefuse.choices import is_gpu
from spikefuse.runtime import Source
from spikefuse.tensors import C_TYPES

_FOLDER = Path(__file__).parent


def kernel_sources(
    device: str, dtype: torch.dtype = torch.float32, receptors: int = 4, wide_index: bool = False
) -> list[Source]:
    """The modules that the fused operation loads, to build ahead of use."""
    shape = {"RECEPTORS": receptors, "WIDE_INDEX": int(wide_index)}
    if not is_gpu(device):
        return [Source(_FOLDER / "currents.cpp").specialised(**shape)]
    return [
        Source(_FOLDER / name).specialised(SCALAR=C_TYPES[dtype], **shape)
        for name in ("events.cu", "spike_gradient.cu")
    ]
