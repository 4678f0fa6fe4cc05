"""Edge lists: tables with a row for each connection, or for each synapse."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikefuse.io import column_names
from spikefuse.io.column_names import name_key
from spikefuse.io.columns import (
    Categorical,
    categorical_columns,
    is_numeric,
    nonempty_rows,
    parse_numbers,
)
from spikefuse.io.connection_kinds import is_named_for_kinds, with_kinds
from spikefuse.io.delays import delay_columns, with_delay_columns
from spikefuse.io.edge_rows import EdgeRows, require_limits
from spikefuse.io.errors import FileError, listed
from spikefuse.io.ids import encode_ids
from spikefuse.io.network import Ids
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.rounded_ids import require_unrounded
from spikefuse.io.row_filters import filters, selected_rows
from spikefuse.io.tables import Column, Table, is_default_index
from spikefuse.io.totals import labelled_totals, total_rows
from spikefuse.io.transmitters import SignColumn, chosen_signs, is_of_the_target, sign_candidates

_SOURCES, _TARGETS = zip(*column_names.ENDPOINTS, *column_names.INDEX_ENDPOINTS, strict=True)


def names_source_and_target(cells: Sequence[str], options: ReadOptions) -> bool:
    keys = set(map(name_key, cells))
    given = (None if (x or "").isdecimal() else x for x in (options.source, options.target))
    return all(
        name_key(name) in keys if name else not keys.isdisjoint(known)
        for name, known in zip(given, (_SOURCES, _TARGETS), strict=True)
    )


def is_segment_export(table: Table) -> bool:
    """Whether it is Janelia's edge list, which has every fragment of the segmentation."""
    return all(table.matching([end]) for end in column_names.SEGMENT_ENDPOINTS)


@dataclass(frozen=True)
class _Roles:
    """The columns of an edge list, by what they are read for. One may have several roles."""

    endpoints: tuple[int, int]  # source and target
    weight: int | None
    main: list[int]  # the source, the target and any weight
    where: list[tuple[int, Sequence[str]]]  # with the values that `--where` keeps
    delays: list[int]
    signs: list[int]  # candidates, whose values decide once they are read
    kinds: set[int]  # likewise, for columns that tell chemical synapses from gap junctions
    labels: set[int]  # those in which a row may be labelled `Total`


def read_edges(table: Table, options: ReadOptions, listed_ids: Ids | None) -> EdgeRows:
    """`listed_ids` saves memory: most rows of other neurons are dropped as they are read."""
    roles = _column_roles(table, options)
    others = [*roles.signs, *roles.kinds, *roles.delays, *roles.labels]
    columns, unlisted = selected_rows(table, roles.main, others, roles.where, listed_ids)
    columns, totals = (columns, 0) if options.exact_ids else _drop_totals(table, columns, roles)
    rows = _connections(table, columns, roles, options)
    if roles.weight is None and options.weight is None:
        _refuse_unknown_weight(table, [*roles.main, *roles.signs, *roles.delays])
    if table.header is None and not options.source:
        _refuse_pandas_numbering(rows, roles.weight is not None)
    if totals:
        rows = rows.with_notes(f"dropped {totals:,} row(s) of totals")
    if unlisted:
        rows = rows.with_notes(
            f"dropped {unlisted:,} rows with an end that `--neurons` does not list"
        )
    rows = _with_signs_and_kinds(rows, table, columns, roles, options)
    delays = {table.names[x]: columns[x] for x in roles.delays}
    return with_delay_columns(rows, delays, table.delimiter, options)


def _column_roles(table: Table, options: ReadOptions) -> _Roles:
    ends, name = _source_and_target(table, options), table.names
    weight = _weight(table, options, ends)
    main = [*ends] if weight is None else [*ends, weight]
    where, delays = filters(table, options.where), delay_columns(table, options, main)
    categorical = categorical_columns(table, main + delays)
    of_sources = [x for x in categorical if not is_of_the_target(name[x], name[ends[1]])]
    signs = sign_candidates(table, options, of_sources)
    if options.signs and options.sign:  # `--sign` then names a column of that other table
        signs = []
    taken = {*main, *(index for index, _ in where)}
    kinds = {*categorical, *(x for x in range(table.width) if is_named_for_kinds(name[x]))} - taken
    labels = {*categorical, table.index_column or 0} - taken
    return _Roles(ends, weight, main, where, delays, signs, kinds, labels)


def _drop_totals(
    table: Table, columns: dict[int, Column], roles: _Roles
) -> tuple[dict[int, Column], int]:
    """The columns without the rows of totals, and how many such rows there were."""
    weights = None if roles.weight is None else columns[roles.weight]
    is_total = total_rows([columns[end] for end in roles.endpoints], weights, table.delimiter)
    for index in roles.labels:
        name = "" if index == table.index_column else table.names[index]
        is_total |= labelled_totals(name, columns[index], weights, table.delimiter)
    if not is_total.any():
        return columns, 0
    return {x: column.filter(~is_total) for x, column in columns.items()}, int(is_total.sum())


def _with_signs_and_kinds(
    rows: EdgeRows, table: Table, columns: dict[int, Column], roles: _Roles, options: ReadOptions
) -> EdgeRows:
    """Both are found among the same columns of text, so each is encoded only once."""
    candidates = {*roles.signs, *roles.kinds} - {roles.weight}
    encoded = {x: Categorical.of(table.names[x], columns[x]) for x in candidates}
    chosen = chosen_signs([encoded[x] for x in roles.signs if x != roles.weight], options)
    _refuse_merge_suffixes(chosen)
    sign_columns = [SignColumn.of(column, options) for column in chosen]
    if roles.weight in roles.signs:
        sign_columns.append(SignColumn.of_weights(rows.weight_name, rows.weights))
    rows = replace(rows, sign_columns=tuple(sign_columns))
    return with_kinds(rows, [encoded[index] for index in sorted(roles.kinds)])


def _refuse_merge_suffixes(columns: Sequence[Categorical]) -> None:
    """After merging in the labels of both ends, pandas calls them `_x` and `_y`, in any order."""
    cells = {x.name: np.array(x.values)[x.codes] for x in columns if x.name.endswith(("_x", "_y"))}
    for name in cells:
        if (other := f"{name[:-1]}y") in cells and (cells[name] != cells[other]).any():
            raise FileError(f"`{name}` or `{other}` may be the target's; set `--sign` to the other")


def _connections(
    table: Table, columns: dict[int, Column], roles: _Roles, options: ReadOptions
) -> EdgeRows:
    (source, target), weight, name = roles.endpoints, roles.weight, table.names
    counted = "each row is one synapse" if weight is None else f"weight `{name[weight]}`"
    ids, (sources, targets) = encode_ids([(name[end], columns[end]) for end in roles.endpoints])
    require_limits(len(ids), len(sources))
    require_unrounded(ids, options, sources, targets)
    weights = np.ones(len(sources))
    if weight is not None:
        weights = parse_numbers(columns[weight], name[weight], table.delimiter)
    return EdgeRows(
        ids,
        sources,
        targets,
        weights,
        notes=(f"source `{name[source]}`, target `{name[target]}`, {counted}",),
        by_index=(name_key(name[source]), name_key(name[target])) in column_names.INDEX_ENDPOINTS,
        signed=weight in table.matching(column_names.SIGNED_WEIGHTS),
        weight_name="" if weight is None else name[weight],
    )


def _source_and_target(table: Table, options: ReadOptions) -> tuple[int, int]:
    source = table.require_column(options.source, "--source") if options.source else None
    target = table.require_column(options.target, "--target") if options.target else None
    if table.header is None:
        if None in (source, target) and (width := len(_nonempty_columns(table))) not in (2, 3):
            raise FileError(
                f"it has {width} column(s) and no header, and is no square matrix; "
                "set `--source`, `--target` and `--weight` to the columns' numbers, from 1"
            )
        sources, targets = [0], [1]
    else:
        sources, targets = _recognised_endpoints(table)
    source = table.at_most_one(sources, "--source") if source is None else source
    target = table.at_most_one(targets, "--target") if target is None else target
    if source is None or target is None:
        raise FileError(
            "set `--source` and `--target`, since they are not recognised among "
            f"{listed(table.names)}; if that row is data, set them to 1 and 2; if it is a matrix "
            "whose axes have different ids, set `--layout`"
        )
    if source == target:
        raise FileError(f"`--source` and `--target` are both `{table.names[source]}`")
    return source, target


def _recognised_endpoints(table: Table) -> tuple[list[int], list[int]]:
    for pairs in (column_names.ENDPOINTS, column_names.INDEX_ENDPOINTS):
        if whole := [pair for pair in pairs if all(table.matching([end]) for end in pair)]:
            sources, targets = zip(*whole, strict=True)
            return table.matching(sources), table.matching(targets)
    return table.matching(_SOURCES), table.matching(_TARGETS)


def _weight(table: Table, options: ReadOptions, ends: tuple[int, int]) -> int | None:
    if is_none(options.weight):
        return None
    if options.weight:
        if (weight := table.require_column(options.weight, "--weight")) in ends:
            raise FileError(f"`--weight` is `{table.names[weight]}`, which holds ids")
        return weight
    if table.header is None:
        return table.at_most_one([x for x in _nonempty_columns(table) if x not in ends], "--weight")
    signed, unsigned = map(table.matching, (column_names.SIGNED_WEIGHTS, column_names.WEIGHTS))
    preferred = (unsigned or signed) if is_none(options.sign) else (signed or unsigned)
    return table.at_most_one(preferred, "--weight")


def _nonempty_columns(table: Table) -> list[int]:
    """The columns of a table without a header, except an empty one after a trailing delimiter."""
    last = table.width - 1
    return list(range(last if last > 1 and not len(nonempty_rows(table, [last])[0]) else last + 1))


def _refuse_unknown_weight(table: Table, used: Sequence[int]) -> None:
    """Unless the rows are plainly single synapses, any column of numbers may be their count."""
    keys = list(map(name_key, table.names))
    if any(re.fullmatch(column_names.OF_ONE_SYNAPSE, name) for name in keys):
        return
    others = [x for x, name in enumerate(keys) if name not in ("", "id")]
    others = [x for x in others if x not in (*used, table.index_column)]
    columns = nonempty_rows(table, others) if others else []
    if numeric := [table.names[x] for x, y in zip(others, columns, strict=True) if is_numeric(y)]:
        raise FileError(
            f"the weight is ambiguous: set `--weight` to one of {listed(numeric)}, "
            "or to `none` if each row is one synapse"
        )


def _refuse_pandas_numbering(rows: EdgeRows, has_weights: bool) -> None:
    """pandas numbers rows and columns, which can pass for data in a file without a header."""
    if len(rows.weights) < 4 or rows.ids.dtype.kind != "i":
        return
    sources, targets = rows.ids[rows.sources], rows.ids[rows.targets]
    first = [sources[0], targets[0], *([f"{rows.weights[0]:g}"] if has_weights else [])]
    if is_default_index(first) and min(sources[1:].min(), targets[1:].min()) > 3:
        doubt = "its first row may be the numbers of the columns"
    elif has_weights and (np.diff(sources) == 1).all() and sources[0] in (0, 1):
        if np.isin(targets, sources).any() or not np.isin(targets, rows.weights).any():
            return
        doubt = "its first column may be the numbers of the rows"
    else:
        return
    raise FileError(f"{doubt}; add a header, or set `--source` and `--target` to numbers")
