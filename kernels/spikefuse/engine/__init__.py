"""Simulate any model from its description, in one generated kernel for a GPU or a CPU."""

from spikefuse.engine.description import (
    Normal,
    PerTrial,
    Population,
    RateRecorder,
    SpikeRecorder,
    SpikeTrain,
    StateRecorder,
    Synapses,
    Timed,
    poisson,
)
from spikefuse.engine.results import Edges, Rates, Spikes, Traces
from spikefuse.engine.simulation import Simulation

__all__ = [
    "Edges",
    "Normal",
    "PerTrial",
    "Population",
    "RateRecorder",
    "Rates",
    "Simulation",
    "SpikeRecorder",
    "SpikeTrain",
    "Spikes",
    "StateRecorder",
    "Synapses",
    "Timed",
    "Traces",
    "poisson",
]
