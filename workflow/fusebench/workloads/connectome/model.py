"""The model and the network that a case's inputs mean."""

from fusebench.api.workload import Arrays
from spikefuse.connectome import Connectome, Model
from spikefuse.io import Network


def model_of(inputs: Arrays) -> Model:
    return Model(delay_ms=inputs["delay_steps"] * Model.dt_ms)


def wiring(inputs: Arrays) -> Connectome:
    edges = (inputs[name] for name in ("sources", "targets", "counts"))
    return Connectome(Network(inputs["neuron_count"], *edges))
