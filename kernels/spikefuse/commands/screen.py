"""Silence or activate many neurons in turn, and keep every neuron's rate in each condition."""

import argparse
import re
import sys
import time
from pathlib import Path
from typing import Any

from spikefuse.commands import experiment_arguments as shared
from spikefuse.commands.network_arguments import add_network_arguments
from spikefuse.errors import InputError

_KEYWORDS = ("active", "all")
_PROGRESS_SECONDS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "WHICH is as IDS, or `active` for those that fire in the control, or `all`."
    group = parser.add_argument_group("the screen", about)
    each = group.add_mutually_exclusive_group(required=True).add_argument
    each("--silence-each", action="append", metavar="WHICH", help="silence these one at a time")
    each("--activate-each", action="append", metavar="WHICH", help="or activate them so")
    add = group.add_argument
    add("--top", type=int, metavar="N", help="only the N of them that fire most in the control")
    add("--each-rate", type=float, metavar="HZ", help="of the activated one (default: --rate)")
    add("--part", type=_part, default=(1, 1), metavar="K/N", help="only the Kth of N parts")
    shared.add_experiment_arguments(parser)

    out = parser.add_argument_group("output").add_argument
    out("--out", type=Path, default=Path("rates.parquet"), help="or CSV (default: rates.parquet)")
    out("--spikes", type=Path, metavar="PARQUET", help="keep every spike too")
    out("--keep", help="keep only these neurons' rates and spikes", **shared.IDS)
    out("--overwrite", action="store_true", help="replace these files if they exist")
    add_network_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from spikefuse.connectome import Experiment
    from spikefuse.connectome.screens import Screen
    from spikefuse.connectome.screens.saving import require_outputs

    constants = shared.checked_constants(arguments)
    which = arguments.silence_each or arguments.activate_each
    paths = [arguments.out, *filter(None, [arguments.spikes])]
    choices = [x for key in (*shared.ID_LISTS, "keep") for x in getattr(arguments, key) or ()]
    require_outputs(paths, shared.input_files(arguments, choices + which), arguments.overwrite)
    network, connectome = shared.read_connectome(arguments)
    lists = {key: shared.selected(connectome, getattr(arguments, key)) for key in shared.ID_LISTS}
    rates = arguments.rate_hz or [Experiment.rate_hz]
    control = Experiment(
        name="control", rate_hz=rates[0], rate2_hz=arguments.rate2_hz or 0, **lists
    )
    print(shared.stimulus_note(control), file=sys.stderr)
    chosen: dict[str, Any] = {
        "silence_each" if arguments.silence_each else "activate_each": which[0]
    }
    if not any(x.strip().lower() in _KEYWORDS for x in which):
        chosen = dict.fromkeys(chosen, shared.selected(connectome, which))
    elif len(which) > 1:
        raise InputError("`active` and `all` cannot be joined with other neurons")
    started = time.perf_counter()
    screen = Screen(
        connectome,
        control,
        top=arguments.top,
        rates_hz=rates,
        each_rate_hz=arguments.each_rate,
        constants=constants,
        duration_s=arguments.duration,
        keep=arguments.keep and shared.selected(connectome, arguments.keep),
        part=arguments.part,
        **chosen,
        **shared.run_options(arguments),
    )
    try:
        screen.save(*paths, overwrite=arguments.overwrite, progress=_Progress())
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to go on from the last saved batch.", file=sys.stderr)
        raise
    seconds = time.perf_counter() - started
    print(
        f"{shared.size_line(network)}\n"
        f"{len(screen):,} condition(s) of {screen.trials:,} trial(s), "
        f"{shared.time_phrase(seconds, screen.device)}\n"
        f"{screen.whole_trials:,} of the {screen.simulated_trials:,} trial(s) that ran "
        "stepped the whole network\n"
        f"Wrote {', '.join(map(str, paths))}"
    )


class _Progress:
    def __init__(self) -> None:
        self._first: int | None = None
        self._began = self._shown = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        now, line = time.monotonic(), f"{done:,} of {total:,} conditions"
        if self._first is None:
            self._first = done
            line += " were done by an earlier run" * bool(done)
        elif done < total and now - self._shown < _PROGRESS_SECONDS:
            return
        elif done < total:
            left = (now - self._began) / (done - self._first) * (total - done)
            line += (
                f", about {left:.0f} s left" if left < 100 else f", about {left / 60:.0f} min left"
            )
        self._shown = now
        print(line, file=sys.stderr, flush=True)


def _part(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise argparse.ArgumentTypeError(f"expected K/N with K from 1 to N, not {text!r}")
    return int(found[1]), int(found[2])
