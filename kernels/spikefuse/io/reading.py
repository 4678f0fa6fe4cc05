"""Read a network from any kind of file."""

from dataclasses import replace
from pathlib import Path

from spikefuse.io import matrix
from spikefuse.io.adjacency_table import is_adjacency_matrix, read_adjacency_matrix
from spikefuse.io.edge_rows import EdgeRows
from spikefuse.io.edges import is_segment_export, names_source_and_target, read_edges
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.files import Content, read_content
from spikefuse.io.ids import case_variants
from spikefuse.io.labels import Labels
from spikefuse.io.network import Ids, Network
from spikefuse.io.neurons import NeuronTable
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.signs import with_signs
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
    tables: dict[str | Path, NeuronTable] = {}
    if is_config(path):
        rows = read_wiring(path, options, counts)
        with naming(path):
            network = _apply_min_synapses(rows, options).to_network()
    else:
        network, tables = _read_with_tables(path, options)
    for file in options.labels:
        with naming(file):
            tables[file] = NeuronTable.read(Path(file), options, "labels")
    assert network.ids is not None
    columns = []
    for file, table in tables.items():
        with naming(file):
            columns += table.labels(network.ids, options)
    return replace(network, labels=Labels.of(columns, network.neurons, options))


def _read_with_tables(
    path: str | Path, options: ReadOptions
) -> tuple[Network, dict[str | Path, NeuronTable]]:
    tables, neuron_list = {}, None
    if options.neurons:
        with naming(options.neurons):
            neuron_list = NeuronTable.read(Path(options.neurons), options, "neurons")
        tables[options.neurons] = neuron_list
    with naming(path):
        rows, only_listed = _read_rows(
            Path(path), options, neuron_list.ids if neuron_list else None
        )
        rows = _apply_min_synapses(rows, options)
    if neuron_list:
        with naming(str(options.neurons)):
            rows = neuron_list.reindex(rows, only_listed)
            rows = neuron_list.add_signs(rows, options, "--neurons")
    if options.signs:
        with naming(options.signs):
            table = tables[options.signs] = NeuronTable.read(Path(options.signs), options, "signs")
            if not table.signs:
                raise FileError(f"set `--sign` to one of its columns: {listed(table.names)}")
            rows = table.add_signs(rows, options, "--signs")
    with naming(path):
        if options.sign and not is_none(options.sign) and not rows.sign_columns:
            raise FileError(f"`--sign` is `{options.sign}`, but no table has such a column")
        if not options.exact_ids and (variants := case_variants(rows.ids)):
            rows = rows.with_unsettled(
                f"the ids {listed(variants, 6)} differ only in letter case; spell each neuron in "
                "one way, or add `--exact-ids` if they are different neurons"
            )
        return with_signs(rows, options).to_network(), tables


def referred_files(path: str | Path) -> list[Path]:
    """The other files that this one's network is read from."""
    return Graph(path).files()[1:] if is_config(path) else []


def _apply_min_synapses(rows: EdgeRows, options: ReadOptions) -> EdgeRows:
    if not len(rows.weights):
        raise FileError("it has no connections")
    return rows.with_min_synapses(options.min_synapses) if options.min_synapses else rows


def _read_rows(path: Path, options: ReadOptions, listed_ids: Ids | None) -> tuple[EdgeRows, bool]:
    """The file's rows, and whether only the neurons of `--neurons` are to be kept."""
    content = _checked_content(path, options)
    if content.suffix in matrix.WRITERS:
        return matrix.read_matrix(content), options.only_listed
    layout = options.layout or ("edges" if options.names_columns else None)
    table = open_table(
        content,
        lambda cells: layout != "matrix" and names_source_and_target(cells, options),
        by_number=(options.source or "").isdecimal(),
    )
    del content  # frees its memory, since the table has its own copy of the text
    if layout is None:
        named = names_source_and_target(table.header or [], options)
        layout = "matrix" if not named and is_adjacency_matrix(table) else "edges"
    if layout == "matrix":
        return read_adjacency_matrix(table, options).with_notes(*table.notes), options.only_listed
    only_listed = options.only_listed or is_segment_export(table)
    rows = read_edges(table, options, listed_ids if only_listed else None)
    return rows.with_notes(*table.notes), only_listed


def _checked_content(path: Path, options: ReadOptions) -> Content:
    content = read_content(path, options.member)
    if content.suffix in (".h5", ".hdf5"):
        raise FileError("for SONATA, name the config; save other HDF5 as CSV or Parquet")
    if b"%%matrixmarket" in content.data[:40].replace(b"\0", b"").lower():
        content = content._replace(suffix=".mtx")
    if (content.suffix in matrix.WRITERS or options.layout == "matrix") and (
        options.names_columns or options.layout == "edges"
    ):
        raise FileError("it is a matrix, which has no columns to name or to filter by")
    return content
