"""The report's figures, each as the address of an inline SVG image."""

import base64
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fusebench.archive.schema import Row
from fusebench.report import formats

_WIDTH_INCHES = 4.6
_LINE_INCHES = 0.15
_MOST_TICKS = 10
_STYLE: dict[Any, Any] = {
    **sns.axes_style("whitegrid"),
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # matplotlib ships the first, and measures with it
    "font.size": 9.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 5.5,
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "fusebench",
}


def times(rows: Sequence[Row]) -> str:
    """Every arm's median time under the name of its case, with a bar over its rounds' `times`."""
    # Each row is as tall as its wrapped name, so a place is counted in lines of text.
    headings, names, points, end = [], {}, list[Row](), 0.0
    for label, arms in itertools.groupby(rows, key=lambda row: row["label"]):
        headings.append((end, end := end + _line_count([label]) + 0.5, label))
        for row in arms:
            middle = (end + (end := end + _line_count([row["arm"]]) + 0.5)) / 2
            names[middle] = row
            points += [{"y": middle, "time": x, "role": row["role"]} for x in row["times"]]
    with _axes(0.8 + _LINE_INCHES * end) as axes:
        edge: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
        for top, bottom, label in headings:
            axes.axhspan(top, bottom, color="0.93", linewidth=0, zorder=2)
            axes.text(0.02, (top + bottom) / 2, _wrapped([label])[0], weight="bold", **edge)
        for middle, row in names.items():
            axes.text(1.03, middle, formats.time_or_outcome(row), size=9, **edge)
        data, palette = pd.DataFrame(points), _palette(["fused", "baseline", "peer"])
        palette["control"] = "0.55"
        shared = {
            "data": data,
            "x": "time",
            "y": "y",
            "hue": "role",
            "palette": palette,
            "ax": axes,
        }
        sns.pointplot(
            **shared,
            estimator="median",
            errorbar=("pi", 100),
            orient="h",
            native_scale=True,
            linestyle="none",
            markersize=5,
            err_kws={"linewidth": 2},
            legend=False,
        )
        sns.scatterplot(**shared, marker="|", linewidth=1, s=60, legend=False)
        _time_axis(axes, "x", data.time, "time per call")
        axes.set(ylim=(end, 0), ylabel=None)
        axes.set_yticks(list(names), _wrapped(row["arm"] for row in names.values()))
        axes.yaxis.grid(False)
        return _image(axes, palette, data.role)


def speedups(rows: pd.DataFrame, arms: Sequence[str]) -> str:
    """Summary rows of one sweep, with their intervals."""
    several = rows.arm.nunique() > 1
    names = _wrapped(rows.label)
    if several:
        names = [f"{label}\n{arm}" for label, arm in zip(names, _wrapped(rows.arm), strict=True)]
    rows = rows.assign(place=range(len(rows)))
    lines = max(2, _line_count(rows.label) + several * _line_count(rows.arm))
    with _axes(0.9 + _LINE_INCHES * (lines + 0.8) * len(rows)) as axes:
        axes.axvline(1, color="0.3", linewidth=1)
        axes.hlines(rows.place, rows.speedup_low, rows.speedup_high, color="0.2", linewidth=1.5)
        joined = ":" if rows.sweep.iloc[0] and not several else ""
        _lines(axes, rows, "speedup", "place", "arm", arms, orient="y", ms=8, linestyle=joined)
        for row in rows.itertuples():
            axes.text(row.speedup, row.place - 0.17, formats.factor(row.speedup), ha="center")
        # Two rounds can give an interval so wide that it would hide everything else.
        reach = min(rows[["speedup", "speedup_high"]].max().max(), 3 * rows.speedup.max())
        axes.set(xlim=(0, 1.12 * max(1, reach)), ylim=(rows.place.max() + 0.5, -0.7))
        axes.set(xlabel="speedup, with 95% interval", ylabel=None)
        axes.set_yticks(rows.place, names)
        return _image(axes)


def rounds(samples: pd.DataFrame, arms: Sequence[str]) -> str:
    """One case's samples, in which drift and outliers show."""
    with _axes(2.2) as axes:
        _lines(axes, samples, "round", "time", "arm", arms)
        _time_axis(axes, "y", samples.time, "time per call")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        return _image(axes, _palette(arms), samples.arm)


def screen(points: pd.DataFrame, option: str) -> str:
    """Values stand in the config's order, since one such as 0 may mean "as many as fit"."""
    places, values = pd.factorize(points.value)
    palette, best = _palette(list(points.line.unique())), points.winner
    with _axes(2.4) as axes:
        shared = {"x": "value", "y": "seconds", "hue": "line", "palette": palette, "ax": axes}
        sns.pointplot(points, **shared, errorbar=None, linewidth=1.2, markersize=4, legend=False)
        axes.scatter(places[best], points.seconds[best], s=150, facecolors="none", edgecolors="0.1")
        _time_axis(axes, "y", points.seconds, "time per call")
        axes.set(xlabel=option)
        step = math.ceil(len(values) / _MOST_TICKS)
        axes.set_xticks(range(0, len(values), step), _wrapped(values[::step]))
        return _image(axes, palette, filter(None, palette))


def scaling(points: pd.DataFrame, size: str, lines: Sequence[str]) -> str:
    """Seconds for each simulated second against the size, on logarithmic axes."""
    with _axes(2.8) as axes:
        _lines(axes, points, "size", "seconds", "line", lines)
        _time_axis(axes, "y", points.seconds, "time per simulated second")
        low, high = points["size"].min(), points["size"].max()
        axes.set(xscale="log", xlabel=size, xlim=(low / 1.3, high * 1.3))
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 30 * low else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())
        return _image(axes, _palette(lines), points.line)


def memory(summary: pd.DataFrame, arms: Sequence[str]) -> str:
    rows = summary.assign(mebibytes=summary.peak_bytes.astype("float64") / 2**20)
    labels, palette = list(rows.label.unique()), _palette(arms)
    lines = max(rows.arm.nunique(), _line_count(labels) + 0.5)
    with _axes(0.8 + _LINE_INCHES * lines * len(labels)) as axes:
        shared = {"x": "mebibytes", "y": "label", "hue": "arm", "palette": palette, "ax": axes}
        sns.barplot(rows, **shared, errorbar=None, saturation=1, legend=False)
        axes.set(xlabel="peak memory (MiB)", ylabel=None)
        axes.set_yticks(range(len(labels)), _wrapped(labels))
        return _image(axes, palette, rows.arm)


def raster(figure: Row) -> str:
    """The first neuron is at the top, and neighbouring groups differ in colour."""
    edges = np.cumsum([0, *figure["sizes"]])
    group = np.searchsorted(edges, figure["neuron"], side="right") - 1
    colours = np.array(["#39527b", "#b3261e"])[group % 2]
    with _axes(4.2) as axes:
        dots: dict[str, Any] = {"s": 2, "linewidths": 0, "rasterized": True}
        axes.scatter(figure["t_ms"], figure["neuron"], c=colours, **dots)
        axes.set_yticks((edges[:-1] + edges[1:]) / 2, _wrapped(figure["groups"]), size=8)
        axes.set(xlabel="time (ms)", ylim=(max(1, edges[-1]), 0))
        axes.margins(x=0)
        axes.grid(False)
        return _image(axes)


def boxes(by_arm: Mapping[str, Row], label: str, arms: Sequence[str]) -> str:
    groups = list(dict.fromkeys(group for x in by_arm.values() for group in x["groups"]))
    palette, width = _palette(arms), 0.8 / len(by_arm)
    keys = ("whislo", "q1", "med", "q3", "whishi", "mean")
    with _axes(max(2, 0.8 + 0.4 * len(groups))) as axes:
        for place, (arm, x) in enumerate(by_arm.items()):
            pairs = zip(x["percentiles"], x["means"], strict=True)
            axes.bxp(
                [dict(zip(keys, [*five, mean], strict=True)) for five, mean in pairs],
                [groups.index(group) + (place + 0.5) * width - 0.4 for group in x["groups"]],
                widths=0.8 * width,
                orientation="horizontal",
                patch_artist=True,
                showfliers=False,
                showmeans=True,
                manage_ticks=False,
                boxprops={"facecolor": palette[arm], "linewidth": 0.6},
                medianprops={"color": "0.1"},
                meanprops={"marker": "o", "ms": 3.5, "mfc": "white", "mec": "0.1", "mew": 0.6},
            )
        axes.set_yticks(range(len(groups)), _wrapped(groups))
        axes.set(xlabel=_wrapped([label], 50)[0], ylim=(len(groups) - 0.5, -0.5))
        axes.yaxis.grid(False)
        return _image(axes, palette, by_arm)


def history(rows: pd.DataFrame) -> str:
    """Speedups by `measured_at`, with a colour for each `series` and a line for each card."""
    names, rows = list(rows.series.unique()), rows.fillna({"gpu_uuid": ""})
    with _axes(2.6) as axes:
        colours = list(rows.series.map(_palette(names)))
        axes.axhline(1, color="0.3", linewidth=1)
        axes.vlines(rows.measured_at, rows.speedup_low, rows.speedup_high, colours, alpha=0.5)
        _lines(axes, rows, "measured_at", "speedup", "series", names, units="gpu_uuid")
        reach = min(rows[["speedup", "speedup_high"]].max().max(), 2 * rows.speedup.max())
        first, last = rows.measured_at.min(), rows.measured_at.max()
        room = max((last - first) / 15, pd.Timedelta(minutes=2))
        axes.set(xlim=(first - room, last + room), ylim=(0, 1.1 * max(1, reach)))
        axes.set(xlabel="measured (UTC)", ylabel="speedup, with 95% interval")
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        return _image(axes, _palette(names), names)


@contextmanager
def _axes(height_inches: float) -> Iterator[Axes]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure((_WIDTH_INCHES, height_inches), layout="constrained").subplots()


def _lines(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, by: str, names: Sequence[str], **style: Any
) -> None:
    """One for each value of the column `by`, in the colour of its place among `names`."""
    style |= {"palette": _palette(names), "marker": "o", "legend": False}
    sns.lineplot(rows, x=x, y=y, hue=by, estimator=None, ax=axes, **style)


def _time_axis(axes: Axes, which: str, seconds: pd.Series, label: str) -> None:
    limits = seconds.min() / 1.8, seconds.max() * 1.8
    axes.set(**{f"{which}scale": "log", f"{which}label": label, f"{which}lim": limits})
    axis = getattr(axes, f"{which}axis")
    room = 4 if which == "x" else 9  # for ticks; labels side by side need more than stacked ones
    decades = math.log10(limits[1] / limits[0])
    steps = next((x for x in [(1, 2, 3, 5), (1, 2, 5), (1, 3)] if len(x) * decades <= room), (1,))
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=room + 2))
    axis.set_major_formatter(lambda seconds, _: formats.round_duration(seconds))
    axis.set_minor_locator(ticker.NullLocator())


def _palette(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(sns.color_palette("colorblind").as_hex())))


def _wrapped(labels: Iterable[str], width: int = 22) -> list[str]:
    """Never cut short, since any part of a label may be what tells it from the others."""
    return [textwrap.fill(_printable(label), width) for label in labels]


def _line_count(labels: Iterable[str], width: int = 22) -> int:
    return max(label.count("\n") + 1 for label in _wrapped(labels, width))


def _printable(label: str) -> str:
    return "".join(character if character.isprintable() else " " for character in label)


def _image(axes: Axes, palette: Mapping[str, str] | None = None, shown: Iterable[str] = ()) -> str:
    """With a legend of the `shown` names, whose height is added to the figure's."""
    figure, present = axes.get_figure(root=True), set(shown)
    assert figure is not None
    if key := {name: colour for name, colour in (palette or {}).items() if name in present}:
        labels = _wrapped(key, 50)
        columns = max(1, min(4, 52 // (max(map(len, labels)) + 5)))
        lines = math.ceil(len(labels) / columns) * (_line_count(key, 50) + 0.4)
        figure.set_figheight(figure.get_figheight() + _LINE_INCHES * lines)
        handles = [Line2D([], [], color=colour, marker="o") for colour in key.values()]
        spacing = {"columnspacing": 0.8, "handlelength": 1.2, "handletextpad": 0.4}
        figure.legend(
            handles, labels, loc="outside upper right", ncols=columns, frameon=False, **spacing
        )
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
