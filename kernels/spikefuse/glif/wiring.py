"""A network's constants and edges on one device."""

import numpy as np
import torch
from numpy.typing import NDArray

from spikefuse.currents import Connectivity
from spikefuse.glif.constants import Constants
from spikefuse.glif.delays import InputDelays, delay_slots, recurrent_columns
from spikefuse.glif.network import Network, Synapses
from spikefuse.glif.options import Options


def initial_weights(network: Network, options: Options, synapses: Synapses) -> torch.Tensor:
    span_mv = network.cells.threshold_mv - network.cells.rest_mv
    factors = options.weight_scale / (span_mv * options.lr_scale)
    return torch.tensor(synapses.weights_pa * factors[synapses.targets], dtype=torch.float32)


class Wiring:
    def __init__(
        self, network: Network, options: Options, device: torch.device, dtype: torch.dtype
    ) -> None:
        def connect(synapses: Synapses, columns: NDArray[np.int32], count: int) -> Connectivity:
            return Connectivity(
                synapses.targets,
                columns,
                synapses.types,
                neuron_count=neurons,
                column_count=count,
                type_count=len(network.basis),
                device=device,
            )

        self.device, self.dtype = device, dtype
        self.neurons = neurons = network.cells.count
        self.slots = delay_slots(network, options)
        self.receptors = len(network.tau_ms)
        self.input_delays = delays = InputDelays(network, options)
        self.pathways = [
            connect(network.recurrent, recurrent_columns(network, options), self.slots * neurons),
            *(connect(x.synapses, *delays.columns(name)) for name, x in network.inputs.items()),
        ]
        # Zero counts as positive.
        self.signs = [
            1 - 2 * torch.tensor(x.weights_pa < 0, dtype=torch.int8, device=device)
            for x in network.pathways()
        ]
        self.constants = Constants.of(network, options, device, dtype)

    def close(self) -> None:
        for pathway in self.pathways:
            pathway.close()
        self.signs.clear()
