"""The bound on what spikes do to a silent neuron, taken a window at a time."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SLOWER = 1 + 2**-21  # a decay that outweighs the roundings of a Response
_LARGER = 1 + 2**-10  # likewise for the products that are rounded only once


class Linear(NamedTuple):
    """How far spikes can raise a neuron that has not fired, with the model's rounding allowed for.

    In each step, input <- fast * input + the weights that arrive, and level <- slow * level +
    input. It cannot fire while gain * level stays below 1. `slow` is at least 1/4, since a peak
    must still show in a float32 at the end of its window.
    """

    fast: float
    slow: float
    gain: float


@functools.lru_cache
def by_window(linear: Linear, window: int) -> tuple[NDArray[np.float32], dict[str, float]]:
    """The `responses` of batch.h, and its factors."""
    fast, slow = linear.fast * _SLOWER, linear.slow * _SLOWER

    def later(input_: float, level: float) -> list[tuple[float, float]]:
        """After 0 to `window` steps without a spike."""
        found = [(input_, level)]
        for _ in range(window):
            input_ *= fast
            found.append((input_, level := level * slow + input_))
        return found

    # Only the window's ends are seen. At its peak the level has not yet fallen, so from there it
    # falls no faster than one that has just stopped rising.
    least = min(level for _, level in later(max(1 - slow, 0), 1)[:window])
    factors = {"fast": fast**window, "slow": slow**window, "carried": later(1, 0)[-1][1]}
    factors["gain"] = linear.gain * _LARGER / least
    return np.array(later(1, 1)[window - 1 :: -1], np.float32), factors
