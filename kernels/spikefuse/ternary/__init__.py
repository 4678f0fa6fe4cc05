"""Products with weights of -1, 0 and 1 in two bits each; docs/ternary.md is their manual."""

import torch

from spikefuse.runtime import Source
from spikefuse.ternary import products
from spikefuse.ternary.packing import Packed, pack, pack_bytes, quantise, unpack_bytes
from spikefuse.ternary.products import linear, matmul

__all__ = [
    "Packed",
    "kernel_sources",
    "linear",
    "matmul",
    "pack",
    "pack_bytes",
    "quantise",
    "unpack_bytes",
]


def kernel_sources(columns: int, group_size: int, vectors: int, dtype: torch.dtype) -> list[Source]:
    return [products.kernel_source(columns, group_size, vectors, dtype)]
