"""Tables with a row for each connection, or for each synapse."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spikefuse.io import names
from spikefuse.io.cells import filled_rows, is_numeric, numbers, text
from spikefuse.io.errors import FileError, listed
from spikefuse.io.ids import numbered
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.rows import Rows, require_limits
from spikefuse.io.signs import read_signs, sign_column
from spikefuse.io.tables import Column, Table, counts_up, key

_SOURCES, _TARGETS = zip(*names.ENDS, *names.POSITION_ENDS, strict=True)


def names_both_ends(cells: Sequence[str], options: ReadOptions) -> bool:
    keys = set(map(key, cells))
    given = (None if (x or "").isdecimal() else x for x in (options.source, options.target))
    return all(
        key(name) in keys if name else not keys.isdisjoint(known)
        for name, known in zip(given, (_SOURCES, _TARGETS), strict=True)
    )


def read_edges(table: Table, options: ReadOptions) -> Rows:
    source, target = ends = _ends(table, options)
    weight = _weight(table, options, ends)
    asks_for_signs = bool(options.sign or options.inhibitory)
    has_signs = weight in table.among(names.SIGNED_WEIGHTS) and not asks_for_signs
    sign = None if has_signs or options.signs else sign_column(table, options)
    wanted = [place for place in (*ends, weight, sign) if place is not None]
    columns = _kept_rows(table, wanted, options)
    name = table.names

    ids, (sources, targets) = numbered([(name[end], columns[end]) for end in ends])
    require_limits(len(ids), len(sources))
    if weight is None:
        weights, counted = np.ones(len(sources)), "each row is one synapse"
    else:
        weights = numbers(columns[weight], name[weight], table.separator)
        counted = f"weight `{name[weight]}`"
    rows = Rows(
        ids,
        sources,
        targets,
        weights,
        notes=(f"source `{name[source]}`, target `{name[target]}`, {counted}",),
        by_position=(key(name[source]), key(name[target])) in names.POSITION_ENDS,
        signed=has_signs,
    )
    if weight is None and options.weight is None:
        _refuse_unknown_weight(table, wanted)
    if table.header is None and not options.source:
        _refuse_numbering(rows, weight is not None)
    if sign is None or (not asks_for_signs and (weights < 0).any()):
        return rows
    signs, note = read_signs(columns[sign], name[sign], options)
    return rows.with_signs(signs, note)


def _ends(table: Table, options: ReadOptions) -> tuple[int, int]:
    source = table.find(options.source, "source") if options.source else None
    target = table.find(options.target, "target") if options.target else None
    if table.header is None:
        if None in (source, target) and (width := len(_filled(table))) not in (2, 3):
            raise FileError(
                f"it has {width} column(s) and no header, and is no square matrix; "
                "set `source`, `target` and `weight` to the columns' numbers, from 1"
            )
        sources, targets = [0], [1]
    else:
        sources, targets = _recognised_ends(table)
    source = table.only(sources, "source") if source is None else source
    target = table.only(targets, "target") if target is None else target
    if source is None or target is None:
        raise FileError(
            f"set `source` and `target`, since they are not recognised among {listed(table.names)}"
            "; if that row is data, set them to 1 and 2; if it is a matrix whose axes have "
            "different ids, set `layout`"
        )
    if source == target:
        raise FileError(f"`source` and `target` are both `{table.names[source]}`")
    return source, target


def _recognised_ends(table: Table) -> tuple[list[int], list[int]]:
    for pairs in (names.ENDS, names.POSITION_ENDS):
        if whole := [pair for pair in pairs if all(table.among([end]) for end in pair)]:
            sources, targets = zip(*whole, strict=True)
            return table.among(sources), table.among(targets)
    return table.among(_SOURCES), table.among(_TARGETS)


def _weight(table: Table, options: ReadOptions, ends: tuple[int, int]) -> int | None:
    if is_none(options.weight):
        return None
    if options.weight:
        if (weight := table.find(options.weight, "weight")) in ends:
            raise FileError(f"`weight` is `{table.names[weight]}`, which holds ids")
        return weight
    if table.header is None:
        return table.only([place for place in _filled(table) if place not in ends], "weight")
    choices = [names.SIGNED_WEIGHTS, names.WEIGHTS][:: -1 if is_none(options.sign) else 1]
    return table.only(table.among(choices[0]) or table.among(choices[1]), "weight")


def _filled(table: Table) -> list[int]:
    """The columns of a table without a header, less the empty one after a spare separator."""
    last = table.width - 1
    return list(range(last if last > 1 and not len(filled_rows(table, [last])[0]) else last + 1))


def _kept_rows(table: Table, wanted: list[int], options: ReadOptions) -> dict[int, Column]:
    filters = [(table.find(name, "where"), values) for name, values in options.where.items()]
    places = [*wanted, *(place for place, _ in filters)]
    columns = dict(zip(places, filled_rows(table, places), strict=True))
    if not len(columns[wanted[0]]):
        raise FileError("it has a header but no rows")
    masks = [_matching(text(columns[x]), values, table.names[x]) for x, values in filters]
    if not masks:
        return columns
    if not (keep := np.logical_and.reduce(masks)).any():
        raise FileError("no row meets all of `where`")
    return {place: column.filter(keep) for place, column in columns.items()}


def _matching(cells: Column, values: Sequence[str], name: str) -> Column:
    """A value that no row has is a slip, which would silently lose the rows that were meant."""
    present = pc.unique(cells).to_pylist()
    chosen: list[str] = []
    for value in (str(value).strip() for value in values):
        if not (same := [cell for cell in present if cell.casefold() == value.casefold()]):
            raise FileError(f"no row has `{value}` in `{name}`, only {listed(present)}")
        chosen += same
    return pc.is_in(cells, pa.array(chosen, pa.string())).to_numpy()


def _refuse_unknown_weight(table: Table, used: Sequence[int]) -> None:
    """Unless the rows are plainly single synapses, any column of numbers may be their count."""
    keys = list(map(key, table.names))
    if any(re.fullmatch(names.OF_ONE_SYNAPSE, name) for name in keys):
        return
    others = [x for x, name in enumerate(keys) if name not in ("", "id")]
    others = [x for x in others if x not in (*used, table.index)]
    columns = filled_rows(table, others) if others else []
    if numeric := [table.names[x] for x, y in zip(others, columns, strict=True) if is_numeric(y)]:
        raise FileError(
            f"the weight is ambiguous: set `weight` to one of {listed(numeric)}, "
            "or to `none` if each row is one synapse"
        )


def _refuse_numbering(rows: Rows, has_weights: bool) -> None:
    """pandas numbers rows and columns, which can pass for data in a file without a header."""
    if len(rows.weights) < 4 or rows.ids.dtype.kind != "i":
        return
    sources, targets = rows.ids[rows.sources], rows.ids[rows.targets]
    first = [sources[0], targets[0], *([f"{rows.weights[0]:g}"] if has_weights else [])]
    if counts_up(first) and min(sources[1:].min(), targets[1:].min()) > 3:
        doubt = "its first row may be the numbers of the columns"
    elif has_weights and (np.diff(sources) == 1).all() and sources[0] in (0, 1):
        if np.isin(targets, sources).any() or not np.isin(targets, rows.weights).any():
            return
        doubt = "its first column may be the numbers of the rows"
    else:
        return
    raise FileError(f"{doubt}; add a header, or set `source` and `target` to numbers")
