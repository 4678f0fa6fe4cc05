"""A circuit as weighted connections, for whatever needs no model of its cells."""

from dataclasses import fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.options import NONE, ReadOptions
from spikefuse.io.rows import Rows
from spikefuse.io.sonata.graph import Graph, gap_junctions, synapse_counts

_WEIGHTS = {
    None: "`nsyns` x `syn_weight`",
    "nsyns": "`nsyns`, with the sign of `syn_weight`",
    "syn_weight": "`syn_weight`",
    NONE: "1, with the sign of `syn_weight`",
}


def read_wiring(path: str | Path, options: ReadOptions, counts: bool) -> Rows:
    with naming(path):
        weight = _choice(options) or ("nsyns" if counts else None)
    graph = Graph(path)
    if not graph.edges:
        raise FileError(f"{path}: it has no connections")
    sources, targets = map(np.concatenate, zip(*map(graph.ends, graph.edges), strict=True))
    synapses = np.concatenate([synapse_counts(edges) for edges in graph.edges])
    strengths = [edges.numbers("syn_weight") for edges in graph.edges]
    if weight is None and all(np.isnan(part).all() for part in strengths):
        weight = "nsyns"
    if weight in (None, "syn_weight"):
        for edges, part in zip(graph.edges, strengths, strict=True):
            edges.require("syn_weight", np.isnan(part), "; or set `weight` to `nsyns`")

    strength = np.concatenate(strengths)
    sizes = ", ".join(f"`{name}` {nodes.size:,}" for name, nodes in graph.nodes.items())
    notes = [f"SONATA nodes: {sizes}", f"an edge's weight is {_WEIGHTS[weight]}", *graph.cautions()]
    if unsigned := np.count_nonzero(np.isnan(strength)):
        notes.append(f"{unsigned:,} edges have no `syn_weight`, and excite")
    if gaps := sum(np.count_nonzero(gap_junctions(edges)) for edges in graph.edges):
        notes.append(f"{gaps:,} gap junctions are read as one-way synapses")
    return Rows(
        graph.ids(np.ones(graph.size, bool)),
        sources,
        targets,
        _weights(weight, synapses, strength),
        notes=tuple(notes),
        complete=True,
        signed=bool((strength < 0).any()),
        counts=synapses,
    )


def _choice(options: ReadOptions) -> str | None:
    given = [x.name for x in fields(options) if getattr(options, x.name)]
    if others := [name for name in given if name not in ("weight", "min_synapses")]:
        raise FileError(f"a SONATA network takes no {listed(others)}")
    if (weight := options.weight and options.weight.casefold()) not in _WEIGHTS:
        raise FileError(f"`weight` is one of {listed(filter(None, _WEIGHTS))} for SONATA")
    return weight


def _weights(
    weight: str | None, synapses: NDArray[np.float64], strength: NDArray[np.float64]
) -> NDArray[np.float64]:
    if weight in ("nsyns", NONE):
        strength = np.sign(np.nan_to_num(strength, nan=1))
    with np.errstate(over="ignore"):  # refused once the rows are summed
        return strength * synapses if weight in (None, "nsyns") else strength
