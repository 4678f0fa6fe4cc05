"""The leaky integrate-and-fire brain of Shiu et al. (2024)."""

from spikefuse.connectome.experiment import Experiment
from spikefuse.connectome.files import Results, read_results
from spikefuse.connectome.fused import kernel_sources
from spikefuse.connectome.loop import ClosedLoop
from spikefuse.connectome.model import Model
from spikefuse.connectome.simulation import Simulation, simulate
from spikefuse.connectome.spikes import Spikes
from spikefuse.connectome.wiring import Connectome

__all__ = [
    "ClosedLoop",
    "Connectome",
    "Experiment",
    "Model",
    "Results",
    "Simulation",
    "Spikes",
    "kernel_sources",
    "read_results",
    "simulate",
]
