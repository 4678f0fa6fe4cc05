"""Rank a screen's conditions by their effect on a neuron, and draw them."""

import argparse
from pathlib import Path
from typing import Any

from spikefuse.commands.experiment_arguments import IDS, PLOTS
from spikefuse.errors import InputError

_OUTPUTS = {
    "out": "every condition's effect on the readout, as CSV or Parquet",
    "matrix": "every neuron's rate in every condition, likewise",
    "dose_response": "the readout's rate against the stimulus, as PNG, PDF or SVG",
    "heat_map": "the changes in the strongest conditions, likewise",
}
_PRINTED, _PRINTED_GROUPS = 5, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files", nargs="+", type=Path, metavar="FILE", help="the rates of a screen, or of its parts"
    )
    add("--readout", help="ID,ID,..., or @FILE, name=VALUE or cell_type=VALUE", **IDS)
    add(
        "--top",
        type=int,
        metavar="N",
        help="conditions to print and draw (default: 5; heat map 20)",
    )
    for name, meaning in _OUTPUTS.items():
        add(_flag(name), type=Path, metavar="FILE", help=meaning)
    add("--rows", help="the neurons of --matrix (default: all)", **IDS)
    add("--overwrite", action="store_true", help="replace these files if they exist")


def run(arguments: argparse.Namespace) -> None:
    import pyarrow as pa

    from spikefuse.arguments import require_integer
    from spikefuse.connectome.files import PARQUET, write_results
    from spikefuse.connectome.screens import ScreenResults, plots
    from spikefuse.io.output_files import new_files, require_ending
    from spikefuse.io.selection import named_file

    paths = {name: x for name in _OUTPUTS if (x := getattr(arguments, name))}
    for name, path in paths.items():
        require_ending(
            _flag(name), path, (".csv", *PARQUET) if name in ("out", "matrix") else PLOTS
        )
    if not arguments.readout and list(paths) != ["matrix"]:
        raise InputError("give --readout, the neuron whose rate the conditions are ranked by")
    if arguments.rows and not arguments.matrix:
        raise InputError("--rows chooses the neurons of --matrix, which is missing")
    top = {} if arguments.top is None else {"top": require_integer("top", arguments.top, 1, 200)}
    lists = [x or [] for x in (arguments.readout, arguments.rows)]
    inputs = [*arguments.files, *(named_file(x) for own in lists for x in own)]
    with new_files(list(paths.values()), inputs, arguments.overwrite) as scratch:
        results, tables = ScreenResults(arguments.files), {}
        readout, rows = ([y for x in own for y in results.select(x)] for own in lists)
        if readout:
            tables["out"] = results.effects(readout)
        if arguments.matrix:
            tables["matrix"] = results.matrix(rows or None).reset_index()
        for name, path in paths.items():
            if name in tables:
                write_results(
                    pa.Table.from_pandas(tables[name], preserve_index=False), scratch[path]
                )
            else:
                getattr(plots, f"save_{name}")(results, readout, scratch[path], **top)
    if readout:
        _print_ranking(tables["out"], results, top.get("top", _PRINTED))
    if paths:
        print(f"Wrote {', '.join(map(str, paths.values()))}")


def _print_ranking(effects: Any, results: Any, top: int) -> None:
    from spikefuse.connectome.screens.results import neuron_of

    groups = list(effects.groupby(["flywire_id", *results.settings], sort=False))
    for _, rows in groups[:_PRINTED_GROUPS]:
        first = rows.iloc[0]
        setting = ", ".join(f"{name}={first[name]:g}" for name in results.settings)
        print(
            f"{neuron_of(first)} fires at {first.control_hz:.1f} Hz in the control, with {setting}"
        )
        for _, x in rows[:top].iterrows():
            interval = f"({x.effect_low_hz:+.1f} to {x.effect_high_hz:+.1f})"
            interval *= results.metadata["trials"] > 1
            action = f"{results.metadata['screen']['kind']} {neuron_of(x, 'perturbed')}"
            print(f"{x.effect_hz:+9.1f} Hz {interval:<20} {action}")
    if len(groups) > _PRINTED_GROUPS:
        print(f"--out has {len(groups) - _PRINTED_GROUPS:,} more such lists")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
