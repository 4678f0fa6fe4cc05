"""A file's delays, which may be the same for all connections or differ."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spikefuse.io import column_names
from spikefuse.io.column_names import name_key
from spikefuse.io.columns import Categorical, parse_numbers
from spikefuse.io.edge_rows import EdgeRows
from spikefuse.io.errors import FileError, listed
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.tables import Column, Table

IGNORE = "add `--delay none` to ignore them"


def delay_columns(table: Table, options: ReadOptions, taken: Collection[int | None]) -> list[int]:
    if options.delay and not is_none(options.delay):
        if (index := table.require_column(options.delay, "--delay")) in taken:
            raise FileError(f"`--delay` names a column, and `{table.names[index]}` is in use")
        return [index]
    found = (
        x for x, name in enumerate(table.names) if re.fullmatch(column_names.DELAYS, name_key(name))
    )
    return [index for index in found if index not in taken]


def with_delay_columns(
    rows: EdgeRows, columns: dict[str, Column], delimiter: str, options: ReadOptions
) -> EdgeRows:
    if is_none(options.delay):
        return rows
    columns = {name: x for name, x in columns.items() if any(Categorical.of(name, x).values)}
    if not columns:
        return rows
    (name, cells), *others = columns.items()
    if others or not (options.delay or re.fullmatch(column_names.DELAYS_IN_MS, name.casefold())):
        return rows.with_unsettled(
            f"it has delays in {listed(columns)}; set `--delay` to a column in ms, or {IGNORE}"
        )
    try:
        return with_delays(rows, parse_numbers(cells, name, delimiter), f"`{name}`")
    except FileError as error:
        return rows.with_unsettled(f"its delays cannot be used, since {error}; {IGNORE}")


def with_delays(rows: EdgeRows, delays_ms: NDArray[np.float64], origin: str) -> EdgeRows:
    """NaN is a connection without a delay."""
    if (missing := np.isnan(delays_ms)).all():
        return rows
    # Six digits undo the storage of 1.8 as a float32.
    least, most = (float(f"{extreme(delays_ms):.6g}") for extreme in (np.nanmin, np.nanmax))
    if missing.any() or least < 0:
        fault = "are missing in places" if missing.any() else f"go down to {least:g} ms"
        return rows.with_unsettled(f"the delays in {origin} {fault}; {IGNORE}")
    if least == most:
        return replace(rows, delay_ms=least).with_notes(f"every delay in {origin} is {least:g} ms")
    note = f"the delays in {origin} range from {least:g} to {most:g} ms"
    return replace(rows, delays_ms=delays_ms).with_notes(note)
