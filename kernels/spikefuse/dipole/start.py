"""Where each fit begins, in array code."""

from typing import Any

from spikefuse.dipole.model import WIDTHS
from spikefuse.dipole.placement import library_of
from spikefuse.dipole.stamps import Stamps


def starting_parameters(stamps: Stamps) -> Any:
    """By default, round lobes on the two weighted extremes."""
    xp, (planes, height, width) = library_of(stamps.images), stamps.shape
    start = xp.zeros((len(stamps), 8), stamps.images.dtype)
    if stamps.initial is not None:
        return start + stamps.initial
    images, weights = (x.reshape(len(x), planes, -1) for x in (stamps.images, stamps.weights))
    if planes == 1:
        lobes = xp.concatenate([images, -images], axis=1)
    else:
        lobes, weights = images[:, 1:], weights[:, 1:]
    peaks = xp.where(weights != 0, weights * lobes, -xp.inf).argmax(axis=2)
    amplitude = xp.where(weights != 0, lobes, -xp.inf).max(axis=(1, 2))
    start[:, 0] = xp.where(xp.isfinite(amplitude), amplitude, 0)
    start[:, WIDTHS] = max(1, min(height, width) / 8)
    start[:, 4::2] = peaks % width - (width - 1) / 2
    start[:, 5::2] = peaks // width - (height - 1) / 2
    return start
