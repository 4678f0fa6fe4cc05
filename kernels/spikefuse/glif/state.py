"""What goes into a sequence of steps, and what comes out."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class State(NamedTuple):
    """Float32 under any autocast, but for the int32 `refractory`. All zero is a network at rest."""

    # [batch, delay steps * neurons], 0 or 1, the latest step first; then any delayed input counts
    spikes: Tensor
    voltage: Tensor  # [batch, neurons]; rest is 0 and the threshold 1
    rise: Tensor  # [batch, neurons, receptors]
    current: Tensor  # [batch, neurons, receptors]
    adaptation: Tensor  # [batch, neurons, 2], the after-spike currents; it has no gradient
    refractory: Tensor  # [batch, neurons], steps left

    @staticmethod
    def shapes(batch: int, neurons: int, slots: int, receptors: int) -> list[tuple[int, ...]]:
        cells = (batch, neurons)
        by_receptor = (*cells, receptors)
        return [(batch, slots * neurons), cells, by_receptor, by_receptor, (*cells, 2), cells]

    @classmethod
    def at_rest(cls, shapes: list[tuple[int, ...]], like: Tensor) -> "State":
        return cls._make(like.new_zeros(()).expand(shape) for shape in shapes).to(like.dtype)

    def to(self, target: torch.dtype | torch.device | str) -> "State":
        """On another device, or in another floating type."""
        floating = [x.to(target) for x in self[:-1]]
        return State._make([*floating, self.refractory.to(floating[1].device, torch.int32)])

    def detach(self) -> "State":
        """To go on from here without backpropagating into what came before."""
        return State._make(x.detach() for x in self)


torch.serialization.add_safe_globals([State])  # so that a checkpoint may hold one


class Activity(NamedTuple):
    """Gradients flow through every field."""

    spikes: Tensor | None  # [steps, batch, neurons] in the compute dtype, if recorded
    voltages: Tensor | None  # the same
    rates_hz: Tensor  # [batch, neurons]
    voltage_penalty: Tensor  # [batch, neurons], the mean over the steps
    state: State


class Totals(NamedTuple):
    """`Activity` before its sums over the steps become means."""

    spikes: Tensor | None
    voltages: Tensor | None
    counts: Tensor
    penalty: Tensor
    state: State

    def means(self, steps: int, dt_ms: float) -> Activity:
        rates_hz = self.counts * (1000 / (steps * dt_ms))
        return Activity(self.spikes, self.voltages, rates_hz, self.penalty / steps, self.state)


@dataclass(frozen=True)
class Sequence:
    """A checked request. Pathways come in one order everywhere: recurrent, then each input."""

    steps: int
    dtype: torch.dtype  # to compute in
    counts: tuple[Tensor, ...]  # [steps, batch, sources] for each input
    forced: Tensor | None  # [steps, batch, neurons], bool
    record_spikes: bool
    record_voltages: bool
