"""Reduce a workload's figures to the few numbers that an archive keeps of them."""

import sys
from typing import Any

import numpy as np

from fusebench.api.binding import Scope
from fusebench.api.figures import Boxes, Raster
from fusebench.api.stored import Stored
from fusebench.api.workload import Workload
from fusebench.errors import InputError, describe
from fusebench.planning.specs import Parameters

MOST_SPIKES = 5000
_PERCENTILES = (5, 25, 50, 75, 95)


def figures_of(workload: Workload, parameters: Parameters, outputs: Stored) -> list[dict[str, Any]]:
    """Outputs that cannot be drawn are left to the gate, which says what is wrong with them."""
    if workload.figures is None:
        return []
    try:
        fields = outputs.copies()
        figures = Scope(workload, parameters, fields, outputs=fields).evaluate(workload.figures)
        found = [{"title": str(title), **reduced(x)} for title, x in figures.items()]
        return [x for x in found if x["groups"]]
    except Exception as error:
        print(f"the workload's figures are left out: {describe(error)}", file=sys.stderr)
        return []


def reduced(figure: object) -> dict[str, Any]:
    if isinstance(figure, Raster):
        return _raster(figure)
    if isinstance(figure, Boxes):
        return _boxes(figure)
    raise InputError(f"a figure is a Raster or Boxes, not {type(figure).__name__}")


def _raster(figure: Raster) -> dict[str, Any]:
    t_ms, neuron = np.asarray(figure.t_ms, float), np.asarray(figure.neuron, np.int64)
    every = max(1, -(-len(neuron) // MOST_SPIKES))
    while len(kept := np.flatnonzero(neuron % every == 0)) > MOST_SPIKES and every <= neuron.max():
        every += 1 + every // 8
    kept = kept[:MOST_SPIKES]
    return {
        "kind": "raster",
        "groups": list(map(str, figure.groups)),
        "sizes": list(map(int, figure.groups.values())),
        "every": every,
        "t_ms": t_ms[kept].round(4).tolist(),
        "neuron": neuron[kept].tolist(),
    }


def _boxes(figure: Boxes) -> dict[str, Any]:
    arrays = {str(name): np.asarray(x, float) for name, x in figure.values.items()}
    finite = {name: kept for name, x in arrays.items() if len(kept := x[np.isfinite(x)])}
    return {
        "kind": "boxes",
        "groups": list(finite),
        "percentiles": [np.percentile(x, _PERCENTILES).tolist() for x in finite.values()],
        "means": [float(x.mean()) for x in finite.values()],
    }
