"""Copies of the master weights, rounded and reordered for the kernels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.handles import new_handle
from spikefuse.errors import InputError

Fill = Callable[[Tensor, Tensor], None]  # (masters, copy)

_optimizer_steps = 0


def _count_step(*_hook_arguments: object) -> None:
    global _optimizer_steps
    _optimizer_steps += 1


# Fused optimizers write their parameters without raising the tensors' version counters.
register_optimizer_step_post_hook(_count_step)


@dataclass
class _Copy:
    values: Tensor
    stamp: tuple[int, ...] | None = None


class Shadow:
    """Pass this in place of `weights` when they stay the same for many calls.

    It refreshes itself after an optimizer step, an in-place edit or `load_state_dict`, and once
    in each captured graph. After a write that torch cannot see, such as one through `.data` or
    NumPy, call `invalidate`.
    """

    def __init__(self, weights: Tensor, connectivity: Connectivity) -> None:
        if not isinstance(weights, Tensor):
            raise InputError(f"weights must be a tensor, not {type(weights).__name__}")
        if weights.is_inference():
            raise InputError("weights were made in inference mode, where edits cannot be tracked")
        self.weights = weights
        self.connectivity = connectivity
        self.handle = new_handle(self)
        self._invalidations = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, handle=new_handle(self))  # the copied one names the original

    def invalidate(self) -> None:
        self._invalidations += 1

    def copy(
        self, layout: Hashable, size: int, dtype: torch.dtype, fill: Fill, capture_id: int
    ) -> Tensor:
        """For backends: the weights in `layout`, filled anew if they may have changed."""
        weights = self.weights
        copy = self.connectivity.derived(
            layout, lambda: _Copy(weights.new_empty(size, dtype=dtype)), owner=self
        )
        stamp = (
            weights._version,
            weights.data_ptr(),
            _optimizer_steps,
            self._invalidations,
            capture_id,
        )
        if copy.stamp != stamp:
            fill(weights.detach().contiguous(), copy.values)
            copy.stamp = stamp
        return copy.values
