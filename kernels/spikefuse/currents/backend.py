"""What the plain, CPU and CUDA implementations have in common."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from spikefuse.currents.shadow import Fill, Shadow


class Operands(NamedTuple):
    """Checked and contiguous. Without a shadow, backends read the masters as they are now."""

    spikes: Tensor
    weights: Tensor
    basis: Tensor
    shadow: Shadow | None

    def reordered(
        self, layout: Hashable, size: int, dtype: torch.dtype, fill: Fill, capture_id: int = 0
    ) -> Tensor:
        """The weights as `fill` lays them out: kept by the shadow, or made for this call."""
        if self.shadow is not None:
            return self.shadow.copy(layout, size, dtype, fill, capture_id)
        copy = self.weights.new_empty(size, dtype=dtype)
        fill(self.weights, copy)
        return copy


class Backend(Protocol):
    def forward(self, operands: Operands) -> Tensor: ...

    def backward(
        self, operands: Operands, upstream: Tensor, for_spikes: bool, for_weights: bool
    ) -> tuple[Tensor | None, Tensor | None]: ...
