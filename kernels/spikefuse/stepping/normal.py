"""Normal draws that are the same in every bit on every device, as normal.h.

Libraries round logarithms and sines differently, so the inverse distribution function is
interpolated instead: 64 straight segments for each halving of the tail's probability.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from spikefuse.stepping.philox import philox

_FRACTION_BITS = 17  # of a float32's 23, those below the segment's number
_FIRST = 127 << 6  # the segment that starts at 1.0
SEGMENTS = 31 * 64 + 1
_GROUPS_AT_ONCE = 8192  # which stay in the cache


@functools.cache
def segments() -> NDArray[np.float32]:
    """[segment, (start, slope)]."""
    from scipy.special import ndtri

    bits = np.arange(_FIRST, _FIRST + SEGMENTS + 1, dtype=np.int32) << _FRACTION_BITS
    ends = ndtri(bits.view(np.float32).astype(float) / 2**32)
    return np.stack([ends[:-1], np.diff(ends) / 2**_FRACTION_BITS], axis=1).astype(np.float32)


def from_words(words: NDArray[np.uint32]) -> NDArray[np.float32]:
    """The top bit is the sign, and the rest the probability of the tail, out of 2**32."""
    bits = (words & 0x7FFFFFFF | 1).view(np.int32).astype(np.float32).view(np.int32)
    start, slope = segments().take((bits >> _FRACTION_BITS) - _FIRST, axis=0).T
    below = start + slope * (bits & (1 << _FRACTION_BITS) - 1).astype(np.float32)
    signed: NDArray[np.float32] = (below.view(np.uint32) ^ words & 0x80000000).view(np.float32)
    return signed


def normals(neurons: int, step: int, seed: int) -> NDArray[np.float32]:
    """One for each neuron. A draw depends on seed, neuron and step."""
    drawn = np.empty((-(-neurons // 4), 4), np.float32)
    for first in range(0, len(drawn), _GROUPS_AT_ONCE):
        part = drawn[first : first + _GROUPS_AT_ONCE]
        words = philox((np.arange(first, first + len(part)), step, 0, 1), seed)
        part[:] = from_words(words.T.astype(np.uint32, order="C").ravel()).reshape(-1, 4)
    return drawn.ravel()[:neurons]
