"""Files of spike times, in HDF5 or as a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.io.column_names import name_key
from spikefuse.io.columns import factorize, nonempty_rows, parse_numbers, trimmed_text
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.files import read_content
from spikefuse.io.sonata import hdf5
from spikefuse.io.sonata.config import is_hdf5
from spikefuse.io.sonata.type_tables import blank_if_missing, integer_ids
from spikefuse.io.tables import Table, open_table

UNNAMED = ""  # the population of spikes whose file names none
_BMTK_UNNAMED = "<sonata:none>"
_MS_PER_UNIT = {"ms": 1, "s": 1000}
_TIMES = ("timestamps", "timestamp", "times", "time")
_IDS = ("nodeids", "nodeid", "gids", "gid")


class SpikeTrains(NamedTuple):
    nodes: NDArray[np.integer]
    times_ms: NDArray[np.float64]


def read_spike_file(path: Path) -> dict[str, SpikeTrains]:
    """Each population's spikes, whose `nodes` are node ids."""
    found = _from_hdf5(path) if is_hdf5(path) else _from_table(path)
    for _, times_ms in found.values():
        if len(wrong := times_ms[~(times_ms >= 0)]):
            raise FileError(f"{path}: a spike's time is {wrong[0]:g}; time starts at 0")
    return {UNNAMED if name == _BMTK_UNNAMED else name: trains for name, trains in found.items()}


def _from_hdf5(path: Path) -> dict[str, SpikeTrains]:
    with hdf5.opened(path, "spikes") as root:
        if names := hdf5.subgroups(root):
            return {name: _group_trains(root[name]) for name in names if len(root[name])}
        return {UNNAMED: _group_trains(root)} if len(root) else {}  # the older layout


def _group_trains(group: hdf5.Group) -> SpikeTrains:
    times = hdf5.reals(group, "timestamps")
    if group["timestamps"].dtype == np.float32:  # 0.7 is then 0.69999999, one step too early
        times += np.spacing(times.astype(np.float32)) / np.float64(2)
    unit = hdf5.as_text(group["timestamps"].attrs.get("units", "ms"))
    if unit not in _MS_PER_UNIT:
        raise FileError(f"its times are in `{unit}`, not in one of {listed(_MS_PER_UNIT)}")
    ids = hdf5.integers(group, "gids" if "gids" in group else "node_ids", len(times))
    return SpikeTrains(ids, times * _MS_PER_UNIT[unit])


def _from_table(path: Path) -> dict[str, SpikeTrains]:
    with naming(path):
        table = open_table(read_content(path), _is_header)
        indices = _column_indices(table)
        times, ids, *populations = nonempty_rows(table, indices)
        if not len(times):
            return {}
        times_ms = parse_numbers(times, table.names[indices[0]], table.delimiter)
        nodes = integer_ids(ids, table.names[indices[1]])
        if not populations:
            return {UNNAMED: SpikeTrains(nodes, times_ms)}
        values, codes = factorize(trimmed_text(populations[0]))
        names = [blank_if_missing(name) for name in values.to_pylist()]
        if len(names) > 1 and UNNAMED in names:
            raise FileError("some of its rows have no `population`")
        return {
            x: SpikeTrains(nodes[codes == at], times_ms[codes == at]) for at, x in enumerate(names)
        }


def _is_header(cells: Sequence[str]) -> bool:
    keys = set(map(name_key, cells))
    return not (keys.isdisjoint(_TIMES) or keys.isdisjoint(_IDS))


def _column_indices(table: Table) -> list[int]:
    """The columns of the times, the ids and, if there is one, the populations."""
    if table.header is None and table.width == 2:
        return [0, 1]
    times, ids, populations = map(table.matching, (_TIMES, _IDS, ["population"]))
    if len(times) != 1 or len(ids) != 1 or len(populations) > 1:
        raise FileError(
            "it needs one column `timestamps`, one `node_ids` and perhaps one `population`, "
            f"but has {listed(table.header or []) or 'no such header'}"
        )
    return [*times, *ids, *populations]
