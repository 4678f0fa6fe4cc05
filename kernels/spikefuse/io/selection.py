"""Choose neurons by their ids, from a file, or by a column of their tables."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from spikefuse.io.column_names import IDS, name_key
from spikefuse.io.dialect import CELL_ERROR, COMMENT
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.files import decoded, read_content
from spikefuse.io.ids import encode_ids
from spikefuse.io.labels import Labels
from spikefuse.io.network import Ids
from spikefuse.io.neurons import NeuronTable
from spikefuse.io.options import ReadOptions
from spikefuse.io.tables import is_default_index, is_text_file

_MOST_BYTES = 1 << 30
_LINES_TO_HEADER = 200


class Neurons(Protocol):
    @property
    def neurons(self) -> int: ...

    @property
    def ids(self) -> Ids | None: ...

    @property
    def labels(self) -> Labels: ...


def select_neurons(network: Neurons, choice: str, known: Container[str] | None = None) -> list[str]:
    """The ids that `ID,ID`, `@file` or `column=value,value` stands for, each once.

    `known` has the network's ids as text, if the caller keeps them.
    """
    ids = np.arange(network.neurons) if network.ids is None else np.asarray(network.ids)
    known = set(map(str, ids.tolist())) if known is None else known
    parts = [part.strip() for part in choice.split(",") if part.strip()]
    if all(part in known for part in parts):
        found = parts
    elif (choice := choice.strip()) in known:
        found = [choice]
    elif path := named_file(choice):
        with naming(path):
            found = _listed_in(path, known)
    elif "=" in choice:
        found = list(map(str, ids[_having(network.labels, *choice.split("=", 1))].tolist()))
    else:
        found = parts
    return list(dict.fromkeys(found))


def named_file(choice: str) -> Path | None:
    return Path(choice.strip()[1:]).expanduser() if choice.strip().startswith("@") else None


def _having(labels: Labels, column: str, values: str) -> Ids:
    """A value may hold commas itself."""
    if len(whole := labels.having(column, values)):
        return whole
    found = {x.strip(): labels.having(column, x) for x in values.split(",") if x.strip()}
    absent = [value for value, neurons in found.items() if not len(neurons)]
    if absent or not found:
        present = dict.fromkeys(
            y for x in labels.named(column) for y in x.values.unique().to_pylist()
        )
        raise FileError(
            f"no neuron of the network has {listed(absent or [values])} in `{column.strip():.60}`, "
            f"whose values are {listed(filter(None, present), 8)}"
        )
    return np.unique(np.concatenate(list(found.values())))


def _listed_in(path: Path, known: Container[str]) -> list[str]:
    """A table with a column of ids, or ids between line ends, commas or spaces."""
    content = read_content(path, most_bytes=_MOST_BYTES)
    if content.suffix in (".npy", ".npz"):
        raise FileError("save the ids as text, one on each line")
    rows = _rows(decoded(content.data)) if is_text_file(content) else []
    headings = {name for tier in IDS for name in tier}
    cells = (x for row in rows[:_LINES_TO_HEADER] for x in row if x not in known)
    if not is_text_file(content) or any(name_key(x) in headings for x in cells):
        table = NeuronTable.read(path, ReadOptions(), "labels")
        return list(map(str, table.ids[table.codes].tolist()))
    if rows[:1] == [["0"]] and rows[1:] and all(len(row) == 2 for row in rows[1:]):
        rows = [row[1:] for row in rows[1:]]  # pandas has added a header and an index
    elif (
        len(rows) > 2 and all(len(x) == 2 for x in rows) and is_default_index([x[0] for x in rows])
    ):
        raise FileError("its first column looks like row numbers; head the ids' column with `id`")
    found = [y for row in rows for x in row for y in ([x] if x in known else x.split())]
    if not found:
        raise FileError("it lists no neuron")
    if all(x in known for x in found):
        return found
    ids, (codes,) = encode_ids([("1", pa.chunked_array([found]))])  # as a table's, such as 12.0
    found = list(map(str, ids[codes].tolist()))
    if words := [x for x in found if x not in known and not x.lstrip("-").isdecimal()]:
        raise FileError(f"{listed(words, 5)} are no ids of the network; start a title with `#`")
    return found


def _rows(text: str) -> list[list[str]]:
    lines = [re.sub(r"(?<=\S)\s+# .*", "", x.strip()) for x in text.splitlines()]
    lines = [x for x in lines if re.match(CELL_ERROR, x) or not re.match(COMMENT, x)]
    rows = ([x.strip(" \xa0\"'[]") for x in re.split(r"[,;|\t]", line)] for line in lines)
    return [cells for row in rows if (cells := list(filter(None, row)))]
