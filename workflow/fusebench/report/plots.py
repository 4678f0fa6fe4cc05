"""The report's figures, each as the address of an inline SVG image."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fusebench.report import formats

_WIDTH_INCHES = 4.6
_MOST_TICKS = 10
_STYLE = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.1),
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
        sns.lineplot(
            rows,
            x="speedup",
            y="place",
            orient="y",
            hue="arm",
            palette=_palette(arms),
            marker="o",
            markersize=7,
            linestyle=":" if rows.sweep.iloc[0] and not several else "",
            legend=False,
            ax=axes,
        )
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
        sns.lineplot(
            samples, x="round", y="seconds", hue="arm", palette=_palette(arms), marker="o", ax=axes
        )
        _time_axis(axes, samples.seconds, "time per call")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        return _image(axes)


def screen(points: pd.DataFrame, option: str) -> str:
    """Values stand in the config's order, since one such as 0 may mean "as many as fit"."""
    places, values = pd.factorize(points.value)
    points = points.assign(place=places)
    with _axes(2.4) as axes:
        palette = _palette(list(points.line.unique()))
        lines = [
            axes.plot(own.place, own.seconds, marker="o", color=palette[name])[0]
            for name, own in points.groupby("line", sort=False)
        ]
        if any(palette):
            axes.legend(lines, list(palette))
        best = points[points.winner]
        axes.scatter(best.place, best.seconds, s=150, facecolors="none", edgecolors="0.1")
        _time_axis(axes, points.seconds, "time per call")
        axes.set(xlabel=option, xlim=(-0.4, len(values) - 0.6))
        step = math.ceil(len(values) / _MOST_TICKS)
        axes.set_xticks(range(0, len(values), step), _wrapped(values[::step]))
        return _image(axes)


def scaling(points: pd.DataFrame, size: str, lines: Sequence[str]) -> str:
    """Seconds for each simulated second against the size, on logarithmic axes."""
    with _axes(2.8) as axes:
        sns.lineplot(
            points, x="size", y="seconds", hue="line", palette=_palette(lines), marker="o", ax=axes
        )
        _time_axis(axes, points.seconds, "time per simulated second")
        low, high = points["size"].min(), points["size"].max()
        axes.set(xscale="log", xlabel=size, xlim=(low / 1.3, high * 1.3))
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 30 * low else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())
        return _image(axes)


def memory(summary: pd.DataFrame, arms: Sequence[str]) -> str:
    rows = summary.assign(mebibytes=summary.peak_bytes.astype("float64") / 2**20)
    labels = rows.label.unique()
    with _axes(0.8 + 0.14 * rows.arm.nunique() * len(labels)) as axes:
        sns.barplot(
            rows, x="mebibytes", y="label", hue="arm", palette=_palette(arms), orient="h", ax=axes
        )
        axes.set(xlabel="peak memory (MiB)", ylabel=None)
        axes.set_yticks(range(len(labels)), _wrapped(labels))
        return _image(axes)


def history(rows: pd.DataFrame) -> str:
    """Speedups by `measured_at`, with a colour for each `series` and a line for each card."""
    with _axes(2.6) as axes:
        palette = _palette(list(rows.series.unique()))
        rows = rows.assign(card=rows.gpu_uuid.fillna(""))
        colours = [palette[series] for series in rows.series]
        axes.axhline(1, color="0.3", linewidth=1)
        axes.vlines(
            rows.measured_at, rows.speedup_low, rows.speedup_high, colors=colours, alpha=0.5
        )
        sns.lineplot(
            rows,
            x="measured_at",
            y="speedup",
            hue="series",
            units="card",
            estimator=None,
            palette=palette,
            marker="o",
            ax=axes,
        )
        reach = min(rows[["speedup", "speedup_high"]].max().max(), 2 * rows.speedup.max())
        first, last = rows.measured_at.min(), rows.measured_at.max()
        room = max((last - first) / 15, pd.Timedelta(minutes=2))
        axes.set(xlim=(first - room, last + room), ylim=(0, 1.1 * max(1, reach)))
        axes.set(xlabel="measured (UTC)", ylabel="speedup, with 95% interval")
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        return _image(axes)


@contextmanager
def _axes(height_inches: float) -> Iterator[Axes]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure((_WIDTH_INCHES, height_inches), layout="constrained").subplots()


def _time_axis(axes: Axes, seconds: pd.Series, label: str) -> None:
    axes.set(yscale="log", ylabel=label)
    axes.set_ylim(seconds.min() / 1.8, seconds.max() * 1.8)
    wide = seconds.max() > 1000 * seconds.min()
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1,) if wide else (1, 3), numticks=20))
    axes.yaxis.set_major_formatter(lambda seconds, _: formats.duration(seconds))
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def _palette(arms: Sequence[str]) -> dict[str, tuple[float, float, float]]:
    return dict(zip(arms, sns.color_palette("colorblind", len(arms)), strict=True))


def _wrapped(labels: Sequence[str]) -> list[str]:
    return [textwrap.fill(_printable(x), 22, max_lines=2, placeholder="…") for x in labels]


def _printable(label: str) -> str:
    return "".join(character if character.isprintable() else " " for character in label)


def _image(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    if legend := axes.get_legend():
        labels = [textwrap.shorten(_printable(x.get_text()), 50) for x in legend.get_texts()]
        columns = max(1, min(4, 52 // (max(map(len, labels)) + 5)))
        figure.set_figheight(figure.get_figheight() + 0.21 * math.ceil(len(labels) / columns))
        sns.move_legend(
            axes,
            "lower right",
            bbox_to_anchor=(1, 1),
            labels=labels,
            ncols=columns,
            title=None,
            frameon=False,
            columnspacing=0.8,
            handlelength=1.2,
            handletextpad=0.4,
        )
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
