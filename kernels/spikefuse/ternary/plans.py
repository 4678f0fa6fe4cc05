"""Choose the GPU kernel of a product, and the size of its tiles."""

import functools
from pathlib import Path
from typing import NamedTuple

import torch

from spikefuse.runtime import Gpu, Source
from spikefuse.tensors import C_TYPES

SPAN, _MOST_VECTOR_WARPS = 128, 18  # as in the kernels
_MOST_VECTORS, _MOST_STAGES = 2**30, 8  # of warpgroups.cu
_SHARED_BYTES = 227 << 10  # that a block can have on sm_90


class Plan(NamedTuple):
    kernel: str
    threads: int
    rows: int  # of a tile
    vectors: int
    macros: tuple[tuple[str, int], ...] = ()
    shared_bytes: int = 0

    def tiles(self, rows: int, vectors: int) -> int:
        return -(-rows // self.rows) * -(-vectors // self.vectors)


def _tiled(octets: int, warps: int, depth: int) -> Plan:
    macros = (("OCTETS", octets), ("TILES", 2), ("WARPS", warps), ("DEPTH", depth))
    return Plan("tiled", 32 * warps, 32, 8 * octets, macros)


def _warpgroups(consumers: int, width: int) -> Plan:
    rows = 64 * consumers
    stage_bytes = 2 * SPAN * width + SPAN // 4 * rows
    other_bytes = 2 * rows * width + 2048  # a tile of y, the barriers, and room to align
    stages = min(_MOST_STAGES, (_SHARED_BYTES - other_bytes) // stage_bytes)
    macros = (("CONSUMERS", consumers), ("WIDTH", width), ("STAGES", stages))
    shared_bytes = stages * stage_bytes + other_bytes
    return Plan("warpgroups", 128 * (consumers + 1), rows, width, macros, shared_bytes)


_GENERAL = Plan("general", 128, 4, 1)
_UP_TO_8, _UP_TO_16 = _tiled(1, 5, 2), _tiled(2, 5, 1)
_TILED, _STAGED = _tiled(4, 4, 1), Plan("staged", 128, 128, 32, (("OCTETS", 4),))

# For more vectors: the nanoseconds for which one span of a tile occupies a multiprocessor, fitted
# on an H200. Several widths let the last wave of tiles be nearly full. _STAGED has the cost of a
# block that runs alone, since the choice is close only where there are few tiles.
_16_BITS = {
    _TILED: 210,
    _STAGED: 650,
    _warpgroups(1, 32): 266,
    _warpgroups(1, 48): 291,
    _warpgroups(2, 48): 478,
    _warpgroups(2, 64): 517,
    _warpgroups(2, 104): 643,
    _warpgroups(2, 128): 734,
    _warpgroups(2, 176): 896,
}
_COSTS = {
    torch.float32: {_TILED: 780, _STAGED: 1700},
    torch.float16: _16_BITS,
    # These two have not been checked on a GPU in float16.
    torch.bfloat16: _16_BITS | {_warpgroups(1, 64): 304, _warpgroups(2, 160): 834},
}


def candidates(
    columns: int, group_size: int, vectors: int, dtype: torch.dtype, gpu: Gpu | None
) -> list[Plan]:
    """The plans among which the number of rows decides."""
    if columns % 32 or (group_size % SPAN and group_size < columns):
        return [_GENERAL]
    warps = -(-columns // (4 * SPAN))
    if vectors == 1 and columns % 64 == 0 and 0 < warps <= _MOST_VECTOR_WARPS:
        return [Plan("vector", 32 * warps, 16, 1)]
    if vectors <= 16 or not columns:
        return [_UP_TO_8 if vectors <= 8 else _UP_TO_16]
    hopper = gpu and gpu.capability == 90 and columns % 64 == 0 and vectors <= _MOST_VECTORS
    return [x for x in _COSTS[dtype] if hopper or x.kernel != "warpgroups"]


@functools.lru_cache(maxsize=4096)
def choose(
    rows: int, columns: int, group_size: int, vectors: int, dtype: torch.dtype, gpu: Gpu | None
) -> Plan:
    def cost(plan: Plan) -> tuple[bool, int]:
        waves = -(-plan.tiles(rows, vectors) // (gpu.multiprocessors if gpu else 1))
        # wgmma comes first, since a single wave of _TILED takes longer than its cost says.
        return plan.kernel != "warpgroups", waves * _COSTS[dtype].get(plan, 0)

    plans = candidates(columns, group_size, vectors, dtype, gpu)
    mappable = rows > 0 and rows % 8 == 0  # as the copy engine needs y to be
    return min((x for x in plans if mappable or x.kernel != "warpgroups"), key=cost)


@functools.cache
def source_of(plan: Plan, dtype: torch.dtype) -> Source:
    path = Path(__file__).with_name(f"{plan.kernel}.cu")
    source = Source(path, exclusive=plan.kernel == "warpgroups")
    return source.specialised(SCALAR=C_TYPES[dtype], **dict(plan.macros))
