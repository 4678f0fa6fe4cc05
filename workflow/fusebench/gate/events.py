"""Say where two lists of events part, in the words of their columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def first_divergence(values: NDArray[Any], expected: NDArray[Any], columns: Sequence[str]) -> str:
    """The earliest row that one list has more often than the other, if both are such lists."""
    if any(x.shape[1:] != (len(columns),) or x.dtype.kind not in "iu" for x in (values, expected)):
        return ""
    order = sorted(range(len(columns)), key=lambda place: columns[place] != "step")
    both = np.concatenate([values, expected], dtype=np.int64)[:, order]
    rows, places = np.unique(both, axis=0, return_inverse=True)
    signs = np.repeat([1, -1], [len(values), len(expected)])
    surplus = np.bincount(places.ravel(), signs, len(rows))
    if not surplus.any():
        return "it has the right events in another order"
    first = np.flatnonzero(surplus)[0]
    where = ", ".join(f"{columns[x]} {value}" for x, value in zip(order, rows[first], strict=True))
    how = "has an event that the reference lacks" if surplus[first] > 0 else "lacks an event"
    return f"it diverges at {where}, where it {how} ({len(values):,} events for {len(expected):,})"
