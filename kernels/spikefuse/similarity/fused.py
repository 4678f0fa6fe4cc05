"""Launches of search.cu."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from spikefuse.runtime import Source, struct_packer
from spikefuse.similarity.ranks import TopK
from spikefuse.tensors import C_TYPES, Kernels, dense

# As in the kernels.
_WARPS, _KEYS, _SLICE, _BLOCKS_PER_MULTIPROCESSOR = 4, 32, 16, 4
_LISTS_PER_THREAD, _MOST_SPLITS = 4, 4096

_HEAP_ENTRIES = 2048  # of one warp, so that a block fits the shared memory of every GPU
MOST_IN_HEAP = _HEAP_ENTRIES // 8

_SOURCE = Source(Path(__file__).with_name("search.cu"))
_Search = struct_packer(_SOURCE.path, "Search")
_WriteScores = struct_packer(_SOURCE.path, "write_scores")
_ListBest = struct_packer(_SOURCE.path, "list_best")


def source(queries: int, width: int, k: int, keys: torch.dtype) -> Source:
    return _specialised(_queries_per_warp(queries, k), width % 4 == 0, keys)


def scores(kernels: Kernels, queries: Tensor, keys: Tensor) -> Tensor:
    result = queries.new_empty(len(queries), len(keys), dtype=torch.float32)
    _scan(kernels, queries, keys, 0, _splits(kernels, queries, keys, 0), result)
    return result


def top_k(kernels: Kernels, queries: Tensor, keys: Tensor, k: int) -> TopK:
    count, splits = len(queries), _splits(kernels, queries, keys, k)
    lists = queries.new_empty(count, k, splits, dtype=torch.int64)
    _scan(kernels, queries, keys, k, splits, lists)
    best = TopK(queries.new_empty(count, k, dtype=torch.float32), lists.new_empty(count, k))
    threads = 32 * -(-splits // (32 * _LISTS_PER_THREAD))
    kernels.launch("merge_lists", count, threads, lists, splits, k, *best)
    return best


@functools.cache
def _specialised(per_warp: int, whole: bool, keys: torch.dtype) -> Source:
    return _SOURCE.specialised(QUERIES=per_warp, WHOLE_QUADS=int(whole), KEY=C_TYPES[keys])


def _queries_per_warp(queries: int, k: int) -> int:
    return next((n for n in (32, 16) if 2 * queries > n and n * k <= _HEAP_ENTRIES), 8)


def _splits(kernels: Kernels, queries: Tensor, keys: Tensor, k: int) -> int:
    """How many warps share the keys for one query: enough to fill the GPU once."""
    groups = -(-len(queries) // _queries_per_warp(len(queries), k)) or 1
    resident = _BLOCKS_PER_MULTIPROCESSOR * kernels.gpu.multiprocessors
    blocks = min(resident // groups, -(-len(keys) // (_WARPS * _KEYS)), _MOST_SPLITS // _WARPS)
    return _WARPS * max(1, blocks)


def _scan(
    kernels: Kernels, queries: Tensor, keys: Tensor, k: int, splits: int, output: Tensor
) -> None:
    """Writes all scores if `k` is 0, and otherwise each warp's list of its k best."""
    (count, width), per_warp = queries.shape, _queries_per_warp(len(queries), k)
    groups, slices = -(-count // per_warp), -(-width // _SLICE)
    queries, keys = dense(queries.float()), dense(keys)
    units = queries.new_empty(groups * per_warp, slices, 2 * _SLICE)
    kernels.launch("split_queries", len(units) // _WARPS, 32 * _WARPS, queries, count, width, units)
    search = _Search(
        units=units,
        queries=count,
        groups=groups,
        keys=keys,
        key_count=len(keys),
        width=width,
        splits=splits,
    )
    if k:
        name, arguments = "list_best", _ListBest(search=search, lists=output, k=k)
    else:
        name, arguments = "write_scores", _WriteScores(search=search, scores=output)
    blocks, heap_bytes = groups * splits // _WARPS, 8 * _WARPS * per_warp * k
    kernels.launch(name, blocks, 32 * _WARPS, arguments, shared_bytes=heap_bytes)
