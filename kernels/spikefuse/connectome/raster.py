"""A raster plot of the first trial of each experiment."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from spikefuse.connectome.spikes import Spikes

MAX_PANELS = 8


def save_raster(spikes: Spikes, path: str | Path) -> None:
    """Draws the first eight experiments, with a row for each neuron that fired."""
    names = spikes.names[:MAX_PANELS]
    figure = Figure(figsize=(9, 1 + 3 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for number, (name, axes) in enumerate(zip(names, panels, strict=True)):
        shown = (spikes.experiment == number) & (spikes.trial == 0)
        _, places, counts = np.unique(spikes.neuron[shown], return_inverse=True, return_counts=True)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        size = np.clip(200 / max(1, len(counts)), 1, 8)
        times = spikes.step[shown] * spikes.dt_s
        axes.plot(times, 1 + ranks[places], "|", color="black", ms=size, mew=0.6, rasterized=True)
        title = f"{name}, trial 0: {shown.sum():,} spikes of {len(counts):,} neurons"
        axes.set_title(title, parse_math=False, loc="left")
        axes.set(ylabel="Neuron, by rate", ylim=(len(counts) + 1, 0))
        axes.yaxis.get_major_locator().set_params(integer=True)
    span = np.array([spikes.steps.start, spikes.steps.stop]) * spikes.dt_s
    panels[-1].set(xlabel="Time (s)", xlim=span)
    figure.savefig(path, dpi=150)
