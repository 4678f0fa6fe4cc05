"""The spikes of the inputs, as inputs.h draws them.

An input fires on each step with the same chance, so its waits are geometric. Drawing those takes
one draw a spike, and lets each synapse follow its own input without asking any other.
"""

import numpy as np
from numpy.typing import NDArray

from spikefuse.stepping.philox import philox

NEVER = 2**31 - 1 - 255  # after the last step, and still an int32 with any delay


def silences(chance: float) -> NDArray[np.float64]:
    """The chances of 1, 2, 4, ... silent steps in a row, as far as a draw can fall below them."""
    powers = (1 - chance) ** 2.0 ** np.arange(31)
    found: NDArray[np.float64] = powers[: max(1, np.count_nonzero(powers > 2.0**-33))]
    return found


def next_spikes(
    inputs: NDArray[np.integer], first: NDArray[np.integer], powers: NDArray[np.float64], seed: int
) -> NDArray[np.int64]:
    """Each input's next step with a spike, where `first` is 0 or the step after its last."""
    draws = (philox((first, inputs, 0, 2), seed)[0] + 0.5) / 2**32
    silent, waits = np.ones(len(inputs)), np.zeros(len(inputs), np.int64)
    for bit in reversed(range(len(powers))):
        longer = silent * powers[bit]
        silent, waits = np.where(longer > draws, longer, silent), 2 * waits + (longer > draws)
    return np.minimum(first + waits, NEVER)


class Trains:
    """The spikes of some inputs, of which several may be the same, each after its own delay."""

    def __init__(
        self, inputs: NDArray[np.int32], delays: NDArray[np.uint8], chance: float, seed: int
    ) -> None:
        self._inputs, self._delays, self._noise = inputs, delays, (silences(chance), seed)
        self._due = next_spikes(inputs, np.zeros_like(inputs), *self._noise) + delays

    def before(self, stop: int) -> NDArray[np.int64]:
        """Takes those not yet taken, as step << 32 | place, in order."""
        found, places = [self._due[:0]], np.flatnonzero(self._due < stop)
        while len(places):
            due, delays = self._due[places], self._delays[places]
            found.append(due << 32 | places)
            due = next_spikes(self._inputs[places], due - delays + 1, *self._noise) + delays
            self._due[places] = due
            places = places[due < stop]
        return np.sort(np.concatenate(found))
