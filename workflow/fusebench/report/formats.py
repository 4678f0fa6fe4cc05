"""Numbers and text as the reports print them."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fusebench.analysis.floors import measured_size

ABSENT, NOT_MEASURED = "n/a", "not measured"
_TIME_UNITS = [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
_RATES = {
    "bytes": ("memory", "B"),
    "l2_bytes": ("reading L2", "B"),
    "host_bytes": ("host transfer", "B"),
    "atomics": ("atomics", ""),
    "vector_atomics": ("vector atomics", ""),
}
_LATENCIES = {
    "barriers": "a barrier",
    "serial_operations": "a serial operation",
    "serial_loads": "a serial load",
}


def duration(seconds: float | None) -> str:
    return "none" if seconds == 0 else _scaled(seconds, _TIME_UNITS)


def round_duration(seconds: float) -> str:
    """For an axis, whose ticks need no trailing zeros."""
    return re.sub(r"\.0+(?=\s)", "", duration(seconds))


def time_or_outcome(row: Mapping[str, Any]) -> str:
    """A failed arm's time stands only among the evidence, so that nobody quotes it."""
    if row["problem"]:
        return "wrong" if row["gate"] == "fail" else "failed"
    return duration(row["median_seconds"]) if row["rounds"] else "skipped"


def size(count_bytes: float | None) -> str:
    return _scaled(count_bytes, [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")])


def energy(joules: float | None) -> str:
    return _scaled(joules, [(1e3, "kJ"), (1, "J"), (1e-3, "mJ"), (1e-6, "µJ"), (1e-9, "nJ")])


def power(row: Mapping[str, Any]) -> str:
    return _scaled(row["joules"] and row["joules"] / row["median_wall_seconds"], [(1, "W")])


def per_simulated_second(row: Mapping[str, Any]) -> str:
    return duration(1 / row["real_time_factor"]) if row["real_time_factor"] else ABSENT


def factor(ratio: float | None) -> str:
    return ABSENT if ratio is None or pd.isna(ratio) else f"{_ratio(ratio)}x"


def interval(row: Mapping[str, Any]) -> str:
    if pd.isna(row["speedup_low"]):
        return ABSENT
    return f"{_ratio(row['speedup_low'])} to {_ratio(row['speedup_high'])}"


def verdict(row: Mapping[str, Any]) -> str:
    if row["problem"]:
        return "failed"
    return str(row["verdict"]) + (" (noisy)" if row["noisy"] else "")


def gate(row: Mapping[str, Any]) -> str:
    counted = row["gate"] == "pass" and not row["problem"] and pd.notna(row["checked_calls"])
    return ("fail" if row["problem"] else str(row["gate"])) + (
        f" ({int(row['checked_calls']):,} repeats)" if counted else ""
    )


def tolerance(row: Mapping[str, Any]) -> str:
    """For a row of the gate's headroom."""
    rule = row["rule"] or {}
    if row["limits"]:
        return "limits {:.4g} to {:.4g}".format(*row["limits"])
    if not (row["rtol"] or row["atol"]):
        return "the workload's check" if rule.get("own_check") else "exact"
    given = rule.get("given") or row
    return ", ".join(
        f"{key} {row[key]:.3g}{' (derived)' if given[key] is None else ''}"
        for key in ("rtol", "atol")
    )


def break_even(row: Mapping[str, Any]) -> str:
    if row["break_even_calls_compiled"] is None:
        return ABSENT
    compiled = f"{row['break_even_calls_compiled']:,} once compiled"
    return f"{row['break_even_calls']:,} ({compiled})" if row["break_even_calls"] else compiled


def floor(row: Mapping[str, Any]) -> str:
    if not row["ceiling_share"]:
        return "none: an arm beat the estimate" if row["ceiling"] else NOT_MEASURED
    return f"{duration(row['ceiling_share'] * row['median_seconds'])} ({row['ceiling']})"


def over_floor(row: Mapping[str, Any]) -> str:
    return factor(1 / row["ceiling_share"]) if row["ceiling_share"] else ABSENT


def ceilings(measured: Mapping[str, float]) -> str:
    def one(name: str, value: float) -> str:
        if name == "l2_size_bytes":
            return f"L2 of {size(value)}"
        if name in _LATENCIES:
            return f"{_LATENCIES[name]} {duration(1 / value)}"
        title, unit = _RATES.get(name, (f"{name} arithmetic", "FLOP"))
        if data_bytes := measured_size(name):
            title, unit = f"data of {size(data_bytes)}", "B"
        return f"{title} {_scaled(value, [(1e12, f'T{unit}/s'), (1e9, f'G{unit}/s')])}"

    return ", ".join(one(name, value) for name, value in measured.items())


def span(values: pd.Series) -> str:
    known = values.dropna()
    if known.empty:
        return ABSENT
    return f"{known.min():,}" + (f" to {known.max():,}" if known.max() > known.min() else "")


def share(fraction: float) -> str:
    return "beyond any" if math.isinf(fraction) else f"{_three_digits(100 * fraction)}%"


def percent(fraction: float | None) -> str:
    if fraction is None:
        return ABSENT
    return "under 1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def whole(count: int | None, unit: str = "") -> str:
    return ABSENT if count is None else f"{count:,}{unit}"


def bandwidth(bytes_per_second: float) -> str:
    return _scaled(bytes_per_second, [(1e12, "TB/s"), (1e9, "GB/s"), (1e6, "MB/s")])


def revision(state: Mapping[str, Any]) -> str:
    if state["commit"] is None:
        return "no commit (not tracked by git)"
    tree = "with uncommitted changes" if state["dirty"] else "clean"
    return f"commit {state['commit'][:12]}, {tree}"


def markdown_text(value: object) -> str:
    """One line in which nothing is markup, a link or a table border."""
    markup = r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(markup, r"\\\g<0>", " ".join(str(value).split()))


def printable(text: str) -> str:
    """Control characters are spelled out: XML cannot hold them, and a terminal would obey them."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def json_rows(table: pd.DataFrame) -> str:
    """What `--json` prints, with each row's findings as a list."""
    rows = table.assign(findings=table.findings.map(str.splitlines))
    return json.dumps(json.loads(rows.to_json(orient="records", double_precision=15)), indent=1)


def _scaled(value: float | None, units: list[tuple[float, str]]) -> str:
    if value is None or pd.isna(value):
        return ABSENT
    scale, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{_three_digits(value / scale)}\N{NO-BREAK SPACE}{unit}"


def _ratio(value: float) -> str:
    """Just above 1, three digits could not be told from the margin."""
    return f"{value:.3f}" if 0.999 < value < 1.1 else _three_digits(value)


def _three_digits(value: float) -> str:
    if not 1e-3 <= value < 1e6:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(float(f'{value:.3g}'))))}f}"
