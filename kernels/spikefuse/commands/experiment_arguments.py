"""The arguments that `simulate` and `screen` share: the stimulus, the run and the model."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from spikefuse.arguments import require_known
from spikefuse.commands.device_arguments import add_device_arguments
from spikefuse.commands.network_arguments import read_network_argument
from spikefuse.errors import InputError

if TYPE_CHECKING:
    from spikefuse.connectome import Connectome, Experiment
    from spikefuse.io import Network

ID_LISTS = ("activate", "activate2", "silence")
IDS: dict[str, Any] = {"action": "append", "metavar": "IDS"}
PLOTS = (".png", ".pdf", ".svg")
_OPTIONS = ("trials", "seed", "precision", "device", "threads")


def add_experiment_arguments(parser: argparse.ArgumentParser) -> Any:
    """Returns the group of the stimulus."""
    about = "IDS is ID,ID,..., @FILE, or COLUMN=VALUE,... of a neuron table. Repeat to join them."
    stimulus = parser.add_argument_group("the experiment", about)
    one = stimulus.add_argument
    one("--activate", help="neurons that get Poisson kicks", **IDS)
    rates: dict[str, Any] = {"type": numbers, "action": "extend", "metavar": "HZ,..."}
    one("--rate", dest="rate_hz", help="of those kicks, each in turn (default: 150)", **rates)
    one("--activate2", help="a second such set", **IDS)
    one("--rate2", dest="rate2_hz", type=float, metavar="HZ", help="default: 0")
    one("--silence", help="neurons whose outgoing connections are cut", **IDS)

    run = parser.add_argument_group("the run").add_argument
    run("--duration", type=float, default=1, metavar="S", help="default: 1")
    run("--trials", type=int, default=30, metavar="N", help="default: 30")
    run("--seed", type=int, default=0, help="default: 0")
    run("--precision", choices=["float32", "float64"], default="float32", help="default: float32")
    run("--set", action="append", default=[], metavar="NAME=VALUE", help="as in delay_ms=2")
    add_device_arguments(parser)
    return stimulus


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _OPTIONS}


def checked_constants(arguments: argparse.Namespace) -> dict[str, list[float]]:
    """Also checks the duration and the device, before a large file is read."""
    from spikefuse.choices import is_gpu
    from spikefuse.connectome import Model
    from spikefuse.runtime import find_gpu

    values: dict[str, list[float]] = {}
    for setting in arguments.set:
        name, _, value = setting.partition("=")
        try:
            values.setdefault(name.strip(), []).extend(numbers(value))
        except ValueError:
            raise InputError(f"--set takes NAME=NUMBER, not {setting!r}") from None
    require_known(values, [field.name for field in fields(Model)])
    first = {name: x[0] for name, x in values.items()}
    # The delay may yet come from the file.
    Model.for_file(first.get("dt_ms"), **first).steps(arguments.duration)
    if is_gpu(arguments.device):
        find_gpu(0).require_supported()
    return values


def input_files(arguments: argparse.Namespace, choices: Iterable[object]) -> list[Any]:
    """Those that no output may replace."""
    from spikefuse.io import referred_files
    from spikefuse.io.selection import named_file

    tables = arguments.file, arguments.neurons, arguments.signs, *arguments.labels
    return [*tables, *referred_files(arguments.file), *(named_file(str(x)) for x in choices)]


def read_connectome(arguments: argparse.Namespace) -> tuple["Network", "Connectome"]:
    from spikefuse.connectome import Connectome

    network = read_network_argument(arguments, counts=True)
    for note in network.notes:
        print(f"note: {note}", file=sys.stderr)
    return network, Connectome(network)


def selected(connectome: "Connectome", choices: Sequence[str] | None) -> list[str]:
    from spikefuse.io import select_neurons

    found = (select_neurons(connectome, x, connectome.places) for x in choices or ())
    return list(dict.fromkeys(x for ids in found for x in ids))


def stimulus_note(experiment: "Experiment") -> str:
    """So that a file or a column that chose other neurons than were meant shows."""
    activated = len({*experiment.activate, *experiment.activate2})
    silences = f", and silences {len(experiment.silence):,}" * bool(experiment.silence)
    what = f"{activated:,} neuron(s)" if activated else "no neuron"
    return f"note: `{experiment.name}` activates {what}{silences}"


def size_line(network: "Network") -> str:
    return (
        f"{network.neurons:,} neurons, {network.connections:,} connections, "
        f"{network.synapses:,.0f} synapses"
    )


def time_phrase(seconds: float, device: str) -> str:
    return f"which took {seconds:.2f} s on the {'GPU' if device == 'cuda' else 'CPU'}"
