"""Round as TF32 does, wherever torch's switches let stock code use it.

cuDNN and cuBLAS choose by shape and layout whether they do. A baseline that happens to be exact
must not make the same operator wrong in another layout.
"""

import re
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_CONVOLUTION = re.compile(r"conv(_transpose)?\dd|convolution")
_PRODUCT = re.compile(r"linear|_*r?matmul_*|b?mm")
_DROPPED_BITS = 13  # of float32's 23


class AsInTf32(TorchFunctionMode):
    def __init__(self, device_type: str = "cuda") -> None:
        super().__init__()
        self._device_type, self.was_used = device_type, False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if _may_use_tf32(getattr(func, "__name__", "")):
            args = *map(self._rounded, args[:2]), *args[2:]
        return func(*args, **kwargs or {})

    def _rounded(self, x: Any) -> Any:
        is_dense = isinstance(x, torch.Tensor) and x.layout == torch.strided
        if not (is_dense and (x.dtype, x.device.type) == (torch.float32, self._device_type)):
            return x
        self.was_used = True
        bits = x.detach().view(torch.int32) + (1 << _DROPPED_BITS - 1) & -(1 << _DROPPED_BITS)
        return x + (bits.view(torch.float32) - x.detach()).nan_to_num(0, 0, 0)  # keeps its gradient


def _may_use_tf32(name: str) -> bool:
    backends: Any = torch.backends
    if _CONVOLUTION.fullmatch(name):
        return bool(backends.cudnn.enabled and backends.cudnn.conv.fp32_precision == "tf32")
    return bool(_PRODUCT.fullmatch(name) and backends.cuda.matmul.fp32_precision == "tf32")
