"""Philox4x32-10 (Salmon et al. 2011), and the Poisson draws that are made from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LOW = 0xFFFFFFFF


def philox(counter: tuple[Any, Any, Any, Any], key: int) -> NDArray[np.uint64]:
    """Four 32-bit words, on the first axis, for each counter of four such words."""
    a, b, c, d = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    low, high = key & _LOW, key >> 32
    for _ in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (second >> 32) ^ b ^ low, second & _LOW, (first >> 32) ^ d ^ high, first & _LOW
        low, high = (low + 0x9E3779B9) & _LOW, (high + 0xBB67AE85) & _LOW
    return np.stack([a, b, c, d])


def kicks(
    neurons: NDArray[np.integer], odds: Any, seed: int, trial: int, start: int, stop: int
) -> NDArray[np.bool_]:
    """[step, neuron], with odds out of 2**32. A draw depends on seed, trial, neuron and step."""
    blocks = np.arange(start // 4, -(-stop // 4))[:, None]
    words = philox((blocks, neurons, trial, 0), seed).swapaxes(0, 1)
    by_step = words.reshape(4 * len(blocks), len(neurons))[start % 4 :][: stop - start]
    drawn: NDArray[np.bool_] = by_step.astype(np.int64) < odds
    return drawn
