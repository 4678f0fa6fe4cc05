"""Numbers and text as the reports print them."""

import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

ABSENT = "n/a"


def duration(seconds: float | None) -> str:
    return _scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "µs")])


def size(count_bytes: float | None) -> str:
    return _scaled(count_bytes, [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")])


def factor(ratio: float | None) -> str:
    return ABSENT if ratio is None or pd.isna(ratio) else f"{_three_digits(ratio)}x"


def interval(row: Mapping[str, Any]) -> str:
    if pd.isna(row["speedup_low"]):
        return ABSENT
    return f"{_three_digits(row['speedup_low'])} to {_three_digits(row['speedup_high'])}"


def share(fraction: float) -> str:
    return "beyond any" if math.isinf(fraction) else f"{_three_digits(100 * fraction)}%"


def revision(state: Mapping[str, Any]) -> str:
    if state["commit"] is None:
        return "no commit (not run from a git checkout)"
    tree = "with uncommitted changes" if state["dirty"] else "clean"
    return f"commit {state['commit'][:12]}, {tree}"


def markdown_text(value: object) -> str:
    """One line in which nothing is markup, a link or a table border."""
    markup = r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(markup, r"\\\g<0>", " ".join(str(value).split()))


def _scaled(value: float | None, units: list[tuple[float, str]]) -> str:
    if value is None or pd.isna(value):
        return ABSENT
    scale, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{_three_digits(value / scale)}\N{NO-BREAK SPACE}{unit}"


def _three_digits(value: float) -> str:
    if not 1e-3 <= value < 1e6:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(float(f'{value:.3g}'))))}f}"
