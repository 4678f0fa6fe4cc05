"""The tables of node types and of edge types."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spikefuse.io.column_names import name_key
from spikefuse.io.columns import nonempty_rows, parse_numbers, trimmed_text
from spikefuse.io.dialect import COMMENT_MARKS
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.files import Content, decoded, read_content
from spikefuse.io.ids import encode_ids, find_ids
from spikefuse.io.tables import Column, open_table

MAX_TABLE_BYTES = 256 << 20
_ABSENT = {"", "null", "none", "nan", "na", "n/a", "#n/a"}


class TypeTable:
    def __init__(self, path: Path, id_name: str) -> None:
        self.path, self._id_name = path, id_name
        with naming(path):
            if len((content := read_content(path)).data) > MAX_TABLE_BYTES:
                raise FileError(f"a type table may hold at most {MAX_TABLE_BYTES >> 20} MiB")
            self._table = open_table(
                _spaces_to_tabs(content, id_name),
                lambda cells: name_key(id_name) in map(name_key, cells),
            )
            self._columns = nonempty_rows(self._table, range(self._table.width))
            if (cells := self._column(id_name)) is None:
                header = listed(self._table.header or []) or "missing"
                raise FileError(f"it has no column `{id_name}`; its header is {header}")
            self._ids = integer_ids(cells, id_name)

    def rows_of(self, type_ids: NDArray[np.int64], population: str) -> NDArray[np.int32]:
        """Populations may share a table. Its column `population` then settles an id's row."""
        _, codes, repeats = np.unique(self._ids, return_inverse=True, return_counts=True)
        is_own = np.array(self.labels("population"), str) == population
        rows = np.flatnonzero((repeats[codes] == 1) | is_own).astype(np.int32)
        ids, repeats = np.unique(self._ids[rows], return_counts=True)
        found = find_ids(type_ids, self._ids[rows])
        lacking = np.unique(type_ids[found < 0])
        with naming(self.path):
            if twice := [*ids[repeats > 1], *np.intersect1d(lacking, self._ids)]:
                raise FileError(f"it has `{self._id_name}` {listed(twice, 5)} twice")
            if len(lacking):
                raise FileError(
                    f"it lacks `{self._id_name}` {listed(lacking, 5)}, which `{population}` uses"
                )
        return rows[found]

    def labels(self, name: str) -> list[str]:
        """Each row's text in this column, which is empty where it has none."""
        with naming(self.path):
            if (cells := self._column(name)) is None:
                return [""] * len(self._ids)
            return [blank_if_missing(cell) for cell in trimmed_text(cells).to_pylist()]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Each row's number in this column, which is NaN where it has none."""
        cells = self.labels(name)
        filled = pa.chunked_array([[cell or "0" for cell in cells]], pa.string())
        with naming(self.path):
            values = parse_numbers(filled, name, self._table.delimiter)
        return np.where([bool(cell) for cell in cells], values, np.nan)

    def _column(self, name: str) -> Column | None:
        if len(indices := self._table.matching([name_key(name)])) > 1:
            raise FileError(f"it has {len(indices)} columns `{name}`")
        return self._columns[indices[0]] if indices else None


def blank_if_missing(word: str) -> str:
    """BMTK writes NULL for a missing value, and other programs have words of their own."""
    return "" if word.casefold() in _ABSENT else word


def integer_ids(cells: Column, name: str) -> NDArray[np.int64]:
    if not len(cells):
        return np.empty(0, np.int64)
    ids, (codes,) = encode_ids([(name, cells)])
    if ids.dtype.kind != "i":
        wrong = [x for x in ids if not (x.isascii() and x.isdecimal() and len(x) < 19)]
        if wrong:
            raise FileError(f"`{name}` must hold whole numbers, not {listed(wrong, 3)}")
    return np.asarray(ids[codes], np.int64)


def _spaces_to_tabs(content: Content, id_name: str) -> Content:
    """Makes a table that is separated by spaces unambiguous, and leaves any other as it is.

    Its cells may hold commas and bars. Two spaces may be padding, or else enclose an empty cell.
    """
    lines = decoded(content.data).splitlines()
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith(COMMENT_MARKS)]
    start = next((at for at, line in enumerate(lines) if id_name in line.split(" ")), None)
    if start is None or re.search(r"[\t,;|]", lines[start]):
        return content
    try:
        rows = list(csv.reader(lines[start:], delimiter=" ", strict=True))
        if len(set(map(len, rows))) > 1 or "" in rows[0][1:]:
            bare = (line.replace("\t", " ").strip() for line in lines[start:])
            rows = list(csv.reader(bare, delimiter=" ", skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise FileError(f"a quoted cell is broken: {error}") from None
    if invalid_row := next((row for row in rows if len(row) != len(rows[0])), None):
        raise FileError(
            f"the row `{' '.join(invalid_row):.80}` has {len(invalid_row)} columns, "
            f"and the header {len(rows[0])}; write NULL for a missing value"
        )
    csv.writer(joined := io.StringIO(), "excel-tab").writerows(rows)
    return content._replace(data=joined.getvalue().encode())
