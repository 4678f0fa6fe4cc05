"""A GLIF3 network and its input spikes from SONATA files; docs/sonata.md is the manual."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from spikefuse.arguments import require_choice, require_instance, require_integer, require_positive
from spikefuse.errors import InputError
from spikefuse.glif.network import Network, Population, Synapses
from spikefuse.glif.options import Options, in_steps
from spikefuse.glif.sonata_cells import read_cells
from spikefuse.glif.sonata_receptors import Receptor, SynapseTypes
from spikefuse.io.errors import FileError, listed
from spikefuse.io.network import Ids
from spikefuse.io.sonata.graph import Graph, gap_junctions, synapse_counts
from spikefuse.io.sonata.inputs import input_spikes
from spikefuse.io.sonata.members import Mask

MAX_INPUT_VALUES = 2**31 - 1
_STATIC_SYNAPSES = ("", "static_synapse", "nest:static_synapse")
_READ_SETTINGS = ("cell_model", "tau_basis", "basis_weights_file")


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
    dt_ms: float | None = None,
    nsyns: Literal["multiply", "ignore"] | None = None,
    trainable: Collection[str] = (),
    receptors: Mapping[str, Receptor] | None = None,
    basis_weights_file: str | Path | None = None,
    tau_basis: Sequence[float] | None = None,
) -> Circuit:
    """Read a circuit or simulation config. Raises InputError, which names the file at fault.

    glif_only: leave out cells of other models, and their edges, rather than refuse them.
    dt_ms: by default the config's `run.dt`, or else 1.
    nsyns: whether it multiplies `syn_weight`, as in PointNet, or is ignored, as in DPointNet.
        By default the latter, if the config has `rnn_cell_params`.
    trainable: the input populations whose weights learn.
    receptors: by synapse file, a port from 1 or a weight for each receptor.
    basis_weights_file: a table of such weights, in place of the config's.
    tau_basis: the receptors' time constants in ms; by default the config's, or else `tau_syn`.
    """
    require_instance("glif_only", glif_only, bool)
    if nsyns is not None:
        require_choice("nsyns", nsyns, ("multiply", "ignore"))
    if isinstance(trainable, str) or not isinstance(trainable, Collection):
        raise InputError(f"`trainable` is a list of populations' names, not {trainable!r:.60}")
    graph = Graph(Path(path).absolute())  # input spikes are read later, perhaps from another folder
    dt_ms = _configured_dt_ms(graph) if dt_ms is None else require_positive("dt_ms", dt_ms)
    inputs = {name: own for name in graph.nodes if (own := _inputs_of(graph, name)).any()}
    if unknown := [name for name in trainable if name not in inputs]:
        raise InputError(
            f"`trainable` has {listed(unknown)}, but the inputs are {listed(inputs) or 'none'}"
        )
    read = read_cells(graph, glif_only)
    types = SynapseTypes(graph, receptors, basis_weights_file)
    by_nsyns = nsyns == "multiply" if nsyns else not graph.config.cell_settings().values
    edges, notes = _edges(graph, read.chosen, types, by_nsyns)
    basis, tau_ms = types.basis(tau_basis, read.tau_syn_ms)

    recurrent = _from(edges, read.chosen)
    recurrent = _taken(recurrent, np.lexsort((recurrent.sources, recurrent.targets)))
    populations = {
        name: Population(int(own.sum()), _from(edges, own), name in trainable)
        for name, own in inputs.items()
    }
    try:
        network = Network(
            read.cells, recurrent, populations, basis=basis, tau_ms=tau_ms, dt_ms=dt_ms
        )
    except InputError as error:
        raise FileError(f"{path}: {error}") from None
    notes = [f"a step is {dt_ms:g} ms", *read.notes, *notes, *graph.cautions()]
    notes += _model_notes(graph, network)
    graph.edges.clear()  # or the circuit would keep what was read of every edge
    return Circuit(
        network,
        graph.ids(read.chosen),
        {name: graph.node_ids[name][own[graph.spans[name]]] for name, own in inputs.items()},
        tuple(notes),
        graph,
    )


def _configured_dt_ms(graph: Graph) -> float:
    run = graph.config.owner("run").section("run")
    try:
        return require_positive("run.dt", run.values.get("dt", 1))
    except InputError as error:
        raise FileError(f"{run.file}: {error}; or set `dt_ms`") from None


def _model_notes(graph: Graph, network: Network) -> Iterator[str]:
    """On what the files say, but `Options` decide."""
    longest_ms, cap_ms = network.recurrent.delays_ms.max(initial=0), Options().max_delay_ms
    if cap_ms and longest_ms > cap_ms:
        yield f"delays reach {longest_ms:g} ms, past the default `max_delay_ms` of {cap_ms:g}"
    if unread := [x for x in graph.config.cell_settings().values if x not in _READ_SETTINGS]:
        yield f"the `rnn_cell_params` {listed(unread)} are not applied; give the model `Options`"


def _inputs_of(graph: Graph, population: str) -> Mask:
    own, span = np.zeros(graph.size, bool), graph.spans[population]
    own[span] = graph.is_input[span]
    return own


def _numbering(chosen: Mask) -> NDArray[np.int32]:
    """Each node's place among the chosen, or -1."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1).astype(np.int32)


def _edges(
    graph: Graph, is_cell: Mask, types: SynapseTypes, by_nsyns: bool
) -> tuple[Synapses, list[str]]:
    """Those that reach a cell from a cell or an input, in file order, and notes on them.

    Their sources are places among all nodes.
    """
    no_index, no_value = np.empty(0, np.int32), np.empty(0)
    parts: list[tuple[NDArray[Any], ...]] = [(no_index, no_index, no_value, no_index, no_value)]
    cell_of_node, models, gaps = _numbering(is_cell), set[str](), 0
    for edges in graph.edges:
        sources, targets = graph.ends(edges)
        is_gap = gap_junctions(edges)
        gaps += int(is_gap.sum())
        kept = is_cell[targets] & (is_cell | graph.is_input)[sources] & ~is_gap
        if not kept.any():
            continue
        weights, delays_ms = edges.numbers("syn_weight"), edges.numbers("delay")
        edges.require("syn_weight", kept & np.isnan(weights))
        edges.require("delay", kept & is_cell[sources] & np.isnan(delays_ms))
        if (delays_ms[kept] < 0).any():
            raise FileError(f"{edges.file}: `{edges.name}` has a negative `delay`")
        if by_nsyns:
            weights *= synapse_counts(edges)
        models.update(edges.labels("model_template").used(kept))
        ends = sources[kept], cell_of_node[targets[kept]]
        parts.append((*ends, weights[kept], types.of(edges, kept), np.nan_to_num(delays_ms[kept])))

    found = Synapses(*map(np.concatenate, zip(*parts, strict=True)))
    notes = [f"an edge's weight is {'`nsyns` x ' * by_nsyns}`syn_weight`"]
    if dropped := sum(edges.size for edges in graph.edges) - len(found) - gaps:
        notes.append(f"left out {dropped:,} edges, which end at an input or at a cell left out")
    if gaps:
        notes.append(f"left out {gaps:,} gap junctions")
    if any(edges.vocabulary("receptor_type") for edges in graph.edges):
        notes.append("the edges' column `receptor_type` is not applied; their synapse files decide")
    if others := sorted(models.difference(_STATIC_SYNAPSES)):
        notes.append(f"synapses of the model {listed(others)} are read as static")
    return found, notes


def _from(edges: Synapses, chosen: Mask) -> Synapses:
    """The edges of these sources, which are numbered anew."""
    own = _taken(edges, chosen[edges.sources])
    return replace(own, sources=_numbering(chosen)[own.sources])


def _taken(edges: Synapses, rows: NDArray[Any]) -> Synapses:
    return Synapses(*(getattr(edges, column.name)[rows] for column in fields(edges)))
