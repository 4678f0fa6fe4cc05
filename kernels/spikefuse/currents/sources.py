"""Which compiled modules a call needs."""

from pathlib import Path

from spikefuse.runtime import Source

CUDA_SCALARS = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
_FOLDER = Path(__file__).parent


def kernel_sources(
    device_type: str, dtype: str = "float32", receptors: int = 4, wide_index: bool = False
) -> list[Source]:
    """The modules that the fused operation loads on "cpu" or "cuda", to build ahead of use."""
    shape = {"RECEPTORS": receptors, "WIDE_INDEX": int(wide_index)}
    if device_type == "cpu":
        return [Source(_FOLDER / "currents.cpp").specialised(**shape)]
    return [
        Source(_FOLDER / name).specialised(SCALAR=CUDA_SCALARS[dtype], **shape)
        for name in ("events.cu", "spike_gradient.cu")
    ]
