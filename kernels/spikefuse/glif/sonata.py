"""A GLIF3 network and its input spikes from SONATA files; docs/sonata.md is the manual."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from spikefuse.arguments import require_choice, require_instance, require_integer, require_positive
from spikefuse.errors import InputError
from spikefuse.glif.network import CELL_MODELS, Network, Population, Synapses
from spikefuse.glif.options import in_steps
from spikefuse.glif.sonata_cells import read_cells
from spikefuse.glif.sonata_receptors import Receptor, SynapseTypes
from spikefuse.glif.sonata_settings import Settings, configured_dt_ms, read_settings
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.network import Ids
from spikefuse.io.sonata.config import read_json
from spikefuse.io.sonata.graph import Graph, gap_junctions, synapse_counts
from spikefuse.io.sonata.inputs import input_spikes
from spikefuse.io.sonata.members import Mask

MAX_INPUT_VALUES = 2**31 - 1
_STATIC_SYNAPSES = ("", "static_synapse", "static_synapse_hom_w")
_IGNORABLE = ("gap_junctions", "synapse_models", "weight_functions", "cell_processors")
_NEST_RESOLUTION_MS, _NEST_DELAY_MS = 0.1, 1.0  # its defaults


@dataclass(frozen=True, eq=False)
class Circuit:
    network: Network
    ids: Ids  # of the cells: `node_id`, or `population:node_id` if they are of several populations
    input_ids: Mapping[str, NDArray[np.int64]]  # the `node_id` of each source of each input
    notes: tuple[str, ...]  # how the files were understood
    _graph: Graph = field(repr=False)

    def input_counts(self, steps: int) -> dict[str, torch.Tensor]:
        """Spikes from the config's input files, as float32 [steps, 1, size] for each population.

        Step k counts those from k * dt up to, but not at, (k + 1) * dt.
        """
        graph, sources = self._graph, sum(map(len, self.input_ids.values()))
        steps = require_integer("steps", steps, 1, MAX_INPUT_VALUES // max(sources, 1))
        if not sources:
            return {}
        nodes, times_ms = input_spikes(graph)
        step = np.floor(in_steps(times_ms, self.network.dt_ms))
        found = {}
        for name, ids in self.input_ids.items():
            columns = _numbering(_inputs_of(graph, name))[nodes]
            kept = (columns >= 0) & (step < steps)
            counts = np.zeros((steps, 1, len(ids)), np.float32)
            np.add.at(counts, (step[kept].astype(np.int64), 0, columns[kept]), 1)
            found[name] = torch.from_numpy(counts)
        return found


def read_sonata(
    path: str | Path,
    *,
    glif_only: bool = False,
    cell_model: Literal["nest", "dpointnet"] | None = None,
    ignore: Collection[str] = (),
    dt_ms: float | None = None,
    nsyns: Literal["multiply", "ignore"] | None = None,
    trainable: Collection[str] | None = None,
    receptors: Mapping[str, Receptor] | None = None,
    basis_weights_file: str | Path | None = None,
    tau_basis: Sequence[float] | None = None,
) -> Circuit:
    """Read a circuit or simulation config. Raises InputError, which names the file at fault.

    glif_only: leave out cells of other models, and their edges, rather than refuse them.
    cell_model: whose equations. By default NEST's, unless the config has `rnn_cell_params`.
    ignore: what to go on without: "gap_junctions", "synapse_models", "weight_functions" or
        "cell_processors".
    dt_ms: by default the config's `run.dt`, or else 1.
    nsyns: whether it multiplies `syn_weight`, as in PointNet, or is ignored, as in DPointNet.
        By default the latter, if the config has `rnn_cell_params`.
    trainable: the input populations whose weights learn; by default those that the config marks.
    receptors: by synapse file, a port from 1 or a weight for each receptor.
    basis_weights_file: a table of such weights, in place of the config's.
    tau_basis: the receptors' time constants in ms; by default the config's, or else `tau_syn`.
    """
    require_instance("glif_only", glif_only, bool)
    if nsyns is not None:
        require_choice("nsyns", nsyns, ("multiply", "ignore"))
    if cell_model is not None:
        require_choice("cell_model", cell_model, CELL_MODELS)
    for name, names in (("trainable", trainable or ()), ("ignore", ignore)):
        if isinstance(names, str) or not isinstance(names, Collection):
            raise InputError(f"`{name}` is a list of names, not {names!r:.60}")
    for name in ignore:
        require_choice("ignore", name, _IGNORABLE)
    graph = Graph(Path(path).absolute())  # input spikes are read later, perhaps from another folder
    is_dpointnet = bool(graph.config.cell_settings().values)
    cell_model = cell_model or ("dpointnet" if is_dpointnet else "nest")
    settings = read_settings(graph) if is_dpointnet and cell_model == "dpointnet" else Settings()
    dt_ms = configured_dt_ms(graph, 1) if dt_ms is None else require_positive("dt_ms", dt_ms)
    inputs = {name: own for name in graph.nodes if (own := _inputs_of(graph, name)).any()}
    if unknown := [name for name in trainable or () if name not in inputs]:
        raise InputError(
            f"`trainable` has {listed(unknown)}, but the inputs are {listed(inputs) or 'none'}"
        )
    read = read_cells(graph, glif_only, cell_model)
    cells = read.cells
    if cell_model == "nest":
        cells = replace(cells, resolution_ms=configured_dt_ms(graph, _NEST_RESOLUTION_MS))
    types = SynapseTypes(graph, receptors, basis_weights_file)
    by_nsyns = nsyns == "multiply" if nsyns else not is_dpointnet
    # DPointNet itself takes every synapse as static, and runs none of the model's own code.
    ignored = {*ignore, *(_IGNORABLE[1:] if is_dpointnet else ())}
    edges, notes = _edges(graph, read.chosen, types, by_nsyns, ignored)
    rows, basis, tau_ms = types.basis(edges, tau_basis, read.ports)
    edges = replace(edges, types=rows)

    recurrent = _from(edges, read.chosen, settings.recurrent_scale)
    recurrent = _taken(recurrent, np.lexsort((recurrent.sources, recurrent.targets)))
    populations = {}
    for name, own in inputs.items():
        synapses = _from(edges, own, settings.input_scales.get(name, 1))
        if cell_model == "dpointnet":  # whose inputs have no delay
            synapses = replace(synapses, delays_ms=0)
        learns = name in (settings.trainable if trainable is None else trainable)
        populations[name] = Population(int(own.sum()), synapses, learns)
    with naming(path, InputError):
        parts = (cells, recurrent, populations)
        network = Network(*parts, basis=basis, tau_ms=tau_ms, dt_ms=dt_ms, options=settings.options)
    model = f"the cells follow {'NEST' if cell_model == 'nest' else 'DPointNet'}"
    notes = [f"{model}, in steps of {dt_ms:g} ms", *read.notes, *notes, *settings.notes]
    graph.edges.clear()  # or the circuit would keep what was read of every edge
    return Circuit(
        network,
        graph.ids(read.chosen),
        {name: graph.node_ids[name][own[graph.spans[name]]] for name, own in inputs.items()},
        tuple(notes),
        graph,
    )


def _inputs_of(graph: Graph, population: str) -> Mask:
    own, span = np.zeros(graph.size, bool), graph.spans[population]
    own[span] = graph.is_input[span]
    return own


def _numbering(chosen: Mask) -> NDArray[np.int32]:
    """Each node's place among the chosen, or -1."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1).astype(np.int32)


def _edges(
    graph: Graph, is_cell: Mask, types: SynapseTypes, by_nsyns: bool, ignored: Collection[str]
) -> tuple[Synapses, list[str]]:
    """Those that reach a cell from a cell or an input, in file order, and notes on them.

    Their sources are places among all nodes.
    """
    no_index, no_value = np.empty(0, np.int32), np.empty(0)
    parts: list[tuple[NDArray[Any], ...]] = [(no_index, no_index, no_value, no_index, no_value)]
    cell_of_node, models, functions, gaps = _numbering(is_cell), set[str](), set[str](), 0
    for edges in graph.edges:
        sources, targets = graph.ends(edges)
        is_gap = gap_junctions(edges)
        kept = is_cell[targets] & (is_cell | graph.is_input)[sources]
        gaps += int((kept & is_gap).sum())
        kept &= ~is_gap
        if not kept.any():
            continue
        weights, delays_ms = edges.numbers("syn_weight"), edges.numbers("delay")
        edges.require("syn_weight", kept & np.isnan(weights))
        edges.require("delay", kept & is_cell[sources] & np.isnan(delays_ms))
        if (delays_ms[kept] < 0).any():
            raise FileError(f"{edges.file}: `{edges.name}` has a negative `delay`")
        if by_nsyns:
            weights *= synapse_counts(edges)
        models.update(x.removeprefix("nest:") for x in edges.labels("model_template").used(kept))
        models.update(_models_in_files(graph, edges.labels("dynamics_params").used(kept)))
        functions.update(edges.labels("weight_function").used(kept))
        delays_ms = np.nan_to_num(delays_ms[kept], nan=_NEST_DELAY_MS)
        ends = sources[kept], cell_of_node[targets[kept]]
        parts.append((*ends, weights[kept], types.of(edges, kept), delays_ms))

    found = Synapses(*map(np.concatenate, zip(*parts, strict=True)))
    notes = [f"an edge's weight is {'`nsyns` x ' * by_nsyns}`syn_weight`"]
    if dropped := sum(edges.size for edges in graph.edges) - len(found) - gaps:
        notes.append(f"left out {dropped:,} edges, which end at an input or at a cell left out")
    if any(edges.vocabulary("receptor_type") for edges in graph.edges):
        notes.append("the edges' column `receptor_type` is not applied; their synapse files decide")
    plastic = sorted(models.difference(_STATIC_SYNAPSES))
    custom = sorted(functions.intersection(graph.weight_functions()))
    by_population = ((nodes, is_cell[graph.spans[name]]) for name, nodes in graph.nodes.items())
    steps = {x for nodes, own in by_population for x in nodes.labels("model_processing").used(own)}
    processors = sorted(filter(None, steps))
    for name, present, what, remedy in (
        ("gap_junctions", gaps, f"{gaps:,} gap junctions", "leave them out"),
        ("synapse_models", plastic, f"the synapse model {listed(plastic)}", "take it as static"),
        ("weight_functions", custom, f"the `weight_function` {listed(custom)}", "go without it"),
        ("cell_processors", processors, f"the `model_processing` {listed(processors)}", "skip it"),
    ):
        if present and name not in ignored:
            raise FileError(
                f"{graph.config.path}: it has {what}, which cannot be simulated; "
                f"to {remedy}, add {name!r} to `ignore`"
            )
        notes += [f"ignored {what}"] * bool(present)
    return found, notes


def _models_in_files(graph: Graph, names: list[str]) -> set[str]:
    """A synapse's own file overrides its template."""
    paths = (graph.dynamics_file("edge", name) for name in names if name)
    return {str(read_json(x).get("synapse_model", "")) for x in paths if x.is_file()}


def _from(edges: Synapses, chosen: Mask, scale: float) -> Synapses:
    """The edges of these sources, which are numbered anew."""
    own = _taken(edges, chosen[edges.sources])
    return replace(own, sources=_numbering(chosen)[own.sources], weights_pa=scale * own.weights_pa)


def _taken(edges: Synapses, rows: NDArray[Any]) -> Synapses:
    return Synapses(*(getattr(edges, column.name)[rows] for column in fields(edges)))
