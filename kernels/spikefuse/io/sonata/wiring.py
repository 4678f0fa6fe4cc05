"""A circuit as weighted connections, for whatever needs no model of its cells."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spikefuse.io.columns import Categorical
from spikefuse.io.connection_kinds import with_kinds
from spikefuse.io.delays import with_delays
from spikefuse.io.edge_rows import EdgeRows
from spikefuse.io.errors import FileError, listed, naming
from spikefuse.io.options import NONE, ReadOptions, is_none
from spikefuse.io.row_filters import is_in, require_present
from spikefuse.io.sonata.graph import Graph, gap_junctions, synapse_counts
from spikefuse.io.sonata.populations import Mask, Population
from spikefuse.io.transmitters import SignColumn

_KIND = "kind"
_OPTIONS: tuple[str, ...] = ("weight", "min_synapses", "where", "sign", "delay")
_OPTIONS += ("labels", "id_column", "name_column", "type_column")
_WEIGHTS = {
    None: "`nsyns` x `syn_weight`",
    "nsyns": "`nsyns`, with the sign of `syn_weight`",
    "syn_weight": "`syn_weight`",
    NONE: "1, with the sign of `syn_weight`",
}


def read_wiring(path: str | Path, options: ReadOptions, counts: bool) -> EdgeRows:
    with naming(path):
        weight = _checked_weight_option(options) or ("nsyns" if counts else None)
    graph = Graph(path)
    if not graph.edges:
        raise FileError(f"{path}: it has no connections")
    sources, targets = map(np.concatenate, zip(*map(graph.endpoints, graph.edges), strict=True))
    synapses = np.concatenate([synapse_counts(edges) for edges in graph.edges])
    by_population = [edges.numbers("syn_weight") for edges in graph.edges]
    if weight is None and all(np.isnan(part).all() for part in by_population):
        weight = "nsyns"
    if weight in (None, "syn_weight"):
        for edges, part in zip(graph.edges, by_population, strict=True):
            edges.require("syn_weight", np.isnan(part), "; or set `--weight` to `nsyns`")

    syn_weights = np.concatenate(by_population)
    is_gap = np.concatenate([*map(gap_junctions, graph.edges)])
    sizes = ", ".join(f"`{name}` {nodes.size:,}" for name, nodes in graph.nodes.items())
    rows = EdgeRows(
        graph.ids(np.ones(graph.size, bool)),
        sources,
        targets,
        _weights(weight, synapses, syn_weights),
        notes=(f"SONATA nodes: {sizes}", f"an edge's weight is {_WEIGHTS[weight]}"),
        complete=True,
        counts=synapses,
    )
    if (functions := graph.weight_functions()) and weight in (None, "syn_weight"):
        rows = rows.with_unsettled(
            f"the `weight_function` {listed(functions)} cannot be applied; add `--weight nsyns`"
        )
    kinds = Categorical(_KIND, ["chemical", "electrical"], is_gap.astype(np.int32))
    keep = np.ones(len(is_gap), bool)
    for values in options.where.values():
        with naming(path):
            require_present(_KIND, [kinds.values[x] for x in np.unique(kinds.codes)], values)
        keep &= is_in(kinds, values)
    if is_gap.any() and not options.where:
        rows = with_kinds(rows, [kinds])
    rows, syn_weights = rows.filtered(keep), syn_weights[keep]
    if not options.delay:
        delays_ms = np.concatenate([edges.numbers("delay") for edges in graph.edges])
        rows = with_delays(rows, delays_ms[keep & ~is_gap], "the circuit")
    return rows if options.sign else _with_signs(rows, graph, syn_weights, is_gap[keep])


def _with_signs(
    rows: EdgeRows, graph: Graph, syn_weights: NDArray[np.float64], is_gap: Mask
) -> EdgeRows:
    """A conductance is positive even where it inhibits, so there the source's `ei` decides."""
    nodes = graph.nodes.values()
    conducts = np.concatenate([_has_conductances(x) for x in nodes])
    unsigned = ((conducts[rows.targets] & (syn_weights > 0)) | np.isnan(syn_weights)) & ~is_gap
    ei = [SignColumn.of(Categorical("ei", *x.labels("ei")), ReadOptions()) for x in nodes]
    signs = np.concatenate([column.signs[column.codes] for column in ei])[rows.sources]
    if not (syn_weights < 0).any():
        unsigned |= (signs == -1) & ~is_gap
    if (labelled := unsigned & (np.abs(signs) == 1)).any():
        rows = replace(rows, weights=np.where(labelled, signs * rows.weights, rows.weights))
        rows = rows.with_notes(f"{labelled.sum():,} edges take their sign from their source's `ei`")
    if not (count := np.count_nonzero(unsigned & ~labelled)):
        return rows
    return rows.with_unsettled(
        f"{count:,} edges have no sign, since their `syn_weight` is missing or a conductance, and "
        "their source has no `ei`; add that to the node types, or `--sign none` to let them excite"
    )


def _has_conductances(nodes: Population) -> Mask:
    types, templates = nodes.labels("model_type"), nodes.labels("model_template")
    detailed = types.isin(*(x for x in types.names if x.casefold() == "biophysical"))
    by_template = templates.isin(*(x for x in templates.names if "_cond" in x.casefold()))
    return detailed | by_template | (nodes.declared_type == "biophysical")


def _checked_weight_option(options: ReadOptions) -> str | None:
    defaults = ReadOptions()
    given = [
        x.name for x in fields(options) if getattr(options, x.name) != getattr(defaults, x.name)
    ]
    if others := [f"--{name.replace('_', '-')}" for name in given if name not in _OPTIONS]:
        raise FileError(f"a SONATA network takes no {listed(others)}")
    if any(x and not is_none(x) for x in (options.sign, options.delay)):
        raise FileError("for SONATA, `--sign` and `--delay` can only be `none`")
    if any(name.casefold() != _KIND for name in options.where):
        raise FileError(f"for SONATA, `--where` chooses only the `{_KIND}`: chemical or electrical")
    if (weight := options.weight and options.weight.casefold()) not in _WEIGHTS:
        raise FileError(f"`--weight` is one of {listed(filter(None, _WEIGHTS))} for SONATA")
    return weight


def _weights(
    weight: str | None, synapses: NDArray[np.float64], syn_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    if weight in ("nsyns", NONE):
        syn_weights = np.sign(np.nan_to_num(syn_weights, nan=1))
    with np.errstate(over="ignore"):  # refused once the rows are summed
        return syn_weights * synapses if weight in (None, "nsyns") else syn_weights
