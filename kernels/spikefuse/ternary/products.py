"""Packed weights times activations."""

import functools
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.arguments import require_instance
from spikefuse.errors import InputError
from spikefuse.runtime import Source
from spikefuse.tensors import C_TYPES, FLOATS, Fused, dense, kernels_for, require_tensor
from spikefuse.ternary.packing import Packed

_SPAN, _GENERAL_THREADS = 128, 128  # as in the kernels
_WEIGHTS_AT_ONCE = 1 << 20


class _Shape(NamedTuple):
    """Of a block's work, in a kernel for tensor cores."""

    kernel: str
    tiles: int  # of 16 rows
    warps: int
    octets: int = 1  # of vectors
    depth: int = 1  # spans that a warp has in flight


_FOR_ONE = _Shape("vector", 1, 5)
_FOR_8, _FOR_16 = _Shape("tiled", 2, 5, 1, 2), _Shape("tiled", 2, 5, 2)
_FOR_MORE = _Shape("tiled", 2, 4, 4)


def linear(x: Tensor, weights: Packed, *, fused: Fused = "auto") -> Tensor:
    """x [..., columns] times the transposed weights, as [..., rows] in the dtype of x."""
    require_instance("weights", weights, Packed)
    rows, columns, device = weights.rows, weights.columns, weights.words.device
    require_tensor("x", x, FLOATS, device=device)
    if x.shape[-1:] != (columns,):
        raise InputError(f"`x` must have shape [..., {columns}], not {list(x.shape)}")
    vectors = x.shape[:-1].numel()
    source = kernel_source(columns, weights.group_size, vectors, x.dtype)
    if not (kernels := kernels_for(source, device, fused)):
        return _plain(x, weights)

    x, y = dense(x), x.new_empty(*x.shape[:-1], rows)
    operands = (weights.words, weights.scales, rows, columns, weights.group_size, x, vectors, y)
    if shape := _shape(columns, weights.group_size, vectors):
        blocks = -(-rows // (16 * shape.tiles)) * -(-vectors // (8 * shape.octets))
        kernels.launch(f"{shape.kernel}_product", blocks, 32 * shape.warps, *operands)
    else:
        blocks = -(-32 * rows * vectors // _GENERAL_THREADS)
        kernels.launch("general_product", blocks, _GENERAL_THREADS, *operands)
    return y


def matmul(weights: Packed, b: Tensor, *, fused: Fused = "auto") -> Tensor:
    """The weights times a vector [columns] or a matrix [columns, n], as `torch.matmul`."""
    require_instance("weights", weights, Packed)
    shape = (weights.columns,) if getattr(b, "ndim", 0) == 1 else (weights.columns, "n")
    require_tensor("b", b, FLOATS, shape, weights.words.device)
    return linear(b.t(), weights, fused=fused).t()


def kernel_source(columns: int, group_size: int, vectors: int, dtype: torch.dtype) -> Source:
    return _specialised(_shape(columns, group_size, vectors), dtype)


def _shape(columns: int, group_size: int, vectors: int) -> _Shape | None:
    """None for a matrix that the tensor cores cannot take."""
    if columns % 32 or (group_size % _SPAN and group_size < columns):
        return None
    if vectors == 1 and columns % 64 == 0:
        return _FOR_ONE
    return _FOR_8 if vectors <= 8 else _FOR_16 if vectors <= 16 else _FOR_MORE


@functools.cache
def _specialised(shape: _Shape | None, dtype: torch.dtype) -> Source:
    name = shape.kernel if shape else "general"
    source = Source(Path(__file__).with_name(f"{name}.cu")).specialised(SCALAR=C_TYPES[dtype])
    if not shape:
        return source
    return source.specialised(
        OCTETS=shape.octets, TILES=shape.tiles, WARPS=shape.warps, DEPTH=shape.depth
    )


def _plain(x: Tensor, weights: Packed) -> Tensor:
    """In float64, so that neither TF32 nor autocast plays a part; a few rows at a time."""
    y, wide = x.new_empty(*x.shape[:-1], weights.rows), x.double()
    length = max(1, _WEIGHTS_AT_ONCE // max(1, weights.columns))
    for start in range(0, weights.rows, length):
        rows = slice(start, start + length)
        part = Packed(
            weights.words[rows], weights.scales[rows], weights.columns, weights.group_size
        )
        y[..., rows] = wide @ part.unpacked().double().T
    return y
