"""Spiking primitives on torch tensors; docs/spikefuse/catalogue.md is their manual."""

from spikefuse.spiking.layer.module import LifLayer
from spikefuse.spiking.model import Lif, Poisson, State, Surrogate
from spikefuse.spiking.plasticity import Stdp, Traces, stdp_step
from spikefuse.spiking.reductions import Summary, membrane_speed, routing_entropy
from spikefuse.spiking.sequence import lif_run
from spikefuse.spiking.sources import kernel_sources
from spikefuse.spiking.steps import (
    bias_logits,
    lif_step,
    lif_step_weighted,
    poisson_encode,
    reset_membrane,
    spike_rate,
)

__all__ = [
    "Lif",
    "LifLayer",
    "Poisson",
    "State",
    "Stdp",
    "Summary",
    "Surrogate",
    "Traces",
    "bias_logits",
    "kernel_sources",
    "lif_run",
    "lif_step",
    "lif_step_weighted",
    "membrane_speed",
    "poisson_encode",
    "reset_membrane",
    "routing_entropy",
    "spike_rate",
    "stdp_step",
]
