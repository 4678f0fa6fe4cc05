"""Edge lists that mix chemical synapses with gap junctions, muscles or the receiver's copies."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikefuse.io import column_names
from spikefuse.io.column_names import name_key
from spikefuse.io.columns import Categorical
from spikefuse.io.edge_rows import EdgeRows
from spikefuse.io.errors import listed
from spikefuse.io.network import Kind
from spikefuse.io.transmitters import holds_signs

_CHEMICAL = (
    r"chem(ical)?(syn(apses?)?)?|syn(apses?|aptic)?|sen[dt](joint|poly)?|sp?|cs?|presynapticto"
)
_OTHER = (
    r"elec(tric(al)?)?(syn(apses?)?|junctions?)?|(generic)?gj|gap(junc(tions?)?(with)?|jn)?|ej|nmj"
    r"|neuromuscular(junctions?)?|receive[ds]?(joint|poly)?|rp"
)
_OTHER_BESIDE_CHEMICAL = r"[egr]|es|muscle"  # alone, `R` may be a side and `E` a sign
_FALSE = ("", "0", "00", "false", "no")
_MAX_KINDS = 16


def is_named_for_kinds(name: str) -> bool:
    return bool(
        re.fullmatch(
            f"{column_names.KINDS}|{column_names.GAP_JUNCTION_FLAG}|{column_names.CHEMICAL_FLAG}",
            name_key(name),
        )
    )


def with_kinds(rows: EdgeRows, columns: Sequence[Categorical]) -> EdgeRows:
    """Count the kinds, and leave the choice to the user. `columns` are those not in `--where`."""
    for column in columns:
        if (chemical := _chemical_kinds(column)) is None:
            continue
        synapses = np.bincount(column.codes, rows.synapses).tolist()
        counts = zip(column.values, column.rows_by_value(), synapses, strict=True)
        kinds = sorted(Kind(column.name, *count) for count in counts)
        example = shlex.quote(f"{column.name}={','.join(chemical) or 'KIND,...'}")
        rows = replace(rows, kinds=(*rows.kinds, *kinds)).with_unsettled(
            f"`{column.name}` has the kinds {listed(x.value for x in kinds)}, but each row would "
            f"act as a chemical synapse; choose the kinds to keep, as in `--where {example}`"
            + (", with a last comma for the rows without one" if "" in column.values else "")
        )
    return rows


def _chemical_kinds(column: Categorical) -> list[str] | None:
    """The values that mean a chemical synapse, or None if the column shows no other kind."""
    values = sorted(column.values)

    def matching(pattern: str) -> list[str]:
        return [value for value in values if re.fullmatch(pattern, name_key(value))]

    if re.fullmatch(
        f"{column_names.GAP_JUNCTION_FLAG}|{column_names.CHEMICAL_FLAG}",
        name := name_key(column.name),
    ):
        chemical = [x for x in values if (name_key(x) in _FALSE) != ("chem" in name)]
        is_measure = any(re.search(r"[.,]\d*[1-9]", value) for value in values)
        return None if chemical == values or is_measure else chemical
    chemical, filled = matching(_CHEMICAL), list(filter(None, values))
    if len(filled) > _MAX_KINDS or chemical == filled:
        return None
    known = matching(f"{_CHEMICAL}|{_OTHER}|{_OTHER_BESIDE_CHEMICAL}")
    # Two letters may be somebody's initials, unless the column is otherwise about kinds.
    is_about_kinds = re.search("type|kind", name) or len(known) == len(filled)
    if any(len(value) > 2 or is_about_kinds for value in matching(_OTHER)):
        return chemical
    # Single letters serve many purposes, so they count only if they are all there is.
    if chemical and len(known) == len(filled):
        return chemical
    is_named = is_named_for_kinds(column.name) and len(filled) > 1 and not holds_signs(column)
    return chemical if is_named or matching("chemical.*") else None
