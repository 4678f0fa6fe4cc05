"""Packed weights times activations."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from spikefuse.arguments import require_instance
from spikefuse.errors import InputError
from spikefuse.runtime import CpuModule, Gpu, KernelError, Source, find_gpu, struct_packer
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
from spikefuse.tensors.scratch import call_with_scratch
from spikefuse.ternary.packing import Packed
from spikefuse.ternary.plans import SPAN, Plan, candidates, choose, source_of
from spikefuse.ternary.tensor_maps import tensor_map

_WEIGHTS_AT_ONCE = 1 << 20
_PADDING = bytes(48)  # as in warpgroups.cu

_Product = struct_packer(Path(__file__).with_name("product.cuh"), "Product")
_CPU_SOURCE = Source(Path(__file__).with_name("product.cpp"))
_CpuProduct = struct_packer(_CPU_SOURCE.path, "CpuProduct")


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
    if fused is False:
        return _plain(x, weights)

    vectors = x.shape[:-1].numel()
    plan = choose(rows, columns, weights.group_size, vectors, x.dtype, _gpu(device.index or 0))
    kernels = kernels_for(source_of(plan, x.dtype), device, fused)
    return _on_gpu(kernels, plan, x, weights) if kernels else _plain(x, weights)


def matmul(weights: Packed, b: Tensor, *, fused: Fused = "auto") -> Tensor:
    """The weights times a vector [columns] or a matrix [columns, n], as `torch.matmul`."""
    require_instance("weights", weights, Packed)
    shape = (weights.columns,) if getattr(b, "ndim", 0) == 1 else (weights.columns, "n")
    require_tensor("b", b, FLOATS, shape, weights.words.device)
    return linear(b.t(), weights, fused=fused).t()


def kernel_sources(
    columns: int, group_size: int, vectors: int, dtype: torch.dtype, device: str = "cuda"
) -> list[Source]:
    """For more than 16 vectors, a call loads the one of these that suits its number of rows."""
    if device == "cpu":
        return [_CPU_SOURCE]
    return [source_of(x, dtype) for x in candidates(columns, group_size, vectors, dtype, _gpu(0))]


@functools.cache
def _gpu(index: int) -> Gpu | None:
    try:
        return find_gpu(index)
    except KernelError:  # loading a module reports the cause
        return None


def _on_gpu(kernels: Kernels, plan: Plan, x: Tensor, weights: Packed) -> Tensor:
    rows, columns, vectors = weights.rows, weights.columns, x.shape[:-1].numel()
    x, y = dense(x), x.new_empty(*x.shape[:-1], rows)
    arguments = _Product(
        words=weights.words,
        scales=weights.scales,
        rows=rows,
        columns=columns,
        group_size=weights.group_size,
        x=x,
        vectors=vectors,
        y=y,
    )
    blocks = plan.tiles(rows, vectors)
    if plan.kernel == "warpgroups":
        blocks, index = min(blocks, kernels.gpu.multiprocessors), kernels.gpu.index
        of_x = tensor_map(x.data_ptr(), 2, (vectors, columns), (plan.vectors, SPAN // 2), index)
        of_words = tensor_map(
            weights.words.data_ptr(), 4, (rows, columns // 16), (plan.rows, SPAN // 16), index
        )
        of_y = tensor_map(y.data_ptr(), 2, (vectors, rows), (plan.vectors, 64), index)
        arguments += _PADDING + of_x + of_words + of_y
    name, early = f"{plan.kernel}_product", plan.kernel != "general"
    kernels.launch(
        name, blocks, plan.threads, arguments, shared_bytes=plan.shared_bytes, early=early
    )
    return y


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
