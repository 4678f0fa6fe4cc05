"""Run a network."""

from spikefuse.brunel.fused import FusedStepper, kernel_source
from spikefuse.brunel.model import Model
from spikefuse.brunel.network import Network
from spikefuse.brunel.plain import PlainStepper
from spikefuse.stepping.running import Running


class Simulation(Running[Network, Model]):
    _network, _model, _plain, _fused = Network, Model, PlainStepper, FusedStepper
    _source = staticmethod(kernel_source)
