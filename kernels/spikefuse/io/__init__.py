"""Readers for networks (docs/spikefuse/networks.md) and formulas. None of them imports torch."""

from spikefuse.io.errors import FileError
from spikefuse.io.network import Network
from spikefuse.io.options import ReadOptions
from spikefuse.io.reading import read_network, referred_files
from spikefuse.io.selection import select_neurons

__all__ = [
    "FileError",
    "Network",
    "ReadOptions",
    "read_network",
    "referred_files",
    "select_neurons",
]
