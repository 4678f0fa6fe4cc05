"""Launches of search.cu."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from spikefuse.runtime import Source
from spikefuse.similarity.ranks import TopK
from spikefuse.tensors import C_TYPES, Kernels, dense

# As in the kernels.
_WARPS, _KEYS, _SLICE, _BLOCKS_PER_MULTIPROCESSOR = 4, 32, 16, 4
_LISTS_PER_THREAD, _MOST_SPLITS = 4, 4096

_HEAP_ENTRIES = 2048  # of one warp, so that a block fits the shared memory of every GPU
MOST_IN_HEAP = _HEAP_ENTRIES // 8


def kernel_sources(
    queries: int, width: int, k: int, keys: torch.dtype = torch.float32
) -> list[Source]:
    """For this many queries; `k` is 0 for scores alone."""
    return [_specialised(_queries_per_warp(queries, k), width % 4 == 0, keys)]


def scores(kernels: Kernels, queries: Tensor, keys: Tensor) -> Tensor:
    result = queries.new_empty(len(queries), len(keys), dtype=torch.float32)
    _scan(kernels, "write_scores", queries, keys, 0, _splits(kernels, queries, keys, 0), result)
    return result


def top_k(kernels: Kernels, queries: Tensor, keys: Tensor, k: int) -> TopK:
    count, splits = len(queries), _splits(kernels, queries, keys, k)
    lists = queries.new_empty(count, k, splits, dtype=torch.int64)
    _scan(kernels, "list_best", queries, keys, k, splits, lists, k)
    best = TopK(queries.new_empty(count, k, dtype=torch.float32), lists.new_empty(count, k))
    threads = 32 * -(-splits // (32 * _LISTS_PER_THREAD))
    kernels.launch("merge_lists", count, threads, lists, splits, k, *best)
    return best


@functools.cache
def _specialised(per_warp: int, whole: bool, keys: torch.dtype) -> Source:
    source = Source(Path(__file__).with_name("search.cu"))
    return source.specialised(QUERIES=per_warp, WHOLE_QUADS=int(whole), KEY=C_TYPES[keys])


def _queries_per_warp(queries: int, k: int) -> int:
    return next((n for n in (32, 16) if 2 * queries > n and n * k <= _HEAP_ENTRIES), 8)


def _splits(kernels: Kernels, queries: Tensor, keys: Tensor, k: int) -> int:
    """How many warps share the keys for one query: enough to fill the GPU once."""
    groups = -(-len(queries) // _queries_per_warp(len(queries), k)) or 1
    resident = _BLOCKS_PER_MULTIPROCESSOR * kernels.gpu.multiprocessors
    blocks = min(resident // groups, -(-len(keys) // (_WARPS * _KEYS)), _MOST_SPLITS // _WARPS)
    return _WARPS * max(1, blocks)


def _scan(
    kernels: Kernels,
    name: str,
    queries: Tensor,
    keys: Tensor,
    k: int,
    splits: int,
    *outputs: Tensor | int,
) -> None:
    (count, width), per_warp = queries.shape, _queries_per_warp(len(queries), k)
    groups, slices = -(-count // per_warp), -(-width // _SLICE)
    queries, keys = dense(queries.float()), dense(keys)
    units = queries.new_empty(groups * per_warp, slices, 2 * _SLICE)
    kernels.launch("split_queries", len(units) // _WARPS, 32 * _WARPS, queries, count, width, units)
    kernels.launch(
        *(name, groups * splits // _WARPS, 32 * _WARPS),
        *(units, count, groups, keys, len(keys), width, splits, *outputs),
        shared_bytes=8 * _WARPS * per_warp * k,
    )
