"""Read a network from any kind of file."""

from pathlib import Path

from spikefuse.io import matrix
from spikefuse.io.edges import names_both_ends, read_edges
from spikefuse.io.errors import FileError, naming
from spikefuse.io.files import Content, read_content
from spikefuse.io.grids import is_grid, read_grid
from spikefuse.io.ids import doubts
from spikefuse.io.network import Network
from spikefuse.io.neurons import NeuronTable
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.rows import Rows
from spikefuse.io.signs import sign_column
from spikefuse.io.sonata import Graph, is_config
from spikefuse.io.sonata.wiring import read_wiring
from spikefuse.io.tables import open_table


def read_network(
    path: str | Path, options: ReadOptions | None = None, *, counts: bool = False
) -> Network:
    """Rows of the same pair are summed. Raises FileError, which names the file at fault.

    SONATA has both synapse counts and strengths. `counts` makes the former the default weights.
    """
    options = options or ReadOptions()
    if is_config(path):
        rows = read_wiring(path, options, counts)
    else:
        with naming(path):
            rows = _rows(read_content(Path(path), options.member), options)
    with naming(path):
        if not len(rows.weights):
            raise FileError("it has no connections")
        if options.min_synapses:
            rows = rows.at_least(options.min_synapses)
    if options.neurons:
        with naming(options.neurons):
            table = NeuronTable.open(Path(options.neurons), options)
            rows = table.applied_as_list(rows)
            unsigned = not (options.signs or _has_signs(rows))
            if unsigned and sign_column(table.table, options) is not None:
                rows = table.applied_as_signs(rows, options)
    if options.signs:
        with naming(options.signs):
            rows = NeuronTable.open(Path(options.signs), options).applied_as_signs(rows, options)
    with naming(path):
        if not rows.signed and (options.inhibitory or (options.sign and not is_none(options.sign))):
            raise FileError("`sign` and `inhibitory` need a column of signs; set `signs`")
        if not _has_signs(rows):
            rows = rows.noting("there are no signs, so every connection excites")
        return rows.noting(*doubts(rows.ids)).summed()


def referred_files(path: str | Path) -> list[Path]:
    """The other files that this one's network is read from."""
    return Graph(path).files()[1:] if is_config(path) else []


def _rows(content: Content, options: ReadOptions) -> Rows:
    if content.suffix in (".h5", ".hdf5"):
        raise FileError("for SONATA, name the config; save other HDF5 as CSV or Parquet")
    if content.data.startswith(b"%%MatrixMarket"):
        content = content._replace(suffix=".mtx")
    is_matrix = content.suffix in matrix.WRITERS
    if (is_matrix or options.layout == "matrix") and (
        options.names_columns or options.layout == "edges"
    ):
        raise FileError("it is a matrix, which has no columns to name or to filter by")
    if is_matrix:
        return matrix.read_matrix(content)
    layout = options.layout or ("edges" if options.names_columns else None)
    table = open_table(
        content,
        lambda cells: layout != "matrix" and names_both_ends(cells, options),
        by_number=(options.source or "").isdecimal(),
    )
    if layout is None:
        named = names_both_ends(table.header or [], options)
        layout = "matrix" if not named and is_grid(table) else "edges"
    rows = (
        read_grid(table, bool(options.layout)) if layout == "matrix" else read_edges(table, options)
    )
    return rows.noting(*table.notes)


def _has_signs(rows: Rows) -> bool:
    return rows.signed or bool((rows.weights < 0).any())
