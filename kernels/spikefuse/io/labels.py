"""What the tables of neurons say about each one, such as its name and its cell type."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spikefuse.io.column_names import CELL_TYPES, NAMES, name_key
from spikefuse.io.errors import FileError, listed
from spikefuse.io.options import ReadOptions

Shown = dict[str, Any]  # `name` and `cell_type`, if known: a pyarrow array of text, by neuron


class Label(NamedTuple):
    """A column of a table. A neuron may have any number of rows."""

    name: str
    neurons: NDArray[np.int32]
    values: Any  # a pyarrow array of text


@dataclass(frozen=True)
class Labels:
    columns: Sequence[Label] = ()
    shown: Shown = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Sequence[Label], neurons: int, options: ReadOptions) -> "Labels":
        labels, shown = cls(columns), {}
        wanted = {
            "name": (options.name_column, NAMES),
            "cell_type": (options.type_column, CELL_TYPES),
        }
        for key, (given, usual) in wanted.items():
            found = labels.named(given) if given else list(labels._first_of(usual))
            if found:
                shown[key] = _by_neuron(found, neurons)
        return cls(columns, shown)

    @property
    def sha256(self) -> str:
        """Of what outputs show."""
        shown = {key: values.to_pylist() for key, values in self.shown.items()}
        return hashlib.sha256(json.dumps(shown).encode()).hexdigest()

    def named(self, name: str) -> list[Label]:
        """One from each table that has such a column."""
        exact = [x for x in self.columns if x.name == name.strip()]
        if found := exact or list(self._first_of([name_key(name)])):
            return found
        known = listed(dict.fromkeys(x.name for x in self.columns), 30)
        advice = f"they have {known}" if known else "give one with `--neurons` or `--labels`"
        raise FileError(f"no table of neurons has a column `{name:.60}`; {advice}")

    def having(self, name: str, value: str) -> NDArray[np.int32]:
        """The neurons, ascending. Letter case counts only if some value is spelled just so."""
        columns, value = self.named(name), value.strip()
        for spelled in (lambda x: x), pc.utf8_lower:
            wanted = spelled(pa.scalar(value))
            found = [x.neurons[np.asarray(pc.equal(spelled(x.values), wanted))] for x in columns]
            if any(map(len, found)):
                break
        return np.unique(np.concatenate(found))

    def _first_of(self, keys: Iterable[str]) -> Iterator[Label]:
        for key in keys:
            if found := [x for x in self.columns if name_key(x.name) == key]:
                yield from found
                return


def _by_neuron(columns: Sequence[Label], neurons: int) -> Any:
    """Each one's first value that is not empty, or null."""
    values = pa.concat_arrays([x.values for x in columns])
    filled = np.flatnonzero(pc.not_equal(values, ""))
    owners, firsts = np.unique(
        np.concatenate([x.neurons for x in columns])[filled], return_index=True
    )
    rows = np.full(neurons, -1)
    rows[owners] = filled[firsts]
    return values.take(pa.array(rows, mask=rows < 0))


def shown_columns(shown: Shown, neurons: Any) -> dict[str, Any]:
    """For a table with a row for each of those neurons."""
    return {key: chunked_take(values, neurons) for key, values in shown.items()}


def chunked_take(values: Any, indices: Any) -> Any:
    """In chunks, since one array of text ends at 2 GiB."""
    parts = (indices[at : at + 2**20] for at in range(0, max(len(indices), 1), 2**20))
    return pa.chunked_array([values.take(part) for part in parts])


def described(identifier: object, name: object = None, cell_type: object = None) -> str:
    """A neuron in a figure or a message."""
    known = dict.fromkeys(x for x in (name, cell_type) if isinstance(x, str))
    return f"{', '.join(f'{x:.30}' for x in known)} ({identifier})" if known else str(identifier)
