"""Count what a network file holds, and say how it was read."""

import argparse
import json
import sys

from spikefuse.commands.network_arguments import add_network_arguments, read_network_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only the three counts, as JSON")
    add_network_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    network = read_network_argument(arguments)
    assert network.synapses is not None and network.rows is not None
    counts = {
        "neurons": network.neurons,
        "connections": network.connections,
        "synapses": _for_display(network.synapses),
    }
    if arguments.json:
        print(json.dumps(counts))
    else:
        counts |= {
            "rows": network.rows,
            "rows that repeat a pair": network.rows - network.connections,
            "self-connections": int((network.sources == network.targets).sum()),
            "inhibitory connections": int((network.weights < 0).sum()),
            "sum of signed weights": _for_display(float(network.weights.sum())),
        }
        for name, count in counts.items():
            print(f"{name:<24}{count:>14,}")
        for kind in network.kinds:
            synapses = _for_display(kind.synapses)
            print(f"{kind.column} = {kind.value}: {kind.rows:,} rows, {synapses:,} synapses")
    for note in network.notes:
        print(f"note: {note}", file=sys.stderr)
    for question in network.unsettled:
        print(f"not ready to simulate: {question}", file=sys.stderr)


def _for_display(number: float) -> float:
    return int(number) if number.is_integer() else float(f"{number:.12g}")
