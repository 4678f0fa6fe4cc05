"""Files of spikes and of rates."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.ids import narrowest

FORMAT_VERSION = 1  # files without metadata count as 0
PARQUET = (".parquet", ".pq")
_SPIKES = {"t", "trial", "flywire_id", "exp_name"}
_RATES = {"exp_name": pa.string(), "flywire_id": pa.string(), "spikes": pa.int64()}
_RATES |= dict.fromkeys(["rate_hz", "rate_sd_hz"], pa.float64())
# A spreadsheet runs such a cell even within quotes, but not after an apostrophe.
_FORMULA = r"('*(?:[\t\r]|\s*[-=+@]))"
_NOT_OURS = (b"pandas", b"PANDAS_ATTRS")


class Results(NamedTuple):
    table: pa.Table
    metadata: dict[str, Any]  # how it was simulated; empty if the file does not say


def write_results(table: pa.Table, path: Path) -> None:
    if path.suffix.lower() in PARQUET:
        parquet.write_table(table, path, compression="brotli", compression_level=4)
    else:
        csv.write_csv(_with_text_replaced(table, f"^{_FORMULA}", r"'\1"), path)


def read_results(path: str | Path) -> Results:
    """A file of spikes or of rates, from any release of `spikefuse simulate`."""
    with naming(path, ValueError):
        is_parquet = Path(path).suffix.lower() in PARQUET
        table = parquet.ParquetFile(path).read() if is_parquet else _read_rates(path)
        stored = {x: y for x, y in (table.schema.metadata or {}).items() if x not in _NOT_OURS}
        metadata = {}
        if b"format_version" in stored:
            metadata = {name.decode(): json.loads(value) for name, value in stored.items()}
        if (version := metadata.get("format_version", 0)) not in range(FORMAT_VERSION + 1):
            raise FileError(f"its format is {version}, which needs a later spikefuse")
        if not any(set(table.column_names) >= set(known) for known in (_SPIKES, _RATES)):
            raise FileError(f"it holds neither spikes nor rates, but {listed(table.column_names)}")
        return Results(table, metadata)


def _read_rates(path: str | Path) -> pa.Table:
    table = csv.read_csv(
        path,
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=_RATES),
    )
    table = _with_text_replaced(table, f"^'{_FORMULA}", r"\1")
    with Path(path).open("rb") as file:
        has_text_ids = re.match(rb'.*\n"([^"]|"")*","', file.read(1 << 16))  # which are quoted
    if has_text_ids or (place := table.schema.get_field_index("flywire_id")) < 0:
        return table
    return table.set_column(place, "flywire_id", pa.array(narrowest(table[place])))


def _with_text_replaced(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        pc.replace_substring_regex(x, pattern, replacement) if x.type == pa.string() else x
        for x in table.columns
    ]
    return pa.table(columns, table.column_names)
