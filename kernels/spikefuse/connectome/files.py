"""Files of spikes and of rates."""

import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from spikefuse.io.columns import is_text
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.ids import narrowest

FORMAT_VERSION = 1  # files without metadata count as 0
PARQUET = (".parquet", ".pq")
_SPIKES = {"t", "trial", "flywire_id", "exp_name"}
_RATES = {"exp_name": pa.string(), "flywire_id": pa.string(), "spikes": pa.int64()}
_RATES |= dict.fromkeys(["rate_hz", "rate_sd_hz"], pa.float64())
_IDS = ("flywire_id", "perturbed")
_TEXTS = (*_IDS, "name", "cell_type", "perturbed_name", "perturbed_cell_type")
# Metadata without which pandas reads `perturbed`, since it has nulls, as rounded floats.
_NULLABLE = {"name": "perturbed", "pandas_type": "int64", "numpy_type": "Int64", "metadata": None}
EXACT_IDS = {"pandas": json.dumps({"index_columns": [], "columns": [_NULLABLE]})}
# A spreadsheet runs such a cell even within quotes, but not after an apostrophe.
_FORMULA = r"('*(?:[\t\r]|\s*[-=+@]))"
_NOT_OURS = (b"pandas", b"PANDAS_ATTRS")


class Results(NamedTuple):
    table: pa.Table
    metadata: dict[str, Any]  # how it was simulated; empty if the file does not say


def write_results(table: pa.Table, path: Path, more: Iterable[pa.Table] = ()) -> None:
    """`more` has further rows, which are held one table at a time."""
    if is_parquet := path.suffix.lower() in PARQUET:
        writer = parquet.ParquetWriter(
            path, table.schema, compression="brotli", compression_level=4
        )
    else:
        writer = csv.CSVWriter(path, table.schema)
    with writer:
        for part in filter(len, itertools.chain([table], more)):
            writer.write_table(
                part if is_parquet else _with_text_replaced(part, f"^{_FORMULA}", r"'\1")
            )


def read_results(path: str | Path) -> Results:
    """A file of spikes or of rates, from any release of `simulate` or `screen`."""
    with naming(path, ValueError):
        is_parquet = Path(path).suffix.lower() in PARQUET
        table = parquet.ParquetFile(path).read() if is_parquet else _read_rates(path)
        metadata = metadata_of(table.schema)
        if not any(set(table.column_names) >= set(known) for known in (_SPIKES, _RATES)):
            raise FileError(f"it holds neither spikes nor rates, but {listed(table.column_names)}")
        return Results(table, metadata)


def metadata_of(schema: pa.Schema) -> dict[str, Any]:
    stored = {x: y for x, y in (schema.metadata or {}).items() if x not in _NOT_OURS}
    metadata = {}
    if b"format_version" in stored:
        metadata = {name.decode(): json.loads(value) for name, value in stored.items()}
    if (version := metadata.get("format_version", 0)) not in range(FORMAT_VERSION + 1):
        raise FileError(f"its format is {version}, which needs a later spikefuse")
    return metadata


def _read_rates(path: str | Path) -> pa.Table:
    """Only text is quoted, so that tells a text id from an integer, and an empty text from none."""
    types = _RATES | dict.fromkeys(_TEXTS, pa.string()) | {"stimulus_hz": pa.float64()}
    table = csv.read_csv(
        path,
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    table = _with_text_replaced(table, f"^'{_FORMULA}", r"\1")
    if (place := table.schema.get_field_index("flywire_id")) < 0:
        return table
    with Path(path).open("rb") as file:
        has_text_ids = re.match(rb'.*\n(("([^"]|"")*"|[^",]*),){%d}"' % place, file.read(1 << 16))
    if has_text_ids or narrowest(table[place]).dtype.kind != "i":
        return table
    ids = (pa.field(x.name, pa.int64()) if x.name in _IDS else x for x in table.schema)
    return table.cast(
        pa.schema(ids, metadata=EXACT_IDS if "perturbed" in table.schema.names else None)
    )


def _with_text_replaced(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        pc.replace_substring_regex(x, pattern, replacement) if is_text(x) else x
        for x in table.columns
    ]
    return pa.table(columns, table.column_names)
