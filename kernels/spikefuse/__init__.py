"""Fused kernels for spiking networks. Import a subpackage, such as `spikefuse.currents`."""

__version__ = "0.1.0"
