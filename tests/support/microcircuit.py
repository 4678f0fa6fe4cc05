"""Microcircuits of 77 neurons whose spikes follow from a formula, for any simulator."""

import math

import numpy as np

from spikefuse.microcircuit import Model

# Synapses a million times too weak, and as many times the background.
UNCOUPLED = Model(scale=0.001, psp_mv=0.15e-6, background_hz=8e6, background="constant")
_SETTLED_MV = np.array([1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100]) * 8 * 87.8085 * 2e-5
INTERVALS = [{20 + math.ceil(100 * math.log(x / (x - 15)))} for x in _SETTLED_MV]

# Some neurons start above the threshold, and their spikes make every target fire at once.
EXPLOSIVE = Model(
    scale=0.001,
    background="constant",
    background_hz=0,
    threshold_mv=-60,
    psp_mv=100,
    inhibitory_gain=0.01,
    delay_relative_sd=1e-6,
)
FIRST_STEPS = [0, 16]  # 15 steps of delay until the current jumps, and one for the voltage


def intervals(step, neuron):
    """The steps between two spikes of a neuron that occur in each population of UNCOUPLED."""
    neurons = np.split(np.arange(UNCOUPLED.neurons), UNCOUPLED.starts[1:-1])
    return [{x for one in own for x in np.diff(np.sort(step[neuron == one]))} for own in neurons]
