"""Dense matrices that are stored as tables, with or without ids. Rows are sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spikefuse.io.cells import filled_rows, is_numeric, is_text, numbers, text
from spikefuse.io.errors import NetworkFileError
from spikefuse.io.ids import numbered
from spikefuse.io.matrix import NOTE, matrix_rows
from spikefuse.io.rows import Rows
from spikefuse.io.tables import Column, Table

_PANDAS_INDEX = "__index_level_0__"


def is_grid(table: Table) -> bool:
    """For a table whose header, if it has one, does not name the ends of a connection."""
    places = _places(table)
    first = filled_rows(table, places[:3])
    if table.header:
        labels = [table.header[place] for place in places]
        return set(text(first[0]).to_pylist()) == set(labels[1:]) or (
            len(first[0]) == len(labels) > 3 and bool(labels[0]) and all(map(is_numeric, first))
        )
    if len(first[0]) != len(places) or not all(map(is_numeric, first)):
        return False
    if len(places) > 3:
        return True
    ends = np.concatenate([numbers(x, "1 or 2", table.decimal_comma) for x in first[:2]])
    if (ends < 0).any() or (ends % 1).any():
        return True
    if ends.min() > 100_000:  # far more than a connection has synapses
        return False
    raise NetworkFileError(
        f"{len(places)} rows of {len(places)} numbers are ambiguous: "
        "set `layout` to `edges` or `matrix`"
    )


def read_grid(table: Table) -> Rows:
    places = _places(table)
    columns, names = filled_rows(table, places), [table.names[place] for place in places]
    if not table.header:
        return matrix_rows(_values(table, columns, names))
    # A header as long as the columns names both axes, unless the rows have labels too.
    has_labels = not (names[0] and len(columns[0]) == len(names) and is_numeric(columns[0]))
    if has_labels:
        (labels, *columns), names = columns, names[1:]
    header = pa.chunked_array([names], pa.string())
    ids, ends = numbered([("1", labels if has_labels else header), ("the header", header)])
    for axis in ends:
        if len(repeated := ids[np.bincount(axis, minlength=len(ids)) > 1]):
            raise NetworkFileError(f"the matrix has the label `{repeated[0]}` twice on one axis")
    values = _values(table, columns, names)
    rows, across = np.nonzero(values)
    return Rows(ids, ends[0][rows], ends[1][across], values[rows, across], (NOTE,), complete=True)


def _places(table: Table) -> list[int]:
    """Row labels first, and without the empty column that a spare separator makes."""
    places = sorted(range(table.width), key=lambda place: table.names[place] != _PANDAS_INDEX)
    unnamed = table.width > 1 and not (table.header and table.header[-1])
    return places[:-1] if unnamed and not len(filled_rows(table, places[-1:])[0]) else places


def _values(table: Table, columns: Sequence[Column], names: Sequence[str]) -> NDArray[Any]:
    """An empty cell is no connection."""
    if not columns:
        raise NetworkFileError("the matrix has no column of weights")
    filled = (
        pc.if_else(pc.equal(x, ""), "0", x) if is_text(x) else x.cast(pa.float64()).fill_null(0)
        for x in columns
    )
    read = [numbers(x, name, table.decimal_comma) for x, name in zip(filled, names, strict=True)]
    return np.stack(read, axis=1)
