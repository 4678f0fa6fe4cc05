"""Tables with a row for each connection, or for each synapse."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spikefuse.io import names
from spikefuse.io.cells import Words, filled_rows, is_numeric, numbers, word_columns
from spikefuse.io.delays import delay_columns, with_delay_columns
from spikefuse.io.errors import FileError, listed
from spikefuse.io.ids import numbered
from spikefuse.io.kinds import is_named_for_kinds, with_kinds
from spikefuse.io.network import Ids
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.rounding import require_unrounded
from spikefuse.io.rows import Rows, require_limits
from spikefuse.io.selection import filters, selected_rows
from spikefuse.io.tables import Column, Table, counts_up, key
from spikefuse.io.totals import labelled_totals, total_rows
from spikefuse.io.transmitters import SignColumn, chosen_signs, is_of_the_target, places_of_signs

_SOURCES, _TARGETS = zip(*names.ENDS, *names.POSITION_ENDS, strict=True)


def names_both_ends(cells: Sequence[str], options: ReadOptions) -> bool:
    keys = set(map(key, cells))
    given = (None if (x or "").isdecimal() else x for x in (options.source, options.target))
    return all(
        key(name) in keys if name else not keys.isdisjoint(known)
        for name, known in zip(given, (_SOURCES, _TARGETS), strict=True)
    )


def has_segments(table: Table) -> bool:
    return all(table.among([end]) for end in names.SEGMENT_ENDS)


def read_edges(table: Table, options: ReadOptions, listed_ids: Ids | None) -> Rows:
    """With `listed_ids`, most rows of other neurons are dropped already."""
    ends, name = _ends(table, options), table.names
    weight = _weight(table, options, ends)
    main = [*ends] if weight is None else [*ends, weight]
    where, delays = filters(table, options.where), delay_columns(table, options, main)
    words = word_columns(table, main + delays)
    of_sources = [x for x in words if not is_of_the_target(name[x], name[ends[1]])]
    signs = places_of_signs(table, options, of_sources)
    signs = [] if options.signs and options.sign else signs  # `sign` is then in that table
    settled = {*main, *(place for place, _ in where)}
    kinds = {*words, *(x for x in range(table.width) if is_named_for_kinds(name[x]))} - settled
    labels = {*words, table.index or 0} - settled

    others = [*signs, *kinds, *delays, *labels]
    columns, unlisted = selected_rows(table, main, others, where, listed_ids)
    totals = (
        np.zeros(0, bool) if options.exact_ids else _totals(table, columns, ends, weight, labels)
    )
    if dropped := np.count_nonzero(totals):
        columns = {x: column.filter(~totals) for x, column in columns.items()}
    rows = _connections(table, columns, ends, weight, options)
    if dropped:
        rows = rows.noting(f"dropped {dropped:,} row(s) of totals")
    if weight is None and options.weight is None:
        _refuse_unknown_weight(table, [*main, *signs, *delays])
    if table.header is None and not options.source:
        _refuse_numbering(rows, weight is not None)
    if unlisted:
        rows = rows.noting(f"dropped {unlisted:,} rows with an end that `--neurons` does not list")

    found = {x: Words.of(name[x], columns[x]) for x in {*signs, *kinds} - {weight}}
    chosen = chosen_signs([found[x] for x in signs if x != weight], options)
    _refuse_merged(chosen)
    sign_columns = [SignColumn.of(column, options) for column in chosen]
    if weight in signs:
        sign_columns.append(SignColumn.of_weights(rows.weight_name, rows.weights))
    rows = replace(rows, sign_columns=tuple(sign_columns))
    rows = with_kinds(rows, [found[place] for place in sorted(kinds)])
    return with_delay_columns(rows, {name[x]: columns[x] for x in delays}, table.separator, options)


def _totals(
    table: Table,
    columns: dict[int, Column],
    ends: tuple[int, int],
    weight: int | None,
    labels: Iterable[int],
) -> NDArray[np.bool_]:
    weights = None if weight is None else columns[weight]
    found = total_rows([columns[end] for end in ends], weights, table.separator)
    for place in labels:
        name = "" if place == table.index else table.names[place]
        found |= labelled_totals(name, columns[place], weights, table.separator)
    return found


def _refuse_merged(columns: Sequence[Words]) -> None:
    """pandas gives these endings to the columns of two merges, one of which is the target's."""
    cells = {x.name: np.array(x.values)[x.places] for x in columns if x.name.endswith(("_x", "_y"))}
    for name in cells:
        if (twin := f"{name[:-1]}y") in cells and (cells[name] != cells[twin]).any():
            raise FileError(f"`{name}` or `{twin}` may be the target's; set `--sign` to the other")


def _connections(
    table: Table,
    columns: dict[int, Column],
    ends: tuple[int, int],
    weight: int | None,
    options: ReadOptions,
) -> Rows:
    (source, target), name = ends, table.names
    counted = "each row is one synapse" if weight is None else f"weight `{name[weight]}`"
    ids, (sources, targets) = numbered([(name[end], columns[end]) for end in ends])
    require_limits(len(ids), len(sources))
    require_unrounded(ids, options, sources, targets)
    weights = np.ones(len(sources))
    if weight is not None:
        weights = numbers(columns[weight], name[weight], table.separator)
    return Rows(
        ids,
        sources,
        targets,
        weights,
        notes=(f"source `{name[source]}`, target `{name[target]}`, {counted}",),
        by_position=(key(name[source]), key(name[target])) in names.POSITION_ENDS,
        signed=weight in table.among(names.SIGNED_WEIGHTS),
        weight_name="" if weight is None else name[weight],
    )


def _ends(table: Table, options: ReadOptions) -> tuple[int, int]:
    source = table.find(options.source, "--source") if options.source else None
    target = table.find(options.target, "--target") if options.target else None
    if table.header is None:
        if None in (source, target) and (width := len(_filled(table))) not in (2, 3):
            raise FileError(
                f"it has {width} column(s) and no header, and is no square matrix; "
                "set `--source`, `--target` and `--weight` to the columns' numbers, from 1"
            )
        sources, targets = [0], [1]
    else:
        sources, targets = _recognised_ends(table)
    source = table.only(sources, "--source") if source is None else source
    target = table.only(targets, "--target") if target is None else target
    if source is None or target is None:
        raise FileError(
            "set `--source` and `--target`, since they are not recognised among "
            f"{listed(table.names)}; if that row is data, set them to 1 and 2; if it is a matrix "
            "whose axes have different ids, set `--layout`"
        )
    if source == target:
        raise FileError(f"`--source` and `--target` are both `{table.names[source]}`")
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
        if (weight := table.find(options.weight, "--weight")) in ends:
            raise FileError(f"`--weight` is `{table.names[weight]}`, which holds ids")
        return weight
    if table.header is None:
        return table.only([place for place in _filled(table) if place not in ends], "--weight")
    choices = [names.SIGNED_WEIGHTS, names.WEIGHTS][:: -1 if is_none(options.sign) else 1]
    return table.only(table.among(choices[0]) or table.among(choices[1]), "--weight")


def _filled(table: Table) -> list[int]:
    """The columns of a table without a header, less the empty one after a spare separator."""
    last = table.width - 1
    return list(range(last if last > 1 and not len(filled_rows(table, [last])[0]) else last + 1))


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
            f"the weight is ambiguous: set `--weight` to one of {listed(numeric)}, "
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
    raise FileError(f"{doubt}; add a header, or set `--source` and `--target` to numbers")
