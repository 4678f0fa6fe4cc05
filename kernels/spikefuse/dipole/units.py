"""Each stamp is fitted in units of its own, so that the image's unit does not matter; as units.h.

The solver's tolerances have absolute floors, and the rank compares the amplitude with positions.
Both suit a peak of about 6. Peaks near it stay as they are, where fits equal cuPhoton's.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spikefuse.dipole.placement import library_of
from spikefuse.dipole.stamps import Stamps

_PEAK, _LEAST_KEPT, _MOST_KEPT = 6, 4, 16


class Units(NamedTuple):
    """For each stamp."""

    image: Any
    residual: Any  # weighted


def in_own_units(stamps: Stamps) -> tuple[Stamps, Units]:
    """The images must be finite."""
    xp = library_of(stamps.images)
    sizes = xp.abs(stamps.images)
    image = _unit(xp.where(stamps.weights != 0, sizes, 0).max(axis=1))
    residual = _unit((stamps.weights * sizes).max(axis=1))
    if stamps.has_variance:  # chi-square then has a meaning, and the floors must not pass it
        residual = xp.minimum(residual, 1)
    units = Units(image, residual)
    if not ((image != 1) | (residual != 1)).any():
        return stamps, units
    initial = stamps.initial
    if initial is not None:
        initial = xp.broadcast_to(initial, (len(stamps), 8)).copy()
        initial[:, 0] *= 1 / image
    images = stamps.images * (1 / image)[:, None]
    weights = stamps.weights * (image / residual)[:, None]
    # A masked pixel may be of any size, and must not overflow.
    images = xp.where(xp.isfinite(images), images, 0)
    return replace(stamps, images=images, weights=weights, initial=initial), units


def in_given_units(fields: dict[str, Any], units: Units) -> None:
    """Converts the fields of the result in place."""
    image, residual = units
    for name in ("parameters", "standard_errors"):
        fields[name][:, 0] *= image
    fields["covariance"][:, 0] *= image[:, None]
    fields["covariance"][:, :, 0] *= image[:, None]
    fields["residuals"] *= image[:, None]
    fields["residual_norm"] *= residual
    for name in ("chi_square", "null_chi_square", "delta_chi_square", "reduced_chi_square"):
        fields[name] *= residual
        fields[name] *= residual


def _unit(peak: Any) -> Any:
    xp, unit = library_of(peak), peak / _PEAK
    usable = xp.isfinite(unit) & (unit >= np.finfo(peak.dtype).tiny)
    return xp.where(usable & ((peak < _LEAST_KEPT) | (peak >= _MOST_KEPT)), unit, 1)
