"""A raster plot of the first trial of each experiment."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from spikefuse.connectome.spikes import Spikes
from spikefuse.errors import InputError
from spikefuse.io.errors import listed
from spikefuse.io.labels import described

MAX_PANELS = 8
_MOST_LABELS = 30  # of a panel; with more rows, they are spread evenly


def save_raster(
    spikes: Spikes, path: str | Path, neurons: Iterable[int | str] | None = None
) -> None:
    """Draws the first eight experiments. A row is a neuron that fired, or one of those ids."""
    names, chosen = spikes.names[:MAX_PANELS], None
    if neurons is not None:
        places = {str(x): place for place, x in enumerate(spikes.ids.tolist())}
        wanted = dict.fromkeys(map(str, neurons))
        if absent := [x for x in wanted if x not in places]:
            raise InputError(f"the network has no {listed(absent)}")
        chosen = np.array([places[x] for x in wanted], int)
    figure = Figure(figsize=(11, 1 + 4 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for number, (name, axes) in enumerate(zip(names, panels, strict=True)):
        shown = (spikes.experiment == number) & (spikes.trial == 0)
        if chosen is None:
            fired, counts = np.unique(spikes.neuron[shown], return_counts=True)
            rows = fired[np.argsort(-counts, kind="stable")]
        else:
            rows, shown = chosen, shown & np.isin(spikes.neuron, chosen)
        row_of = np.zeros(len(spikes.ids), int)
        row_of[rows] = np.arange(len(rows))
        size = np.clip(250 / max(1, len(rows)), 1, 8)
        points = spikes.step[shown] * spikes.dt_s, row_of[spikes.neuron[shown]]
        axes.plot(*points, "|", color="black", ms=size, mew=0.6, rasterized=True)
        title = f"{name}, trial 0: {shown.sum():,} spikes of {len(rows):,} neurons"
        axes.set_title(title, parse_math=False, loc="left")
        axes.set(ylabel="Neuron, by rate" if chosen is None else "Neuron", ylim=(len(rows), -1))
        ticks = np.arange(0, len(rows), -(-len(rows) // _MOST_LABELS) or 1)
        known = spikes.origin.labels.values()
        labels = [described(spikes.ids[x], *(y[x].as_py() for y in known)) for x in rows[ticks]]
        axes.set_yticks(ticks, labels, parse_math=False, fontsize="x-small")
    span = np.array([spikes.steps.start, spikes.steps.stop]) * spikes.dt_s
    panels[-1].set(xlabel="Time (s)", xlim=span)
    figure.savefig(path, dpi=150)
