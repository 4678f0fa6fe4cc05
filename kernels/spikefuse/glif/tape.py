"""What the forward pass leaves for the backward pass."""

import math
from collections.abc import Iterable
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

from torch import Tensor

from spikefuse.currents.backend import stored
from spikefuse.glif.state import State

_CELL_FIELDS = len(State._fields) - 1  # all but the spikes, which the bits hold


class Tape(NamedTuple):
    """The backward pass empties the last two lists as it goes, which frees their memory."""

    fired: Tensor  # bits, as history.py lays them out
    blocked: Tensor | None  # the same, for refractory cells
    weights: list[Any]  # of each pathway, or None where they are not needed again
    counts: list[Any]  # of each input, likewise
    voltages: list[Tensor]  # of each step of the last stretch, as one tensor
    starts: list[list[Tensor]]  # the cells' state before each earlier stretch

    def flat(self) -> list[Tensor | None]:
        starts = [x for start in self.starts for x in start]
        return [self.fired, self.blocked, *self.weights, *self.counts, *self.voltages, *starts]

    @classmethod
    def from_flat(cls, flat: Iterable[Any], pathways: int) -> "Tape":
        rest = iter(flat)
        # Saved-tensor hooks may change the strides.
        fired, blocked, *operands, voltages = (
            x if x is None else stored(x) for x in islice(rest, 2 * pathways + 2)
        )
        starts = [list(start) for start in zip(*[rest] * _CELL_FIELDS, strict=True)]
        assert fired is not None and voltages is not None
        return cls(fired, blocked, operands[:pathways], operands[pathways:], [voltages], starts)


def lean_stretches(steps: int, state_steps: int) -> list[range]:
    """The cuts that need least memory, where a state is as large as `state_steps` of voltages.

    While a stretch is replayed, each one before it still holds a state. So each stretch is shorter
    than the one before by that much.
    """
    count = max(1, math.isqrt(steps // state_steps))
    longest = steps // count + state_steps * (count - 1) // 2
    lengths = (longest - state_steps * place for place in range(count - 1))
    return [range(*ends) for ends in pairwise([0, *accumulate(lengths), steps])]
