"""Run the leaky integrate-and-fire model of Shiu et al. on a network file."""

import argparse
import sys
import time
import tomllib
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikefuse.arguments import require_known
from spikefuse.commands import experiment_arguments as shared
from spikefuse.commands.network_arguments import add_network_arguments
from spikefuse.errors import InputError

if TYPE_CHECKING:
    from spikefuse.connectome import Connectome, Experiment

_MOST_NOTES = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    one = shared.add_experiment_arguments(parser).add_argument
    one("--name", help="for the column exp_name (default: the name of --out)")
    one("--experiments", type=Path, metavar="TOML", help="many, for which the above are defaults")

    out = parser.add_argument_group("output").add_argument
    out("--out", type=Path, default=Path("spikes.parquet"), help="default: spikes.parquet")
    out("--rates", type=Path, metavar="FILE", help="CSV or Parquet (default: NAME.rates.csv)")
    out("--raster", type=Path, metavar="PNG", help="plot the first trial; also PDF or SVG")
    out("--show", help="the rows of that plot (default: all that fire)", **shared.IDS)
    out("--overwrite", action="store_true", help="replace these files if they exist")
    add_network_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from spikefuse.connectome import simulate
    from spikefuse.connectome.experiment import chosen_places
    from spikefuse.connectome.files import write_results
    from spikefuse.io.output_files import new_files

    constants = shared.checked_constants(arguments)
    if several := [name for name, values in constants.items() if len(values) > 1]:
        raise InputError(f"`{several[0]}` takes one value here, and several in `spikefuse screen`")
    experiments, paths = _experiments(arguments), _output_paths(arguments)
    choices = [y for x in experiments for key in shared.ID_LISTS for y in getattr(x, key)]
    inputs = [
        *shared.input_files(arguments, choices + (arguments.show or [])),
        arguments.experiments,
    ]
    with new_files(paths, inputs, arguments.overwrite) as scratch:
        network, connectome = shared.read_connectome(arguments)
        experiments = [_with_ids(x, connectome) for x in experiments]
        shown = arguments.show and shared.selected(connectome, arguments.show)
        chosen_places(connectome, "show", shown or ())
        print(*_notes(experiments), sep="\n", file=sys.stderr)
        model = connectome.model(**{name: value for name, (value,) in constants.items()})
        started, options = time.perf_counter(), shared.run_options(arguments)
        spikes = simulate(connectome, experiments, arguments.duration, model=model, **options)
        seconds = time.perf_counter() - started
        write_results(spikes.table(), scratch[paths[0]])
        write_results(spikes.rates(), scratch[paths[1]])
        if arguments.raster:
            from spikefuse.connectome.raster import save_raster

            save_raster(spikes, scratch[arguments.raster], shown)
    print(
        f"{shared.size_line(network)}\n"
        f"{len(spikes):,} spikes in {len(experiments) * spikes.trials:,} trial(s) of "
        f"{spikes.duration_s:g} s, {shared.time_phrase(seconds, spikes.device)}\n"
        f"Wrote {', '.join(map(str, paths))}"
    )


def _output_paths(arguments: argparse.Namespace) -> list[Path]:
    from spikefuse.connectome.files import PARQUET
    from spikefuse.io.output_files import require_ending

    out, raster = arguments.out, arguments.raster
    rates = arguments.rates or out.parent / f"{out.stem}.rates.csv"
    require_ending("--out", out, PARQUET)
    require_ending("--rates", rates, (".csv", *PARQUET))
    require_ending("--raster", raster, shared.PLOTS)
    if arguments.show and not raster:
        raise InputError("--show chooses the rows of --raster, which is missing")
    return [out, rates, raster] if raster else [out, rates]


def _experiments(arguments: argparse.Namespace) -> list["Experiment"]:
    """Their lists still hold the user's text, for which the network is needed."""
    from spikefuse.connectome import Experiment
    from spikefuse.io.errors import naming
    from spikefuse.io.files import decoded

    keys = [field.name for field in fields(Experiment) if field.name != "name"]
    flags = {key: x for key in keys if (x := getattr(arguments, key)) is not None}
    if (path := arguments.experiments) is None:
        return _at_each_rate(arguments.name or arguments.out.stem, flags)
    if arguments.name:
        raise InputError("--experiments names each experiment, so leave out --name")
    with naming(path, ValueError):
        tables = tomllib.loads(decoded(path.read_bytes()))
    found = []
    for name, table in tables.items():
        with naming(f"{path}: {name}", InputError):
            if not isinstance(table, dict):
                raise InputError("each experiment starts with its [name]")
            require_known(table, keys)
            texts = {
                key: [table[key]] for key in shared.ID_LISTS if isinstance(table.get(key), str)
            }
            found += _at_each_rate(name, flags | table | texts)
    return found


def _at_each_rate(name: str, settings: dict[str, Any]) -> list["Experiment"]:
    from spikefuse.connectome import Experiment
    from spikefuse.connectome.experiment import distinct_values, rate_ending

    rates = distinct_values("rate_hz", settings.get("rate_hz", Experiment.rate_hz))
    settings = {key: x for key, x in settings.items() if key != "rate_hz"}
    return [
        Experiment(name=name + rate_ending(x) * (len(rates) > 1), rate_hz=x, **settings)
        for x in rates
    ]


def _with_ids(experiment: "Experiment", connectome: "Connectome") -> "Experiment":
    lists: dict[str, Any] = {
        key: shared.selected(connectome, getattr(experiment, key)) for key in shared.ID_LISTS
    }
    return replace(experiment, **lists)


def _notes(experiments: Iterable["Experiment"]) -> Iterable[str]:
    for number, x in enumerate(experiments):
        if number < _MOST_NOTES or not (x.activate or x.activate2):
            yield shared.stimulus_note(x)
        if x.activate2 and not x.rate2_hz:
            yield f"note: the second set of `{x.name}` is activated at 0 Hz"
