"""Readers for network files. None of them imports torch."""

from spikefuse.io.matrix import read_matrix
from spikefuse.io.network import Network, NetworkFileError

__all__ = ["Network", "NetworkFileError", "read_matrix"]
