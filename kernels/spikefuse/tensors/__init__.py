"""What the catalogue's functions on torch tensors share: checks, operands and launches."""

from spikefuse.choices import Fused
from spikefuse.tensors.checks import require_tensor, require_writable
from spikefuse.tensors.launching import (
    Kernels,
    Launch,
    cpu_kernels_for,
    kernels_for,
    launch_for,
    on_cpu,
)
from spikefuse.tensors.operands import C_TYPES, FLOAT32, FLOATS, apart, dense, updated

__all__ = [
    "C_TYPES",
    "FLOAT32",
    "FLOATS",
    "Fused",
    "Kernels",
    "Launch",
    "apart",
    "cpu_kernels_for",
    "dense",
    "kernels_for",
    "launch_for",
    "on_cpu",
    "require_tensor",
    "require_writable",
    "updated",
]
