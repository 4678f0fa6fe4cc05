"""Synaptic currents on CSR connectivity, as a torch autograd operation."""

from spikefuse.currents.connectivity import Connectivity
from spikefuse.currents.operation import input_currents, recurrent_currents
from spikefuse.currents.selection import fused_availability
from spikefuse.currents.shadow import Shadow
from spikefuse.currents.sources import kernel_sources

__all__ = [
    "Connectivity",
    "Shadow",
    "fused_availability",
    "input_currents",
    "kernel_sources",
    "recurrent_currents",
]
