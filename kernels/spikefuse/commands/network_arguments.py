"""The arguments that name a network file and say how to read it."""

import argparse
import re
from dataclasses import fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spikefuse.io import Network


def add_network_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an edge list, a matrix or a SONATA config")
    group = parser.add_argument_group("reading FILE", "A COLUMN is a name, or a number from 1.")
    for name, metavar, meaning in (
        ("source", "COLUMN", "the presynaptic id"),
        ("target", "COLUMN", "the postsynaptic id"),
        ("weight", "COLUMN", "the synapse count, or `none` for one a row"),
        ("delay", "COLUMN", "the delay in ms, or `none` to ignore the file's delays"),
        ("sign", "COLUMN", "the sign or transmitter, or `none` to simulate without one"),
        ("signs", "TABLE", "a file with each neuron's sign or transmitter"),
        ("neurons", "TABLE", "a file that lists all neurons in order, such as Shiu's completeness"),
        ("id-column", "COLUMN", "the ids in the tables of neurons"),
        ("name-column", "COLUMN", "the names in those tables, for the outputs"),
        ("type-column", "COLUMN", "the cell types, likewise"),
        ("member", "NAME", "which file of a zip archive"),
    ):
        group.add_argument(f"--{name}", metavar=metavar, help=meaning)
    group.add_argument(
        "--labels",
        action="append",
        default=[],
        metavar="TABLE",
        help="a further file about the neurons, as with their cell types; may be repeated",
    )
    group.add_argument(
        "--inhibitory",
        type=comma_separated,
        action="extend",
        metavar="NAME,...",
        help="all the values that inhibit, so that every other transmitter excites",
    )
    group.add_argument(
        "--transmitter",
        type=_transmitters,
        action="extend",
        default=[],
        metavar="NAME=SIGN,...",
        help="1, -1 or 0 for these alone (default: GABA, GLUT, HIST and GLY inhibit)",
    )
    group.add_argument(
        "--unlabelled", type=_sign, metavar="SIGN", help="of neurons without a label (default: 1)"
    )
    group.add_argument(
        "--only-listed", action="store_true", help="drop the neurons that --neurons lacks"
    )
    group.add_argument(
        "--exact-ids",
        action="store_true",
        help="trust ids that look rounded, differ only in case, or read `Total`",
    )
    group.add_argument(
        "--where",
        type=_where_clause,
        action="append",
        default=[],
        metavar="COLUMN=VALUE,...",
        help="keep only these rows; may be repeated",
    )
    group.add_argument(
        "--min-synapses", type=float, default=0, metavar="N", help="drop pairs with fewer"
    )
    group.add_argument("--layout", choices=["edges", "matrix"], help="where it is ambiguous")


def read_network_argument(arguments: argparse.Namespace, counts: bool = False) -> "Network":
    from spikefuse.io import ReadOptions, read_network

    given = {option.name: getattr(arguments, option.name) for option in fields(ReadOptions)}
    given["transmitter"], given["where"] = dict(arguments.transmitter), {}
    for column, values in arguments.where:
        given["where"].setdefault(column.casefold(), []).extend(values)
    return read_network(arguments.file, ReadOptions(**given), counts=counts)


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _sign(text: str) -> int:
    if text.strip() not in ("1", "+1", "-1", "0"):
        raise argparse.ArgumentTypeError(f"a sign is 1, -1 or 0, not {text!r}")
    return int(text)


def _transmitters(text: str) -> list[tuple[str, int]]:
    """A name may hold commas itself."""
    if not re.fullmatch(r"([^=]+=[^=,]+,)+", f"{text},"):
        raise argparse.ArgumentTypeError(f"expected NAME=SIGN, not {text!r}")
    return [(name, _sign(sign)) for name, sign in re.findall(r"([^=]+)=([^=,]+),?", text)]


def _where_clause(text: str) -> tuple[str, list[str]]:
    column, equals, values = text.partition("=")
    if not (column.strip() and equals):
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, not {text!r}")
    return column.strip(), values.split(",")
