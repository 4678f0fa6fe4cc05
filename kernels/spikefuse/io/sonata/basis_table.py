"""A table of each synapse type's weights on the receptors."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spikefuse.io.column_names import name_key
from spikefuse.io.columns import nonempty_rows, parse_numbers, trimmed_text
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.files import read_content
from spikefuse.io.tables import open_table

_NAMES = ("connectionname", "name")


def read_basis_table(path: Path) -> dict[str, NDArray[np.float64]]:
    """Each row's weights, by the name of its synapse file."""
    with naming(path):
        table = open_table(read_content(path), lambda cells: "w0" in map(name_key, cells))
        named = table.matching(_NAMES[:1]) or table.matching(_NAMES)
        count = sum(bool(re.fullmatch(r"w\d+", name_key(name))) for name in table.names)
        weights = [index for at in range(count) for index in table.matching([f"w{at}"])[:1]]
        if len(named) != 1 or not 0 < len(weights) == count:
            raise FileError(
                "it needs a column `name` or `connection_name`, and `w0`, `w1` and so on, "
                f"but has {listed(table.names)}"
            )
        labels, *columns = nonempty_rows(table, [*named, *weights])
        values = [
            parse_numbers(column, table.names[index], table.delimiter)
            for column, index in zip(columns, weights, strict=True)
        ]
        found: dict[str, NDArray[np.float64]] = {}
        for label, row in zip(trimmed_text(labels).to_pylist(), np.transpose(values), strict=True):
            if (found.setdefault(synapse_name(label), row) != row).any():
                raise FileError(f"it has two different rows for `{label}`")
        return found


def synapse_name(file: str) -> str:
    return file.removesuffix(".json")
