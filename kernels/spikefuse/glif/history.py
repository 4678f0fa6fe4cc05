"""Spikes as bits, one row for each member of the batch, with time running backwards.

A step's bits lie just below those of the step before, and the initial state's lie on top. So the
columns that the recurrent edges read at any step are one window on a row, and nothing is shifted.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

_WORD_BITS = 32


@dataclass(frozen=True)
class History:
    steps: int
    neurons: int
    slots: int

    @property
    def row_bits(self) -> int:
        return self.window(0) + _whole_words(self.slots * self.neurons)

    def window(self, step: int) -> int:
        """The first bit of the spikes that came before `step`."""
        return _whole_words(self.steps * self.neurons) - step * self.neurons

    def blank(self, batch: int, device: torch.device) -> Tensor:
        return torch.zeros((batch, self.row_bits // 8), dtype=torch.uint8, device=device)

    def starting_from(self, spikes: Tensor) -> Tensor:
        rows = self.blank(len(spikes), spikes.device)
        top = rows[:, self.window(0) // 8 :]
        top.copy_(pack_bits(pad(spikes > 0, (0, 8 * top.shape[1] - spikes.shape[1]))))
        return rows

    def final_spikes(self, rows: Tensor) -> Tensor:
        first, columns = self.window(self.steps), self.slots * self.neurons
        return unpack_bits(rows[:, : (first + columns + 7) // 8])[:, first : first + columns]


def pack_bits(flags: Tensor) -> Tensor:
    """Along the last axis, whose length is a multiple of 8, lowest bit first."""
    return torch.sum(flags.unflatten(-1, (-1, 8)) * _bit_values(flags), -1, dtype=torch.uint8)


def unpack_bits(octets: Tensor) -> Tensor:
    return (octets[..., None] & _bit_values(octets)).flatten(-2) != 0


def _bit_values(like: Tensor) -> Tensor:
    places = torch.arange(8, dtype=torch.uint8, device=like.device)
    return torch.ones_like(places).bitwise_left_shift(places)


def _whole_words(bits: int) -> int:
    return -(-bits // _WORD_BITS) * _WORD_BITS
