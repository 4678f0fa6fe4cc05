"""A recurrent network of GLIF3 cells that torch can train; docs/glif.md is its manual."""

from spikefuse.glif.network import Cells, Network, Population, Synapses

__all__ = ["Cells", "Network", "Population", "Synapses"]
