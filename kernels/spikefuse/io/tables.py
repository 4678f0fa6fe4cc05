"""A table in a text, Parquet or Feather file, whose columns are read on demand."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, ipc, parquet

from spikefuse.io.column_names import ENDPOINTS, IDS, INDEX_ENDPOINTS, name_key
from spikefuse.io.dialect import (
    CELL_ERROR,
    COMMENT,
    COMMENT_MARKS,
    SPACES,
    Dialect,
    HeaderTest,
    sniff_dialect,
)
from spikefuse.io.errors import FileError, listed
from spikefuse.io.files import Content, decoded
from spikefuse.io.network import MAX_CONNECTIONS
from spikefuse.io.networkx import networkx_as_csv

Column = Any  # a pyarrow ChunkedArray
Batches = Iterator[Any]  # pyarrow Tables; there is at least one, which may have no rows
_BATCH_ROWS = 1 << 20
_NAMES_OF_IDS = {name for group in (*ENDPOINTS, *INDEX_ENDPOINTS, *IDS) for name in group}
_SENTINEL = "\x03"
_NOT_TABLES = (".xls", ".xlsx", ".ods", ".h5", ".hdf5", ".json", ".mat", ".pkl", ".tar", ".tgz")


@dataclass(frozen=True)
class Table:
    header: list[str] | None
    width: int
    batches: Callable[[Sequence[int]], Batches]  # reads these columns; CSV cells stay text
    delimiter: str = ","
    index_column: int | None = None  # the column in which pandas stored its row labels
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return self.header or [str(number + 1) for number in range(self.width)]

    def read(self, indices: Sequence[int]) -> list[Column]:
        return list(pa.concat_tables(self.batches(indices)).columns)

    def matching(self, keys: Sequence[str]) -> list[int]:
        """The columns whose `name_key` is one of these."""
        return [index for index, name in enumerate(self.header or []) if name_key(name) in keys]

    def require_column(self, name: str, option: str) -> int:
        """The column that an option names."""
        if (found := self.at_most_one(self.lookup(name), option)) is None:
            raise FileError(f"`{option}` is `{name}`, but the columns are {listed(self.names)}")
        return found

    def lookup(self, name: str) -> list[int]:
        """The columns that a user may mean: by exact name, by `name_key`, or by number from 1."""
        exact = [index for index, own in enumerate(self.names) if own == name]
        numbered = [int(name) - 1] if name.isdecimal() and 0 < int(name) <= self.width else []
        return exact or self.matching([name_key(name) or name]) or numbered

    def at_most_one(self, indices: Sequence[int], option: str) -> int | None:
        if len(indices) > 1:
            choices = " or ".join(f"`{self.names[x]}` (column {x + 1})" for x in indices)
            raise FileError(f"it is ambiguous: set `{option}` to {choices}")
        return indices[0] if indices else None


def is_default_index(cells: Sequence[object]) -> bool:
    """Whether they are 0, 1, 2 and so on, which pandas gives to unnamed rows and columns."""
    return all(str(cell) == str(number) for number, cell in enumerate(cells))


def is_text_file(content: Content) -> bool:
    return not (content.suffix in _NOT_TABLES or _is_parquet(*content) or _is_feather(*content))


def _is_parquet(suffix: str, data: bytes) -> bool:
    return suffix in (".parquet", ".pq") or data.startswith(b"PAR1\x15")


def _is_feather(suffix: str, data: bytes) -> bool:
    return suffix in (".feather", ".ftr", ".arrow") or data.startswith(b"ARROW1\0")


def open_table(content: Content, is_header: HeaderTest, by_number: bool = False) -> Table:
    suffix, data = content
    if suffix in _NOT_TABLES:
        raise FileError(f"{suffix} files are not read; save it as CSV or Parquet")
    if _is_parquet(suffix, data):
        return _parquet(parquet.ParquetFile(pa.BufferReader(data)))
    if _is_feather(suffix, data):
        return _feather(data)
    data = networkx_as_csv(decoded(data)).encode()
    dialect = sniff_dialect(data, is_header, by_number)
    body: bytes | memoryview = memoryview(data)[dialect.start :]
    if dialect.delimiter == SPACES:
        # pyarrow splits at single spaces, so runs are shortened and the lines' ends are trimmed.
        body = re.sub(rb"(?m)^ | (?=\r|$)", b"", re.sub(rb"[ \t]+", b" ", body))
    # pyarrow accepts a quote that is never closed. Such a quote would swallow this extra last row.
    sentinel_row = dialect.delimiter.join([_SENTINEL] * dialect.width)
    rows = b"".join([body, b"\n", sentinel_row.encode(), b"\n"])
    return Table(
        dialect.header,
        dialect.width,
        lambda indices: _text_batches(rows, dialect, indices),
        delimiter=dialect.delimiter,
        notes=(f"skipped above the table: {listed(dialect.skipped)}",) if dialect.skipped else (),
    )


def _parquet(file: Any) -> Table:
    _require_rows(file.metadata.num_rows)
    return _arrow_table(
        file.schema_arrow, lambda names: file.iter_batches(_BATCH_ROWS, columns=names)
    )


def _feather(data: bytes) -> Table:
    schema = ipc.open_file(data).schema

    def record_batches(names: list[str]) -> Iterator[Any]:
        wanted = ipc.IpcReadOptions(included_fields=sorted(map(schema.names.index, names)))
        file = ipc.open_file(data, options=wanted)
        return map(file.get_batch, range(file.num_record_batches))

    return _arrow_table(schema, record_batches)


def _arrow_table(schema: Any, record_batches: Callable[[list[str]], Iterator[Any]]) -> Table:
    if not (names := schema.names):
        raise FileError("it is empty")
    if len(set(names)) < len(names):
        raise FileError(f"two columns have the same name: {listed(names)}")

    def batches(indices: Sequence[int]) -> Batches:
        wanted, parts, rows = [names[index] for index in indices], list[Any](), 0
        for part in record_batches(list(set(wanted))):
            _require_rows(rows := rows + len(part))
            parts.append(part.select(wanted))
            if sum(map(len, parts)) >= _BATCH_ROWS:
                yield pa.Table.from_batches(parts)
                parts.clear()
        yield pa.Table.from_batches(parts, pa.schema(map(schema.field, wanted)))

    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    index_column = names.index(stored[0]) if len(stored) == 1 and stored[0] in names else None
    header = None if is_default_index(names) else names
    return Table(header, len(names), batches, index_column=index_column)


def _require_rows(rows: int) -> None:
    if rows > MAX_CONNECTIONS:
        raise FileError(f"it has more than {MAX_CONNECTIONS:,} rows, which is the limit")


def _text_batches(body: bytes, dialect: Dialect, indices: Sequence[int]) -> Batches:
    names, invalid_rows = [str(index) for index in range(dialect.width)], []

    def on_invalid_row(row: Any) -> str:
        if not row.text.strip("\t;,| \x1a") or re.match(COMMENT, row.text.lstrip()):
            return "skip"
        invalid_rows.append(row)
        return "error"

    first = name_key(dialect.header[0]) if dialect.header else ""
    # A first column that does not hold ids may hold labels such as `#12`, which are not comments.
    may_be_labels = bool(first) and first not in _NAMES_OF_IDS
    rows, kept, marked, is_closed = 0, 0, 0, False
    try:
        for part in csv.open_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                invalid_row_handler=on_invalid_row,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[index] for index in sorted({0, *indices})],
            ),
        ):
            if is_closed := part[0][-1:].to_pylist() == [_SENTINEL]:
                part = part[:-1]
            _require_rows(rows := rows + len(part))
            part = _without_comments(part, may_be_labels)
            if may_be_labels:
                marked += _has_comment_mark(part[0]).true_count
            kept += len(part)
            yield pa.Table.from_batches([part.select([names[index] for index in indices])])
    except pa.ArrowInvalid:
        if not invalid_rows:
            raise
        raise FileError(
            f"the row `{invalid_rows[0].text:.80}` has {invalid_rows[0].actual_columns} columns, "
            f"and the others {dialect.width}"
        ) from None
    if not is_closed:
        raise FileError(f"a quote in data row {rows:,} is never closed")
    if 0 < marked < kept:
        raise FileError(
            f"{marked:,} row(s) start with `#` or `%`, and may be comments or data; put a space "
            "after the mark of a comment, and remove the mark from data"
        )


def _without_comments(part: Any, may_be_labels: bool) -> Any:
    """Drop the comments that were parsed as rows, because they have as many delimiters."""
    if not (comments := _has_comment_mark(part[0])).true_count:
        return part
    if may_be_labels:
        comments = pc.match_substring_regex(part[0], r"^[#%](\s|$)")
    return part.filter(pc.invert(comments))


def _has_comment_mark(cells: Any) -> Any:
    marks = pc.or_(*(pc.starts_with(cells, mark) for mark in COMMENT_MARKS))
    if not marks.true_count:
        return marks
    return pc.and_not(marks, pc.match_substring_regex(cells, CELL_ERROR))
