"""The ways to search."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fusebench.api.workload import Arrays
from fusebench.workloads.common.onednn import packed_linear
from spikefuse.runtime import Source
from spikefuse.similarity import cosine_top_k, kernel_sources

# A larger matrix would leave the cache, and take fresh pages in each call.
_SCORES_AT_ONCE = 1 << 22


def search_stock(query_vectors: Tensor, key_vectors: Tensor, k: int) -> Arrays:
    return _top_k(query_vectors, normalize(key_vectors), k)


def prepare_prenormalised(key_vectors: Tensor, k: int) -> Callable[..., Arrays]:
    units = normalize(key_vectors)
    return lambda query_vectors: _top_k(query_vectors, units, k)


def prepare_onednn(key_vectors: Tensor, queries: int, k: int) -> Callable[..., Arrays]:
    tiles = normalize(key_vectors).split(max(k, _SCORES_AT_ONCE // queries))
    products = [packed_linear(tile) for tile in tiles]

    def search(query_vectors: Tensor) -> Arrays:
        units, scores, indices = normalize(query_vectors), [], []
        for number, (tile, product) in enumerate(zip(tiles, products, strict=True)):
            best = product(units).topk(min(k, len(tile)))
            scores.append(best.values)
            indices.append(best.indices + number * len(tiles[0]) if number else best.indices)
        if len(tiles) == 1:
            return {"scores": scores[0], "indices": indices[0]}
        best = torch.cat(scores, dim=1).topk(k)
        return {"scores": best.values, "indices": torch.cat(indices, dim=1).gather(1, best.indices)}

    return search


def search_fused(query_vectors: Tensor, key_vectors: Tensor, k: int) -> Arrays:
    return cosine_top_k(query_vectors, key_vectors, k, fused=True)._asdict()


def kernels(device: str, queries: int, width: int, k: int) -> list[Source]:
    return kernel_sources(queries, width, k, device=device)


def _top_k(queries: Tensor, unit_keys: Tensor, k: int) -> Arrays:
    scores, indices = (normalize(queries) @ unit_keys.T).topk(k)
    return {"scores": scores, "indices": indices}
