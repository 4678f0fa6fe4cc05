"""A table in a text, Parquet or Feather file, whose columns are read on demand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import csv, ipc, parquet

from spikefuse.io.errors import NetworkFileError, listed
from spikefuse.io.files import Content
from spikefuse.io.layout import COMMENT_MARKS, SPACES, HeaderTest, Layout, find_layout
from spikefuse.io.network import MAX_CONNECTIONS

Column = Any  # a pyarrow ChunkedArray
_NOT_TABLES = (".xls", ".xlsx", ".ods", ".h5", ".hdf5", ".json", ".mat", ".pkl", ".tar", ".tgz")


@dataclass(frozen=True)
class Table:
    header: list[str] | None
    width: int
    read: Callable[[Sequence[int]], list[Column]]  # by position; a text file's cells stay text
    decimal_comma: bool = False  # whether a comma in a number could be one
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
        raise NetworkFileError(f"`{option}` is `{name}`, but the columns are {listed(self.names)}")

    def only(self, places: Sequence[int], option: str) -> int | None:
        if len(places) > 1:
            choices = " or ".join(f"`{self.names[x]}` (column {x + 1})" for x in places)
            raise NetworkFileError(f"it is ambiguous: set `{option}` to {choices}")
        return places[0] if places else None


def key(name: str) -> str:
    """`Pre Root-ID` and `pre_root_id` are the same name."""
    return re.sub(r"[\W_]", "", name.casefold())


def open_table(content: Content, is_header: HeaderTest, by_number: bool = False) -> Table:
    suffix, data = content
    if suffix in _NOT_TABLES:
        raise NetworkFileError(f"{suffix} files are not read; save it as CSV or Parquet")
    if suffix in (".parquet", ".pq") or data.startswith(b"PAR1\x15"):
        return _parquet(parquet.ParquetFile(pa.BufferReader(data)))
    if suffix in (".feather", ".arrow"):
        whole = ipc.open_file(data).read_all()
        return Table(whole.column_names, whole.num_columns, lambda x: [whole[i] for i in x])
    layout = find_layout(data, is_header, by_number)
    return Table(
        layout.header,
        layout.width,
        lambda places: _text_columns(data[layout.start :], layout, places),
        decimal_comma=layout.separator != ",",
        notes=(f"skipped above the table: {listed(layout.skipped)}",) if layout.skipped else (),
    )


def _parquet(file: Any) -> Table:
    names = file.schema_arrow.names
    if (rows := file.metadata.num_rows) > MAX_CONNECTIONS:
        raise NetworkFileError(f"it has {rows:,} rows; the limit is {MAX_CONNECTIONS:,}")
    if len(set(names)) < len(names):
        raise NetworkFileError(f"two columns have the same name: {listed(names)}")

    def read(places: Sequence[int]) -> list[Column]:
        table = file.read([names[place] for place in set(places)])
        return [table[names[place]] for place in places]

    return Table(names, len(names), read)


def _text_columns(body: bytes, layout: Layout, places: Sequence[int]) -> list[Column]:
    if layout.separator == SPACES:
        body = re.sub(rb"(?m)^ | (?=\r|$)", b"", re.sub(rb"[ \t]+", b" ", body))
    names, misfits = [str(place) for place in range(layout.width)], []

    def misfit(row: Any) -> str:
        if not row.text.strip("\t;,| \x1a") or row.text.lstrip().startswith(COMMENT_MARKS):
            return "skip"
        misfits.append(row)
        return "error"

    try:
        table = csv.read_csv(
            pa.BufferReader(body + b"\n"),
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
        raise NetworkFileError(
            f"the row `{misfits[0].text:.80}` has {misfits[0].actual_columns} columns, "
            f"and the others {layout.width}"
        ) from None
    return [table[names[place]] for place in places]
