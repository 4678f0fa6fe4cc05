"""The `spikefuse` command."""

import argparse
from collections.abc import Sequence

from spikefuse import __version__
from spikefuse.doctor import findings


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("spikefuse", description="Fused kernels for spiking networks.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="say what works here, and why the rest does not")
    parser.parse_args(arguments)
    for line in findings():
        print(line, flush=True)
    return 0
