"""The stock and the fused products, and the call that all arms share."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fusebench.api.workload import Arrays
from fusebench.workloads.common.graphs import Call, graphed
from fusebench.workloads.common.onednn import packed_linear
from fusebench.workloads.ternary.parameters import Parameters
from spikefuse.runtime import Source
from spikefuse.ternary import Packed, kernel_sources, linear

Layer = Callable[[Tensor], Tensor]


def through_layers(make: Callable[[Packed], Layer], inputs: Arrays, parameters: Parameters) -> Call:
    x, shape = inputs["x"], (parameters.columns, parameters.group_size)
    stored = zip(parameters.fields, inputs["words"], inputs["scales"], strict=True)
    layers = {field: make(Packed(words, scales, *shape)) for field, words, scales in stored}
    return graphed(lambda: {field: layer(x) for field, layer in layers.items()}, x.device.type)


def prepare_unpacked(inputs: Arrays, parameters: Parameters) -> Call:
    def make(weights: Packed) -> Layer:
        return partial(torch.nn.functional.linear, weight=weights.unpacked().to(inputs["x"].dtype))

    return through_layers(make, inputs, parameters)


def prepare_onednn(inputs: Arrays, parameters: Parameters) -> Call:
    def make(weights: Packed) -> Layer:
        return packed_linear(weights.unpacked().to(inputs["x"].dtype))

    return through_layers(make, inputs, parameters)


def prepare_int4(inputs: Arrays, parameters: Parameters) -> Call:
    """torch takes a weight as (code - 8) * scale + zero."""

    def make(weights: Packed) -> Layer:
        codes = torch._convert_weight_to_int4pack_for_cpu(weights.signs().int() + 8, 1)
        scales = weights.scales.T.to(inputs["x"].dtype)
        with_zeros = torch.stack([scales, torch.zeros_like(scales)], dim=2)
        return lambda x: torch._weight_int4pack_mm_for_cpu(x, codes, weights.group_size, with_zeros)

    return through_layers(make, inputs, parameters)


def prepare_fused(inputs: Arrays, parameters: Parameters) -> Call:
    return through_layers(
        lambda weights: partial(linear, weights=weights, fused=True), inputs, parameters
    )


def kernels(device: str, columns: int, group_size: int, vectors: int, dtype: str) -> list[Source]:
    return kernel_sources(columns, group_size, vectors, getattr(torch, dtype), device)
