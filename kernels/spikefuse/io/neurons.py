"""Tables with a row for each neuron, which give a network its ids, its order or its signs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spikefuse.io import names
from spikefuse.io.cells import filled_rows, is_numeric, numbers
from spikefuse.io.errors import FileError, listed
from spikefuse.io.files import read_content
from spikefuse.io.ids import numbered, positions
from spikefuse.io.network import Ids
from spikefuse.io.options import ReadOptions
from spikefuse.io.rows import Rows
from spikefuse.io.signs import read_signs, sign_column
from spikefuse.io.tables import Table, key, open_table


@dataclass(frozen=True)
class NeuronTable:
    table: Table
    id_place: int

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> "NeuronTable":
        given = options.id_column or ""
        known = {"completed", *(name for tier in names.IDS for name in tier)}

        def is_header(cells: Sequence[str]) -> bool:
            wanted = {key(given)} if given and not given.isdecimal() else known
            return not wanted.isdisjoint(map(key, cells))

        table = open_table(read_content(path), is_header, given.isdecimal())
        return cls(table, _id_place(table, given))

    def applied_as_list(self, rows: Rows) -> Rows:
        ids = self._ordered_ids()
        if rows.by_position and rows.complete and len(rows.ids) != len(ids):
            raise FileError(f"it lists {len(ids):,} neurons; the matrix has {len(rows.ids):,}")
        places = positions(rows.ids, np.arange(len(ids)) if rows.by_position else ids)
        if len(absent := rows.ids[places < 0]):
            what = "positions" if rows.by_position else "ids"
            raise FileError(f"it lacks {what} that the network has: {listed(absent, 5)}")
        return replace(rows.renumbered(places, ids), by_position=False, complete=True)

    def applied_as_signs(self, rows: Rows, options: ReadOptions) -> Rows:
        if (place := sign_column(self.table, options)) is None:
            raise FileError(f"set `sign` to one of its columns: {listed(self.table.names)}")
        id_cells, cells = filled_rows(self.table, [self.id_place, place])
        ids, codes = self._numbered(id_cells)
        signs, note = read_signs(cells, self.table.names[place], options)
        by_id = np.ones(len(ids), np.int8)
        by_id[codes] = signs
        if len(torn := ids[codes[by_id[codes] != signs]]):
            raise FileError(f"it gives both signs to {listed(np.unique(torn), 5)}")
        places = positions(rows.ids, ids)
        if (places < 0).all():
            advice = "; set `neurons` to give it ids" if rows.by_position else ""
            raise FileError(f"it has none of the network's {listed(rows.ids, 3)}{advice}")
        if absent := np.count_nonzero(places < 0):
            note += f"; {absent:,} neurons are not in that table, and excite"
        return rows.with_signs(np.where(places < 0, 1, by_id[places])[rows.sources], note)

    def _ordered_ids(self) -> Ids:
        """In the order of an `index` column, or else of the rows."""
        order = [x for x in self.table.among(names.POSITIONS) if x != self.id_place][:1]
        id_cells, *index_cells = filled_rows(self.table, [self.id_place, *order])
        ids, codes = self._numbered(id_cells)
        if len(repeated := ids[np.bincount(codes) > 1]):
            raise FileError(f"it lists {listed(repeated, 5)} more than once")
        if order:
            name = self.table.names[order[0]]
            index = numbers(index_cells[0], name, self.table.separator)
            if not np.array_equal(np.sort(index), np.arange(len(ids))):
                raise FileError(f"`{name}` must hold 0 to {len(ids) - 1:,}, once each")
            codes = codes[np.argsort(index)]
        return ids[codes]

    def _numbered(self, cells: Sequence[object]) -> tuple[Ids, NDArray[np.int32]]:
        if not len(cells):
            raise FileError("it has a header but no rows")
        ids, (codes,) = numbered([(self.table.names[self.id_place], cells)])
        return ids, codes


def _id_place(table: Table, given: str) -> int:
    if given:
        return table.find(given, "id_column")
    for tier in names.IDS:
        if (place := table.only(table.among(tier), "id_column")) is not None:
            return place
    first = key(table.header[0]) if table.header else ""
    unnamed = 0 if first in ("", "unnamed0") else table.index  # as Shiu's id column is
    if unnamed is not None and not _may_number_the_rows(table, unnamed):
        return unnamed
    raise FileError(f"set `id_column` to one of {listed(table.names)}, or to 1 if that row is data")


def _may_number_the_rows(table: Table, place: int) -> bool:
    """Whether it holds small integers, beside a column that could hold the real ids."""
    if {place, *table.among(["completed", *names.SIGNS])} == set(range(table.width)):
        return False
    (cells,) = filled_rows(table, [place])
    return is_numeric(cells) and numbers(cells, "1", ",").max() <= 100 * len(cells)
