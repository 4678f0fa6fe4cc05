"""Packed weights times activations."""

import functools
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from spikefuse.arguments import require_instance
from spikefuse.errors import InputError
from spikefuse.runtime import CpuModule, Source, struct_packer
from spikefuse.tensors import (
    C_TYPES,
    FLOATS,
    Fused,
    cpu_kernels_for,
    dense,
    kernels_for,
    on_cpu,
    require_tensor,
)
from spikefuse.tensors.scratch import call_with_scratch
from spikefuse.ternary.packing import Packed

_SPAN, _ROWS, _GENERAL_THREADS, _MOST_VECTOR_WARPS = 128, 16, 128, 18  # as in the kernels
_WEIGHTS_AT_ONCE = 1 << 20

# By octets of vectors in a block of tiled.cu: its warps, and the spans in a warp's turn.
_TILES, _TILED = 2, {1: (5, 2), 2: (5, 1), 4: (4, 1)}

_Product = struct_packer(Path(__file__).with_name("product.cuh"), "Product")
_CPU_SOURCE = Source(Path(__file__).with_name("product.cpp"))
_CpuProduct = struct_packer(_CPU_SOURCE.path, "CpuProduct")


class _Plan(NamedTuple):
    kernel: str
    warps: int
    rows: int  # of a block
    octets: int = 1  # of its vectors


def linear(x: Tensor, weights: Packed, *, fused: Fused = "auto") -> Tensor:
    """x [..., columns] times the transposed weights, as [..., rows] in the dtype of x."""
    require_instance("weights", weights, Packed)
    rows, columns, device = weights.rows, weights.columns, weights.words.device
    require_tensor("x", x, FLOATS, device=device)
    if x.shape[-1:] != (columns,):
        raise InputError(f"`x` must have shape [..., {columns}], not {list(x.shape)}")
    if on_cpu(device):
        module = cpu_kernels_for(_CPU_SOURCE, fused)
        return _on_cpu(module, x, weights) if module else _plain(x, weights)

    vectors = x.shape[:-1].numel()
    plan = _plan(columns, weights.group_size, vectors)
    if not (kernels := kernels_for(_source(plan, x.dtype), device, fused)):
        return _plain(x, weights)

    x, y = dense(x), x.new_empty(*x.shape[:-1], rows)
    product = _Product(
        words=weights.words,
        scales=weights.scales,
        rows=rows,
        columns=columns,
        group_size=weights.group_size,
        x=x,
        vectors=vectors,
        y=y,
    )
    if plan:
        blocks = -(-rows // plan.rows) * -(-vectors // (8 * plan.octets))
        kernels.launch(f"{plan.kernel}_product", blocks, 32 * plan.warps, product, early=True)
    else:
        blocks = -(-32 * rows * vectors // _GENERAL_THREADS)
        kernels.launch("general_product", blocks, _GENERAL_THREADS, product)
    return y


def matmul(weights: Packed, b: Tensor, *, fused: Fused = "auto") -> Tensor:
    """The weights times a vector [columns] or a matrix [columns, n], as `torch.matmul`."""
    require_instance("weights", weights, Packed)
    shape = (weights.columns,) if getattr(b, "ndim", 0) == 1 else (weights.columns, "n")
    require_tensor("b", b, FLOATS, shape, weights.words.device)
    return linear(b.t(), weights, fused=fused).t()


def kernel_sources(
    columns: int, group_size: int, vectors: int, dtype: torch.dtype, device: str = "cuda"
) -> list[Source]:
    return [_CPU_SOURCE if device == "cpu" else _source(_plan(columns, group_size, vectors), dtype)]


def _on_cpu(module: CpuModule, x: Tensor, weights: Packed) -> Tensor:
    rows, leading = weights.rows, x.shape[:-1]
    x, y = dense(x), x.new_empty(*leading, rows)
    product = _CpuProduct(
        words=weights.words,
        scales=weights.scales,
        rows=rows,
        columns=weights.columns,
        group_size=weights.group_size,
        x=x,
        vectors=leading.numel(),
        y=y,
        format=FLOATS.index(x.dtype),
    )
    call_with_scratch(module, "ternary_product", product)
    return y


def _plan(columns: int, group_size: int, vectors: int) -> _Plan | None:
    """None for a matrix that the tensor cores cannot take."""
    if columns % 32 or (group_size % _SPAN and group_size < columns):
        return None
    warps = -(-columns // (4 * _SPAN))
    if vectors == 1 and columns % 64 == 0 and 0 < warps <= _MOST_VECTOR_WARPS:
        return _Plan("vector", warps, _ROWS)
    octets = 1 if vectors <= 8 else 2 if vectors <= 16 else 4
    return _Plan("tiled", _TILED[octets][0], _ROWS * _TILES, octets)


@functools.cache
def _source(plan: _Plan | None, dtype: torch.dtype) -> Source:
    name = plan.kernel if plan else "general"
    source = Source(Path(__file__).with_name(f"{name}.cu")).specialised(SCALAR=C_TYPES[dtype])
    if not plan or name == "vector":
        return source
    depth = _TILED[plan.octets][1]
    return source.specialised(OCTETS=plan.octets, TILES=_TILES, WARPS=plan.warps, DEPTH=depth)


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
