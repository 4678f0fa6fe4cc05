"""Readers for network files; docs/networks.md is their manual. None of them imports torch."""

from spikefuse.io.errors import NetworkFileError
from spikefuse.io.network import Network
from spikefuse.io.options import ReadOptions
from spikefuse.io.reading import read_network, referred_files

__all__ = ["Network", "NetworkFileError", "ReadOptions", "read_network", "referred_files"]
