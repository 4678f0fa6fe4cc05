"""The cortical microcircuit of Potjans and Diesmann (2014)."""

from spikefuse.microcircuit.activity import Activity, Spikes
from spikefuse.microcircuit.model import POPULATIONS, Model
from spikefuse.microcircuit.simulation import Simulation, kernel_sources

__all__ = ["POPULATIONS", "Activity", "Model", "Simulation", "Spikes", "kernel_sources"]
