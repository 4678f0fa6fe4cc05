"""Which compiled module a call needs."""

import functools
from collections.abc import Iterable
from pathlib import Path

import torch

from spikefuse.runtime import Source
from spikefuse.tensors import C_TYPES

THREADS = 256  # as in the kernels
FOLDER = Path(__file__).parent

REDUCTIONS = Source(FOLDER / "reductions.cu")
# Without these, the compiler keeps the branches of a loop over neurons, and does not vectorise it.
VECTORISED = ("-fno-trapping-math", "-fno-math-errno")
CPU_PLASTICITY = Source(FOLDER / "plasticity.cpp", options=VECTORISED)


def kernel_sources(
    names: Iterable[str],
    row_length: int,
    inputs: torch.dtype = torch.float32,
    spikes: torch.dtype = torch.bool,
    encoded: bool = False,
    device: str = "cuda",
) -> list[Source]:
    """`names` are among forward, backward, steps, weighted and plasticity."""
    if device == "cuda":
        return [kernel_source(name, row_length, inputs, spikes, encoded) for name in names]
    run = cpu_run(spikes.is_floating_point, encoded)
    on_cpu = {"forward": run, "backward": run, "plasticity": CPU_PLASTICITY}
    return list(dict.fromkeys(on_cpu[name] for name in names if name in on_cpu))


def kernel_source(
    name: str,
    row_length: int,
    inputs: torch.dtype = torch.float32,
    spikes: torch.dtype = torch.bool,
    encoded: bool = False,
) -> Source:
    return _specialised(name, row_length % 4 == 0, inputs, spikes, encoded)


@functools.cache
def cpu_run(float_spikes: bool, encoded: bool) -> Source:
    return Source(FOLDER / "run.cpp", options=VECTORISED).specialised(
        SPIKE="float" if float_spikes else "Byte", ENCODED=int(encoded)
    )


def blocks_for_quads(values: int, threads: int = THREADS) -> int:
    return -(-values // (4 * threads))


@functools.cache
def _specialised(
    name: str, whole: bool, inputs: torch.dtype, spikes: torch.dtype, encoded: bool
) -> Source:
    return Source(FOLDER / f"{name}.cu").specialised(
        WHOLE_QUADS=int(whole), INPUT=C_TYPES[inputs], SPIKE=C_TYPES[spikes], ENCODED=int(encoded)
    )
