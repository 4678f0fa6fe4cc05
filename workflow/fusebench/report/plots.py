"""The report's figures, each as the address of an inline SVG image."""

import base64
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fusebench.report import formats

_WIDTH_INCHES = 4.6
_MOST_TICKS = 10
# Told apart with the common kinds of colour blindness.
_COLOURS = (
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
)
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # matplotlib ships the first, and measures with it
    "font.size": 9.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    **dict.fromkeys(["axes.edgecolor", "grid.color"], "0.8"),
    **dict.fromkeys(["xtick.bottom", "ytick.left"], False),
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "fusebench",
}


def speedups(rows: pd.DataFrame, arms: Sequence[str]) -> str:
    """Summary rows of one sweep, with their intervals."""
    several = rows.arm.nunique() > 1
    names = _wrapped(rows.label)
    if several:
        names = [f"{label}\n{arm}" for label, arm in zip(names, _wrapped(rows.arm), strict=True)]
    rows = rows.assign(place=range(len(rows)))
    with _axes(0.9 + 0.42 * len(rows)) as axes:
        axes.axvline(1, color="0.3", linewidth=1)
        axes.hlines(rows.place, rows.speedup_low, rows.speedup_high, color="0.2", linewidth=1.5)
        joined = ":" if rows.sweep.iloc[0] and not several else ""
        _lines(axes, rows, "speedup", "place", "arm", arms, markersize=7, linestyle=joined)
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
        if samples.clock.iloc[0] == "device":
            samples = samples.assign(seconds=samples.device_seconds)
        key = _lines(axes, samples.sort_values("round"), "round", "seconds", "arm", arms)
        axes.set(xlabel="round")
        _time_axis(axes, samples.seconds, "time per call")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        return _image(axes, key)


def screen(points: pd.DataFrame, option: str) -> str:
    """Values stand in the config's order, since one such as 0 may mean "as many as fit"."""
    places, values = pd.factorize(points.value)
    points = points.assign(place=places)
    with _axes(2.4) as axes:
        key = _lines(axes, points, "place", "seconds", "line", list(points.line.unique()))
        best = points[points.winner]
        axes.scatter(best.place, best.seconds, s=150, facecolors="none", edgecolors="0.1")
        _time_axis(axes, points.seconds, "time per call")
        axes.set(xlabel=option, xlim=(-0.4, len(values) - 0.6))
        step = math.ceil(len(values) / _MOST_TICKS)
        axes.set_xticks(range(0, len(values), step), _wrapped(values[::step]))
        return _image(axes, key if any(key) else None)


def scaling(points: pd.DataFrame, size: str, lines: Sequence[str]) -> str:
    """Seconds for each simulated second against the size, on logarithmic axes."""
    with _axes(2.8) as axes:
        key = _lines(axes, points.sort_values("size"), "size", "seconds", "line", lines)
        _time_axis(axes, points.seconds, "time per simulated second")
        low, high = points["size"].min(), points["size"].max()
        axes.set(xscale="log", xlabel=size, xlim=(low / 1.3, high * 1.3))
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 30 * low else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())
        return _image(axes, key)


def memory(summary: pd.DataFrame, arms: Sequence[str]) -> str:
    places, labels = pd.factorize(summary.label)
    rows = summary.assign(place=places, mebibytes=summary.peak_bytes.astype("float64") / 2**20)
    by_arm, palette, key = rows.groupby("arm", sort=False), _palette(arms), {}
    height = 0.8 / len(by_arm)
    with _axes(0.8 + 0.14 * len(by_arm) * len(labels)) as axes:
        for number, (arm, own) in enumerate(by_arm):
            middles = own.place - 0.4 + (number + 0.5) * height
            key[arm] = axes.barh(middles, own.mebibytes.fillna(0), height, color=palette[arm])[0]
        axes.set(xlabel="peak memory (MiB)", ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), _wrapped(labels))
        axes.yaxis.grid(False)
        return _image(axes, key)


def history(rows: pd.DataFrame) -> str:
    """Speedups by `measured_at`, with a colour for each `series` and a line for each card."""
    with _axes(2.6) as axes:
        names = list(rows.series.unique())
        colours, key = list(rows.series.map(_palette(names))), dict[str, Artist]()
        axes.axhline(1, color="0.3", linewidth=1)
        axes.vlines(
            rows.measured_at, rows.speedup_low, rows.speedup_high, colors=colours, alpha=0.5
        )
        for _, of_card in rows.groupby("gpu_uuid", dropna=False):
            key |= _lines(axes, of_card, "measured_at", "speedup", "series", names)
        reach = min(rows[["speedup", "speedup_high"]].max().max(), 2 * rows.speedup.max())
        first, last = rows.measured_at.min(), rows.measured_at.max()
        room = max((last - first) / 15, pd.Timedelta(minutes=2))
        axes.set(xlim=(first - room, last + room), ylim=(0, 1.1 * max(1, reach)))
        axes.set(xlabel="measured (UTC)", ylabel="speedup, with 95% interval")
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        return _image(axes, key)


@contextmanager
def _axes(height_inches: float) -> Iterator[Axes]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure((_WIDTH_INCHES, height_inches), layout="constrained").subplots()


def _lines(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, by: str, names: Sequence[str], **style: Any
) -> dict[str, Artist]:
    """One for each value of the column `by`, in the colour of its place among `names`."""
    groups = dict(list(rows.groupby(by)))
    return {
        name: axes.plot(groups[name][x], groups[name][y], marker="o", color=colour, **style)[0]
        for name, colour in _palette(names).items()
        if name in groups
    }


def _time_axis(axes: Axes, seconds: pd.Series, label: str) -> None:
    axes.set(yscale="log", ylabel=label)
    axes.set_ylim(seconds.min() / 1.8, seconds.max() * 1.8)
    spread = seconds.max() / seconds.min()
    steps = (1,) if spread > 1000 else (1, 3) if spread > 4 else (1, 2, 3, 5)
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=20))
    axes.yaxis.set_major_formatter(lambda seconds, _: formats.duration(seconds))
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def _palette(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(_COLOURS)))


def _wrapped(labels: Sequence[str]) -> list[str]:
    return [textwrap.fill(_printable(x), 22, max_lines=2, placeholder="…") for x in labels]


def _printable(label: str) -> str:
    return "".join(character if character.isprintable() else " " for character in label)


def _image(axes: Axes, key: Mapping[str, Artist] | None = None) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    if key:
        labels = [textwrap.shorten(_printable(name), 50) for name in key]
        columns = max(1, min(4, 52 // (max(map(len, labels)) + 5)))
        figure.set_figheight(figure.get_figheight() + 0.21 * math.ceil(len(labels) / columns))
        figure.legend(
            list(key.values()),
            labels,
            loc="outside upper right",
            ncols=columns,
            frameon=False,
            columnspacing=0.8,
            handlelength=1.2,
            handletextpad=0.4,
        )
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
