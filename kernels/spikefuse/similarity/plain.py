"""Scores in stock torch: the reference, and the path where no kernel loads."""

import torch
from torch import Tensor

_EPSILON = 1e-36  # as in scores.cuh
_VALUES_AT_ONCE = 1 << 20


def scores(queries: Tensor, keys: Tensor) -> Tensor:
    """In float64, so that equal keys tie wherever they lie, and TF32 plays no part."""
    result = queries.new_empty(len(queries), len(keys), dtype=torch.float32)
    units = queries.double() * _inverse_norms(queries.double())[:, None]
    length = max(256, _VALUES_AT_ONCE // max(queries.shape))
    for start in range(0, len(keys), length):
        part = keys[start : start + length].double()
        result[:, start : start + length] = (units @ part.T).mul_(_inverse_norms(part))
    return result


def _inverse_norms(vectors: Tensor) -> Tensor:
    squares = torch.linalg.vector_norm(vectors, dim=1).square()
    return torch.where(squares.float().isfinite(), squares.clamp(min=_EPSILON).rsqrt(), torch.nan)
