"""Calls of search.cpp."""

from pathlib import Path

import torch
from torch import Tensor

from spikefuse.runtime import CpuModule, Source, struct_packer
from spikefuse.similarity.ranks import TopK
from spikefuse.tensors import FLOATS, dense
from spikefuse.tensors.scratch import call_with_scratch

SOURCE = Source(Path(__file__).with_name("search.cpp"))
_CpuSearch = struct_packer(SOURCE.path, "CpuSearch")


def scores(module: CpuModule, queries: Tensor, keys: Tensor) -> Tensor:
    result = queries.new_empty(queries.shape[0], keys.shape[0], dtype=torch.float32)
    _call(module, "write_scores", queries, keys, result, None)
    return result


def top_k(module: CpuModule, queries: Tensor, keys: Tensor, k: int) -> TopK:
    indices = queries.new_empty(queries.shape[0], k, dtype=torch.int64)
    best = TopK(torch.empty_like(indices, dtype=torch.float32), indices)
    _call(module, "list_best", queries, keys, *best)
    return best


def _call(
    module: CpuModule,
    name: str,
    queries: Tensor,
    keys: Tensor,
    scores: Tensor,
    indices: Tensor | None,
) -> None:
    queries, keys = dense(queries.float()), dense(keys)
    search = _CpuSearch(
        queries=queries,
        query_count=queries.shape[0],
        keys=keys,
        key_count=keys.shape[0],
        width=keys.shape[1],
        format=FLOATS.index(keys.dtype),
        scores=scores,
        indices=indices,
        k=scores.shape[1],
    )
    call_with_scratch(module, name, search)
