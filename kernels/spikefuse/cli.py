"""The `spikefuse` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from spikefuse import __version__
from spikefuse.commands import diagnose, dipole, doctor, effects, inspect, sat, screen, simulate
from spikefuse.errors import InputError
from spikefuse.runtime import KernelError

_COMMANDS = {
    "inspect": inspect,
    "simulate": simulate,
    "screen": screen,
    "effects": effects,
    "diagnose": diagnose,
    "dipole": dipole,
    "sat": sat,
    "doctor": doctor,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("spikefuse", description="Fused kernels for spiking networks.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    parsed = parser.parse_args(arguments)
    try:
        _COMMANDS[parsed.command].run(parsed)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `head`; Python would try the rest again at its exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, KernelError, FloatingPointError) as error:
        print(f"spikefuse {parsed.command}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError as error:  # CuPy's is one too
        print(f"spikefuse {parsed.command}: not enough memory. {error}".strip(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
