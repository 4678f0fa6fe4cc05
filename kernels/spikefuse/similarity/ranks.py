"""Top-k of any size, from one tile of scores at a time.

A *rank* is an int64 that orders (score, index) pairs as the result does; search.cu has the same.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_EMPTY = -(2**63)
_MAGNITUDE, _LOW = 0x7FFFFFFF, 0xFFFFFFFF
_QUERIES_AT_ONCE, _SCORES_AT_ONCE = 256, 1 << 22


class TopK(NamedTuple):
    scores: Tensor  # float32 [queries, k]
    indices: Tensor  # int64 [queries, k]


def top_k_by_tiles(
    scores_of: Callable[[Tensor, Tensor], Tensor], queries: Tensor, keys: Tensor, k: int
) -> TopK:
    best = queries.new_full((len(queries), k), _EMPTY, dtype=torch.int64)
    for first in range(0, len(queries) if k else 0, _QUERIES_AT_ONCE):
        rows = slice(first, first + _QUERIES_AT_ONCE)
        length = max(k, _SCORES_AT_ONCE // len(queries[rows]))
        for start in range(0, len(keys), length):
            ranks = _ranks(scores_of(queries[rows], keys[start : start + length]), start)
            best[rows] = torch.cat([best[rows], ranks], dim=1).topk(k).values
    empty = best == _EMPTY
    scores = _ordered((best >> 32).int()).view(torch.float32)
    return TopK(scores.masked_fill_(empty, -torch.inf), (~best & _LOW).masked_fill_(empty, -1))


def _ranks(scores: Tensor, first_index: int) -> Tensor:
    indices = torch.arange(first_index, first_index + scores.shape[1], device=scores.device)
    bits = (scores + 0.0).view(torch.int32)  # the sum turns -0 into 0
    ranks = _ordered(bits).long().bitwise_left_shift_(32).bitwise_or_(~indices & _LOW)
    return ranks.masked_fill_(scores.isnan(), _EMPTY)


def _ordered(bits: Tensor) -> Tensor:
    """Turns the bits of floats into integers of the same order, and back."""
    return bits ^ (bits >> 31 & _MAGNITUDE)
