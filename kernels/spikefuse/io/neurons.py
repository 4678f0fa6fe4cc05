"""Tables with a row for each neuron, which give a network its ids, order, signs or labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spikefuse.io.column_names import IDS, INDICES, SIGNS, name_key
from spikefuse.io.columns import (
    Categorical,
    categorical_columns,
    is_numeric,
    nonempty_rows,
    parse_numbers,
    trimmed_text,
)
from spikefuse.io.delays import IGNORE, delay_columns
from spikefuse.io.edge_rows import EdgeRows
from spikefuse.io.errors import FileError, listed
from spikefuse.io.files import read_content
from spikefuse.io.ids import encode_ids, find_ids
from spikefuse.io.labels import Label
from spikefuse.io.network import Ids
from spikefuse.io.options import ReadOptions
from spikefuse.io.rounded_ids import require_unrounded
from spikefuse.io.tables import Column, Table, open_table
from spikefuse.io.totals import total_rows
from spikefuse.io.transmitters import (
    UNLABELLED,
    SignColumn,
    chosen_signs,
    holds_signs,
    sign_candidates,
)


@dataclass(frozen=True)
class NeuronTable:
    ids: Ids  # distinct and ascending
    codes: NDArray[np.int32]  # each row's index into `ids`
    order: tuple[str, NDArray[np.float64]] | None  # the name and values of a column like `index`
    signs: list[Categorical]
    delays: list[str]  # the names of the columns of delays
    names: list[str]  # of all columns
    cells: list[tuple[str, Column]]  # the name and the values of each but the ids

    @classmethod
    def read(
        cls, path: Path, options: ReadOptions, role: Literal["neurons", "signs", "labels"]
    ) -> "NeuronTable":
        """`role` is the option that gave it."""
        table, id_index = _open_table(path, options.id_column or "")
        as_list, others = role == "neurons", [x for x in range(table.width) if x != id_index]
        order = [x for x in table.matching(INDICES) if x != id_index][:1] if as_list else []
        signs = []
        # With both `signs` and `sign`, that column is in the other table.
        if role == "signs" or (as_list and not (options.signs and options.sign)):
            signs = sign_candidates(table, options, categorical_columns(table, [id_index]))
        columns: list[Column] = nonempty_rows(table, [id_index], others)
        if not options.exact_ids and (totals := total_rows(columns[:1], None, ",")).any():
            columns = [column.filter(~totals) for column in columns]
        if not len(columns[0]):
            raise FileError("it has a header but no rows")
        ids, (codes,) = encode_ids([(table.names[id_index], columns[0])])
        require_unrounded(ids, options)
        cells = dict(zip(others, columns[1:], strict=True))
        labels = [Categorical.of(table.names[x], cells[x]) for x in signs]
        row_order = None
        if order:
            name = table.names[order[0]]
            row_order = name, parse_numbers(cells[order[0]], name, table.delimiter)
        delays = [] if options.delay else delay_columns(table, options, [id_index])
        return cls(
            ids,
            codes,
            row_order,
            chosen_signs(labels, options),
            [table.names[index] for index in delays],
            table.names,
            [(table.names[index], values) for index, values in cells.items()],
        )

    def labels(self, ids: Ids, options: ReadOptions) -> list[Label]:
        """Its columns of text, numbers and truth values, for the neurons with those ids."""
        neurons = find_ids(self.ids, ids)[self.codes]
        if not (is_known := neurons >= 0).any():
            raise FileError(f"it has none of the network's {listed(ids, 3)}")
        if not options.exact_ids and not is_known.all():
            self._refuse_other_spellings(ids[find_ids(ids, self.ids) < 0])
        neurons, plain = neurons[is_known], (pa.string(), pa.bool_(), pa.float32(), pa.float64())
        return [
            Label(name, neurons, trimmed_text(values.filter(is_known)).combine_chunks())
            for name, values in self.cells
            if values.type in plain or pa.types.is_integer(values.type)
        ]

    def reindex(self, rows: EdgeRows, only_listed: bool) -> EdgeRows:
        """Give the rows this table's neurons, in its order."""
        ids = self._ordered_ids()
        if rows.by_index and rows.complete and len(rows.ids) != len(ids):
            raise FileError(f"it lists {len(ids):,} neurons; the matrix has {len(rows.ids):,}")
        indices = find_ids(rows.ids, np.arange(len(ids)) if rows.by_index else ids)
        if len(absent := rows.ids[indices < 0]):
            if rows.by_index:
                raise FileError(f"it lacks positions that the network has: {listed(absent, 5)}")
            if not only_listed:
                raise FileError(
                    f"it lacks ids that the network has: {listed(absent, 5)}; ids change between "
                    "releases, so check that both files are of one, or add `--only-listed` to drop "
                    "those neurons"
                )
            rows = rows.filtered((indices[rows.sources] >= 0) & (indices[rows.targets] >= 0))
            if not len(rows.weights):
                raise FileError("the network has no connection between two of its neurons")
        if self.delays:
            rows = rows.with_unsettled(
                f"`--neurons` has delays in {listed(self.delays)}, which are not read; {IGNORE}"
            )
        return replace(rows.renumbered(indices, ids), by_index=False, complete=True)

    def add_signs(self, rows: EdgeRows, options: ReadOptions, origin: str) -> EdgeRows:
        """Adds its columns of signs to those of the rows. `origin` is the option that gave it."""
        indices = find_ids(rows.ids, self.ids)
        if (indices < 0).all():
            advice = "; set `--neurons` to give it ids" if rows.by_index else ""
            raise FileError(f"it has none of the network's {listed(rows.ids, 3)}{advice}")
        is_numbered = rows.by_index and rows.complete
        if is_numbered and len(beyond := self.ids[find_ids(self.ids, rows.ids) < 0]):
            raise FileError(
                f"it has {listed(beyond, 3)}, but the matrix's neurons are numbered from 0 to "
                f"{len(rows.ids) - 1:,}; set `--neurons` to a table that lists them in order"
            )
        if not options.exact_ids and len(absent := rows.ids[indices < 0]):
            self._refuse_other_spellings(absent)
        columns = []
        for labels in self.signs:
            column = SignColumn.of(labels._replace(values=[*labels.values, ""]), options, origin)
            columns.append(column._replace(codes=self._by_id(column)[indices][rows.sources]))
        return replace(rows, sign_columns=(*rows.sign_columns, *columns))

    def _refuse_other_spellings(self, absent: Ids) -> None:
        if "i" in (absent.dtype.kind, self.ids.dtype.kind):
            return
        if len(variants := absent[np.isin(np.char.lower(absent), np.char.lower(self.ids))]):
            raise FileError(
                f"it has {listed(variants, 5)} in another letter case; spell each neuron in one "
                "way, or add `--exact-ids` if they are different neurons"
            )

    def _by_id(self, column: SignColumn) -> NDArray[np.int32]:
        """Each id's code in the column, then a blank one that an absent id's index of -1 finds."""
        by_id = np.full(len(self.ids) + 1, len(column.values) - 1, np.int32)
        labelled = column.signs[column.codes] != UNLABELLED
        neurons, codes = self.codes[labelled], column.codes[labelled]
        by_id[neurons] = codes
        differs = column.signs[by_id[neurons]] != column.signs[codes]
        if len(ids := np.unique(self.ids[neurons[differs]])):
            raise FileError(f"`{column.name}` gives both signs to {listed(ids, 5)}")
        return by_id

    def _ordered_ids(self) -> Ids:
        """In the order of an `index` column, or else of the rows."""
        if len(repeated := self.ids[np.bincount(self.codes) > 1]):
            raise FileError(f"it lists {listed(repeated, 5)} more than once")
        if self.order is None:
            return self.ids[self.codes]
        name, order = self.order
        if not np.array_equal(np.sort(order), np.arange(len(self.ids))):
            raise FileError(f"`{name}` must hold 0 to {len(self.ids) - 1:,}, once each")
        return self.ids[self.codes[np.argsort(order)]]


def _open_table(path: Path, id_column: str) -> tuple[Table, int]:
    known = {"completed", *(name for tier in IDS for name in tier)}

    def is_header(cells: Sequence[str]) -> bool:
        wanted = {name_key(id_column)} if id_column and not id_column.isdecimal() else known
        return not wanted.isdisjoint(map(name_key, cells))

    table = open_table(read_content(path), is_header, id_column.isdecimal())
    return table, _find_id_column(table, id_column)


def _find_id_column(table: Table, given: str) -> int:
    if given:
        return table.require_column(given, "--id-column")
    for tier in IDS:
        if (index := table.at_most_one(table.matching(tier), "--id-column")) is not None:
            return index
    first = name_key(table.header[0]) if table.header else ""
    unnamed = 0 if first in ("", "unnamed0") else table.index_column  # as Shiu's id column is
    if unnamed is not None and not _may_be_row_numbers(table, unnamed):
        return unnamed
    raise FileError(
        f"set `--id-column` to one of {listed(table.names)}, or to 1 if that row is data"
    )


def _may_be_row_numbers(table: Table, index: int) -> bool:
    """Whether it holds small integers, beside a column that could hold the real ids."""
    others = set(range(table.width)) - {index, *table.matching(["completed", *SIGNS])}
    columns = (Categorical.of(table.names[x], nonempty_rows(table, [x])[0]) for x in others)
    if all(map(holds_signs, columns)):
        return False
    (cells,) = nonempty_rows(table, [index])
    return is_numeric(cells) and parse_numbers(cells, "1", ",").max() <= 100 * len(cells)
