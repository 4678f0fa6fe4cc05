"""A network's constants and edges on one device."""

import numpy as np
import torch
from numpy.typing import NDArray

from spikefuse.currents import Connectivity
from spikefuse.errors import InputError
from spikefuse.glif.constants import Constants
from spikefuse.glif.network import Network, Synapses
from spikefuse.glif.options import Options

MAX_COLUMNS = 2**31 - 1


def delay_slots(network: Network, options: Options) -> int:
    longest_ms = network.recurrent.delays_ms.max(initial=0, keepdims=True)
    slots = options.delay_steps(longest_ms, network.dt_ms).item()
    if slots * network.cells.count > MAX_COLUMNS:
        raise InputError(
            f"the longest delay of {slots:,.0f} steps, times {network.cells.count:,} cells, is "
            f"past the limit of {MAX_COLUMNS:,}; lower `max_delay_ms` or raise `dt_ms`"
        )
    return int(slots)


def recurrent_columns(network: Network, options: Options) -> NDArray[np.int32]:
    """Where in `State.spikes` each recurrent edge reads its source."""
    steps = options.delay_steps(network.recurrent.delays_ms, network.dt_ms).astype(np.int32)
    columns: NDArray[np.int32] = network.recurrent.sources + network.cells.count * (steps - 1)
    return columns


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
        self.pathways = [
            connect(network.recurrent, recurrent_columns(network, options), self.slots * neurons),
            *(connect(x.synapses, x.synapses.sources, x.size) for x in network.inputs.values()),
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
