"""oneDNN's product with a matrix that it packed ahead, as torch.compile does for frozen ones."""

from collections.abc import Callable

import torch
from torch import Tensor


def packed_linear(weights: Tensor) -> Callable[[Tensor], Tensor]:
    """For CPU tensors. A 16-bit dtype that the processor lacks goes through float32."""
    ops, dtype = torch.ops.mkldnn, weights.dtype
    native = {
        torch.bfloat16: ops._is_mkldnn_bf16_supported(),
        torch.float16: ops._is_mkldnn_fp16_supported(),
    }
    if not native.get(dtype, True):
        wide = packed_linear(weights.float())
        return lambda x: wide(x.float()).to(dtype)
    # Told the number of vectors, it would choose a slower layout for a single one.
    packed, product = ops._reorder_linear_weight(weights, None), ops._linear_pointwise.default
    return lambda x: product(x, packed, None, "none", [], "")
