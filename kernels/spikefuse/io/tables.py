"""A table in a text, Parquet or Feather file, whose columns are read on demand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import csv, ipc, parquet

from spikefuse.io.errors import FileError, listed
from spikefuse.io.files import Content
from spikefuse.io.layout import COMMENT_MARKS, SPACES, HeaderTest, Layout, find_layout
from spikefuse.io.network import MAX_CONNECTIONS

Column = Any  # a pyarrow ChunkedArray
_END = "\x03"
_NOT_TABLES = (".xls", ".xlsx", ".ods", ".h5", ".hdf5", ".json", ".mat", ".pkl", ".tar", ".tgz")


@dataclass(frozen=True)
class Table:
    header: list[str] | None
    width: int
    read: Callable[[Sequence[int]], list[Column]]  # by position; a text file's cells stay text
    separator: str = ","
    index: int | None = None  # the column in which pandas stored its row labels
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return self.header or [str(number + 1) for number in range(self.width)]

    def among(self, keys: Sequence[str]) -> list[int]:
        return [place for place, name in enumerate(self.header or []) if key(name) in keys]

    def find(self, name: str, option: str) -> int:
        """The column that an option names."""
        exact = [place for place, own in enumerate(self.names) if own == name]
        if (found := self.only(exact or self.among([key(name) or name]), option)) is not None:
            return found
        if name.isdecimal() and 0 < int(name) <= self.width:
            return int(name) - 1
        raise FileError(f"`{option}` is `{name}`, but the columns are {listed(self.names)}")

    def only(self, places: Sequence[int], option: str) -> int | None:
        if len(places) > 1:
            choices = " or ".join(f"`{self.names[x]}` (column {x + 1})" for x in places)
            raise FileError(f"it is ambiguous: set `{option}` to {choices}")
        return places[0] if places else None


def key(name: str) -> str:
    """`Pre Root-ID` and `pre_root_id` are the same name."""
    return re.sub(r"[\W_]", "", name.casefold())


def counts_up(cells: Sequence[object], first: int = 0) -> bool:
    """As the names that pandas gives to rows and columns that have none."""
    return all(str(cell) == str(number) for number, cell in enumerate(cells, first))


def open_table(content: Content, is_header: HeaderTest, by_number: bool = False) -> Table:
    suffix, data = content
    if suffix in _NOT_TABLES:
        raise FileError(f"{suffix} files are not read; save it as CSV or Parquet")
    if suffix in (".parquet", ".pq") or data.startswith(b"PAR1\x15"):
        return _parquet(parquet.ParquetFile(pa.BufferReader(data)))
    if suffix in (".feather", ".arrow"):
        whole = ipc.open_file(data).read_all()
        return _typed(whole.schema, lambda places: [whole[place] for place in places])
    layout = find_layout(data, is_header, by_number)
    return Table(
        layout.header,
        layout.width,
        lambda places: _text_columns(data[layout.start :], layout, places),
        separator=layout.separator,
        notes=(f"skipped above the table: {listed(layout.skipped)}",) if layout.skipped else (),
    )


def _parquet(file: Any) -> Table:
    names = file.schema_arrow.names
    if (rows := file.metadata.num_rows) > MAX_CONNECTIONS:
        raise FileError(f"it has {rows:,} rows; the limit is {MAX_CONNECTIONS:,}")
    if len(set(names)) < len(names):
        raise FileError(f"two columns have the same name: {listed(names)}")

    def read(places: Sequence[int]) -> list[Column]:
        table = file.read([names[place] for place in set(places)])
        return [table[names[place]] for place in places]

    return _typed(file.schema_arrow, read)


def _typed(schema: Any, read: Callable[[Sequence[int]], list[Column]]) -> Table:
    if not (names := schema.names):
        raise FileError("it is empty")
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    index = names.index(stored[0]) if len(stored) == 1 and stored[0] in names else None
    return Table(None if counts_up(names) else names, len(names), read, index=index)


def _text_columns(body: bytes, layout: Layout, places: Sequence[int]) -> list[Column]:
    if layout.separator == SPACES:
        body = re.sub(rb"(?m)^ | (?=\r|$)", b"", re.sub(rb"[ \t]+", b" ", body))
    names, misfits = [str(place) for place in range(layout.width)], []

    last_row = layout.separator.join([_END] * layout.width)  # an open quote would swallow it

    def misfit(row: Any) -> str:
        if not row.text.strip("\t;,| \x1a") or row.text.lstrip().startswith(COMMENT_MARKS):
            return "skip"
        misfits.append(row)
        return "error"

    try:
        table = csv.read_csv(
            pa.BufferReader(b"".join([body, b"\n", last_row.encode(), b"\n"])),
            csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
            csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=misfit
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in set(places)],
            ),
        )
    except pa.ArrowInvalid:
        if not misfits:
            raise
        raise FileError(
            f"the row `{misfits[0].text:.80}` has {misfits[0].actual_columns} columns, "
            f"and the others {layout.width}"
        ) from None
    if table[0][-1].as_py() != _END:
        raise FileError(f"a quote in data row {len(table):,} is never closed")
    return [table[names[place]][:-1] for place in places]
