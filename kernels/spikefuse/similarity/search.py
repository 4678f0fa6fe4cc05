"""The public functions, and their checks."""

import functools

import torch
from torch import Tensor

from spikefuse.arguments import require_integer
from spikefuse.errors import InputError
from spikefuse.runtime import Source
from spikefuse.similarity import cpu, plain
from spikefuse.similarity import fused as cuda
from spikefuse.similarity.ranks import TopK, top_k_by_tiles
from spikefuse.stepping.memory import require_memory
from spikefuse.tensors import (
    FLOATS,
    Fused,
    Kernels,
    cpu_kernels_for,
    dense,
    kernels_for,
    on_cpu,
    require_tensor,
)

_MOST = 2**31 - 1


def cosine_scores(queries: Tensor, keys: Tensor, *, fused: Fused = "auto") -> Tensor:
    """float32 [queries, keys] of q.k / sqrt(max(|q|², 1e-36) * max(|k|², 1e-36))."""
    _check(queries, keys)
    if on_cpu(keys.device):
        module = cpu_kernels_for(cpu.SOURCE, fused)
        return cpu.scores(module, queries, keys) if module else plain.scores(queries, keys)
    kernels = _kernels(queries, keys, 0, fused)
    return cuda.scores(kernels, queries, keys) if kernels else plain.scores(queries, keys)


def cosine_top_k(queries: Tensor, keys: Tensor, k: int, *, fused: Fused = "auto") -> TopK:
    """Each query's `k` best keys by falling score, with ties to the lower index.

    A NaN score is never chosen. Places that no key fills hold the index -1 and the score -inf.
    """
    _check(queries, keys)
    k = require_integer("k", k, 0, _MOST)
    if on_cpu(keys.device):
        require_memory("the result", 12 * k * len(queries))
        if module := cpu_kernels_for(cpu.SOURCE, fused):
            return cpu.top_k(module, queries, keys, k)
        return top_k_by_tiles(plain.scores, queries, keys, k)
    in_heaps = 0 < k <= cuda.MOST_IN_HEAP
    kernels = _kernels(queries, keys, k if in_heaps else 0, fused)
    if kernels and in_heaps:
        return cuda.top_k(kernels, queries, keys, k)
    if kernels:
        require_memory("the result", 12 * k * len(queries), kernels.gpu)
        return top_k_by_tiles(
            functools.partial(cosine_scores, fused=fused), queries, dense(keys), k
        )
    return top_k_by_tiles(plain.scores, queries, keys, k)


def kernel_sources(
    queries: int, width: int, k: int, keys: torch.dtype = torch.float32, device: str = "cuda"
) -> list[Source]:
    """For this many queries; `k` is 0 for scores alone."""
    return [cpu.SOURCE if device == "cpu" else cuda.source(queries, width, k, keys)]


def _check(queries: Tensor, keys: Tensor) -> None:
    require_tensor("queries", queries, FLOATS, ("queries", "width"))
    require_tensor("keys", keys, FLOATS, ("keys", queries.shape[1]), queries.device)
    if not queries.shape[1]:
        raise InputError("vectors need a width of at least 1")
    if max(*keys.shape, len(queries)) > _MOST:
        raise InputError(f"there may be at most {_MOST:,} queries, keys and values in a vector")


def _kernels(queries: Tensor, keys: Tensor, k: int, fused: Fused) -> Kernels | None:
    return kernels_for(cuda.source(len(queries), keys.shape[1], k, keys.dtype), keys.device, fused)
