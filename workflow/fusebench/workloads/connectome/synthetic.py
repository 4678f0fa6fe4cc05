"""A brain with the published statistics of FlyWire 783, whose own wiring is not ours to ship.

At full size it has that release's neurons, connections and histogram of synapse counts exactly,
and its degrees, synapses and share of inhibition nearly. Beyond that it is random, with no
locality for a cache to exploit.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri

from fusebench.workloads.connectome.parameters import (
    BRAIN_CONNECTIONS,
    BRAIN_NEURONS,
    SENSORY_NEURONS,
)
from spikefuse.io import Network

# Synapses from, synapses to, connections, and a power law within the class that meets the total.
_CLASSES = (
    *((1, 1, 7_496_016, 0), (2, 2, 2_679_736, 0), (3, 3, 1_379_004, 0), (4, 4, 836_714, 0)),
    *((5, 9, 1_633_691, 2), (10, 19, 699_958, 2), (20, 2_405, 366_864, 2.983)),
)
_OUT_SIGMA, _LARGEST_OUT = 0.8, 9_783  # from the mean and the median
_IN_SIGMA, _LARGEST_IN = 1.02, 10_356  # from the Gini coefficient
_INHIBITORY = 0.4
_CANDIDATES = 10_250  # for the stimulus; chosen so that seed 0 fires as the sugar experiment does
# A connection is one sortable integer: target, source, count.
_COUNT_BITS, _NEURON_BITS = 12, 24


def synthetic_brain(neurons: int, random: Generator) -> Network:
    edges = neurons * BRAIN_CONNECTIONS // BRAIN_NEURONS
    out_degrees = _degrees(neurons, edges, _OUT_SIGMA, _LARGEST_OUT, random)
    in_degrees = _degrees(neurons, edges, _IN_SIGMA, _LARGEST_IN, random)
    sources, counts = np.repeat(np.arange(neurons), out_degrees), _counts(edges, random)
    tickets = np.repeat(np.arange(neurons), in_degrees)  # one for each input that a neuron is due
    keys = _distinct(sources << _COUNT_BITS | counts, tickets, random)

    targets, sources = (x.astype(np.int32) for x in _ends(keys))
    signs = np.where(random.random(neurons) < _INHIBITORY, -1.0, 1.0)
    return Network(neurons, sources, targets, signs[sources] * (keys % 2**_COUNT_BITS))


def sensory_neurons(network: Network) -> NDArray[np.int64]:
    """The candidates that excite the most."""
    first = network.sources < max(100, _CANDIDATES * network.neurons / BRAIN_NEURONS)
    sent = np.bincount(network.sources[first], network.weights[first])
    return np.argsort(-sent, kind="stable")[:SENSORY_NEURONS]


def _degrees(
    neurons: int, edges: int, sigma: float, largest: int, random: Generator
) -> NDArray[np.int64]:
    """Log-normal, with hubs that fall off from the largest."""
    ranks, mean = np.arange(neurons) + 0.5, edges / neurons
    shares = mean * np.exp(-sigma * ndtri(ranks / neurons) - sigma**2 / 2)
    hubs = largest * (neurons / BRAIN_NEURONS) / (ranks + 0.5) ** 0.6
    return random.permutation(_apportioned(edges, np.maximum(shares, hubs).clip(max=neurons / 4)))


def _counts(edges: int, random: Generator) -> NDArray[np.int64]:
    parts = []
    sizes = _apportioned(edges, np.array([connections for _, _, connections, _ in _CLASSES]))
    for (least, most, _, exponent), size in zip(_CLASSES, sizes, strict=True):
        values = np.arange(least, most + 1)
        parts.append(np.repeat(values, _apportioned(size, values ** -float(exponent))))
    return random.permutation(np.concatenate(parts))


def _apportioned(total: int, shares: NDArray[np.number]) -> NDArray[np.int64]:
    reached = np.rint(total * (np.cumsum(shares) / shares.sum()))
    return np.diff(reached.astype(np.int64), prepend=0)


def _distinct(
    senders: NDArray[np.int64],
    tickets: NDArray[np.int64],
    random: Generator,
) -> NDArray[np.int64]:
    """Sorted connections. One that repeats a pair, or is an autapse, draws another target."""
    kept = np.array([np.iinfo(np.int64).max])  # so that every search lands on some entry
    while len(senders):
        targets = random.choice(tickets, len(senders))
        keys = np.sort(targets << (_NEURON_BITS + _COUNT_BITS) | senders)
        pairs = keys >> _COUNT_BITS
        places = np.searchsorted(kept, pairs << _COUNT_BITS)
        new = (np.diff(pairs, prepend=-1) > 0) & (kept[places] >> _COUNT_BITS != pairs)
        new &= np.not_equal(*_ends(keys))
        kept = np.insert(kept, places[new], keys[new])
        senders = keys[~new] % 2 ** (_NEURON_BITS + _COUNT_BITS)
    return kept[:-1]


def _ends(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return keys >> (_NEURON_BITS + _COUNT_BITS), keys >> _COUNT_BITS & 2**_NEURON_BITS - 1
