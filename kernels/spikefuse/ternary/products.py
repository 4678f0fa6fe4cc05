"""Packed weights times activations."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from spikefuse.arguments import require_instance
from spikefuse.errors import InputError
from spikefuse.runtime import Source
from spikefuse.tensors import C_TYPES, FLOATS, Fused, dense, kernels_for, require_tensor
from spikefuse.ternary.packing import Packed

_SPAN, _GENERAL_THREADS = 128, 128  # as in the kernels
_WEIGHTS_AT_ONCE = 1 << 20

# By octets of vectors in a block: its tiles of 16 rows, its warps, and the spans in a warp's turn.
_SHAPES = {1: (2, 5, 4), 2: (2, 5, 2), 4: (2, 4, 1)}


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
    if octets := _octets(columns, weights.group_size, vectors):
        tiles, warps, _ = _SHAPES[octets]
        blocks = -(-rows // (16 * tiles)) * -(-vectors // (8 * octets))
        kernels.launch("tiled_product", blocks, 32 * warps, *operands)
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
    return _specialised(_octets(columns, group_size, vectors), dtype)


def _octets(columns: int, group_size: int, vectors: int) -> int:
    """0 for a matrix that the tensor cores cannot take."""
    if columns % 32 or (group_size % _SPAN and group_size < columns):
        return 0
    return 1 if vectors <= 8 else 2 if vectors <= 16 else 4


@functools.cache
def _specialised(octets: int, dtype: torch.dtype) -> Source:
    name = "tiled.cu" if octets else "general.cu"
    source = Source(Path(__file__).with_name(name)).specialised(SCALAR=C_TYPES[dtype])
    if not octets:
        return source
    tiles, warps, depth = _SHAPES[octets]
    return source.specialised(OCTETS=octets, TILES=tiles, WARPS=warps, DEPTH=depth)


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
