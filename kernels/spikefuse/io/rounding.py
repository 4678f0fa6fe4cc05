"""Long ids that were rounded and then written as integers, so that neurons have merged."""

from decimal import Decimal

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from spikefuse.io.errors import FileError
from spikefuse.io.network import Ids
from spikefuse.io.options import ReadOptions

_SPREADSHEET_DIGITS = 15
_UNLIKELY = 1e-5  # the chance of refusing sound ids


def require_unrounded(ids: Ids, options: ReadOptions, *columns: NDArray[np.int32]) -> None:
    """`ids` are distinct. `columns` are places among them, since just one may be damaged."""
    if options.exact_ids or ids.dtype.kind != "i":
        return
    is_long = ids >= 10**_SPREADSHEET_DIGITS
    unlikely = _UNLIKELY if len(ids) > 1 else 0.002  # all may have merged into one
    used = (np.bincount(column, minlength=len(ids)) > 0 for column in columns)
    for long in (ids[is_long], *(ids[is_long & x] for x in used)) if is_long.any() else ():
        for by, rounded in (("a spreadsheet", _by_spreadsheet), ("a 64-bit float", _by_float)):
            if len(long) and len(found := rounded(long, unlikely)):
                raise FileError(
                    f"{len(found):,} id(s), such as {found[0]}, look rounded by {by}: they have "
                    "lost digits, which merges neurons; export them again as text, "
                    "or add `--exact-ids` if they are right"
                )


def _by_spreadsheet(long: Ids, unlikely: float) -> Ids:
    """Those that end in zeros after 15 digits, if chance cannot explain so many."""
    units = 10 ** np.searchsorted(10 ** np.arange(_SPREADSHEET_DIGITS, 19), long, side="right")
    found: Ids = long[long % units == 0]
    chance = float(np.mean(1 / units))
    if len(found) == len(long):
        return found if chance ** len(long) < unlikely else found[:0]
    # Real ids are not quite uniform, so a part of them must stand out by far more.
    is_part = len(found) and bdtrc(len(found) - 1, len(long), min(1, 8 * chance)) < unlikely
    return found if is_part else found[:0]


def _by_float(long: Ids, unlikely: float) -> Ids:
    """All of them, if each is a float's exact value or the shortest digits that name it."""
    long = long[long > 2**53]
    chance = np.minimum(1, 2 / np.spacing(long[:100].astype(float))).prod()
    survive = (x in (int(float(x)), int(Decimal(repr(float(x))))) for x in map(int, long))
    return long if chance < unlikely and all(survive) else long[:0]
