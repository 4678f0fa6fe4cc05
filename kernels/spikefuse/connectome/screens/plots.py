"""Figures of a screen, about the conditions that change some readout neurons the most."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spikefuse.arguments import require_integer
from spikefuse.connectome.screens.results import Choice, ScreenResults, neuron_of

MOST_PANELS, MOST_LINES, MOST_SHOWN = 8, 9, 200
_LEAST_ROWS = 20


def save_dose_response(
    results: ScreenResults, readout: Choice, path: str | Path, top: int = 5
) -> None:
    """A panel for each readout and set of constants: its rate against that of the stimulus."""
    top, constants = (
        min(require_integer("top", top, 1, MOST_SHOWN), MOST_LINES),
        results.settings[1:],
    )
    effects, kind = results.effects(readout), results.metadata["screen"]["kind"]
    groups = list(effects.groupby(["flywire_id", *constants], sort=False))
    shown = groups[:MOST_PANELS]
    figure = Figure(figsize=(10, 0.5 + 3.5 * len(shown)), layout="constrained")
    for axes, (_, rows) in zip(
        figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True
    ):
        largest = rows.effect_hz.abs().groupby(rows.perturbed, sort=False).max().nlargest(top)
        lines = [rows[rows.perturbed == x] for x in largest.index]
        names = ["control", *(f"{kind} {neuron_of(x.iloc[0], 'perturbed')}" for x in lines)]
        control = lines[0].assign(rate_hz=lines[0].control_hz, rate_sd_hz=lines[0].control_sd_hz)
        drawn = []
        for line, colour in zip([control, *lines], ["black", *[None] * len(lines)], strict=True):
            margin = results.margin(line.rate_sd_hz)
            style = {"color": colour, "marker": "o", "markersize": 4, "capsize": 2}
            drawn.append(axes.errorbar(line.stimulus_hz, line.rate_hz, margin, **style))
        legend = axes.legend(
            drawn, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        title = [neuron_of(rows.iloc[0]), *(f"{x}={rows[x].iloc[0]:g}" for x in constants)]
        axes.set_title(", ".join(title), parse_math=False, loc="left")
        axes.set(xlabel="Stimulus (Hz)", ylabel="Rate (Hz), with its 95% interval")
    if len(shown) < len(groups):
        figure.suptitle(f"The first {len(shown)} of {len(groups)} panels")
    figure.savefig(path, dpi=150)


def save_heat_map(results: ScreenResults, readout: Choice, path: str | Path, top: int = 20) -> None:
    """The readouts and the other neurons that change the most, in the strongest conditions."""
    top, effects = require_integer("top", top, 1, MOST_SHOWN), results.effects(readout)
    strongest = effects.loc[
        effects.effect_hz.abs().sort_values(ascending=False, kind="stable").index
    ]
    conditions = strongest.drop_duplicates("exp_name")[:top]
    rates = results.matrix(conditions=conditions.exp_name.tolist())
    rates.index = rates.index.get_level_values("flywire_id")
    readouts = effects.flywire_id.unique()[:MOST_SHOWN].tolist()
    rates = rates.reindex(rates.index.union(readouts), fill_value=0.0)
    controls = conditions[["exp_name", *results.settings]].merge(
        results.controls().drop(columns="exp_name"), on=results.settings
    )
    usual = controls.pivot(index="flywire_id", columns="exp_name", values="rate_hz")
    changes = rates - usual.reindex_like(rates).astype(float).fillna(0)
    # An activated neuron would only show its own stimulus.
    others = changes.abs().where(
        np.not_equal.outer(changes.index, conditions.perturbed.tolist()), 0
    )
    largest = others.max(axis=1).drop(readouts).nlargest(max(top, _LEAST_ROWS))
    rows = [*readouts, *largest.index[largest > 0]]
    changes, limit = changes.loc[rows], max(others.loc[rows].to_numpy().max(), 1e-3)

    figure = Figure(
        figsize=(5.5 + 0.25 * changes.shape[1], 4.5 + 0.2 * max(len(rows), 15)),
        layout="constrained",
    )
    axes = figure.subplots()
    image = axes.imshow(changes, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    kind = results.metadata["screen"]["kind"]
    columns = [
        neuron_of(x, "perturbed") + x.exp_name.removeprefix(f"{kind} {x.perturbed}")
        for _, x in conditions.iterrows()
    ]
    neurons = [neuron_of(x) for x in results.neurons.loc[rows].reset_index().to_dict("records")]
    text: dict[str, Any] = {"parse_math": False, "fontsize": "small"}
    axes.set_xticks(range(len(columns)), columns, rotation=90, **text)
    axes.set_yticks(range(len(rows)), neurons, **text)
    for label in axes.get_yticklabels()[: len(readouts)]:
        label.set_fontweight("bold")
    axes.set(xlabel=f"{kind.capitalize()}d neuron", ylabel="Neuron (readout in bold)")
    beyond = "max" if changes.to_numpy().max() > limit else "neither"
    figure.colorbar(image, label="Change from the control (Hz)", extend=beyond)
    figure.savefig(path, dpi=150)
