"""A network in the layout that the simulators walk."""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spikefuse.arguments import require_instance
from spikefuse.engine.circuits import Wiring
from spikefuse.errors import InputError
from spikefuse.io import Network

_MAX_ARRIVAL = 2**31 - 1


class Connectome:
    """Neuron i reaches `targets[starts[i]:starts[i + 1]]`, ascending, with signed `counts`."""

    def __init__(self, network: Network) -> None:
        require_instance("network", network, Network)
        if network.unsettled:
            raise InputError(
                f"the file cannot be simulated yet: {'. Also, '.join(network.unsettled)}"
            )
        neurons, self.delay_ms = network.neurons, network.delay_ms
        self.ids = np.arange(neurons) if network.ids is None else np.asarray(network.ids)
        if neurons < 1 or self.ids.shape != (neurons,):
            raise InputError("a network has at least one neuron, and an id for each")
        try:
            matrix = sparse.csr_array(
                (_whole(network), (network.sources, network.targets)), (neurons, neurons)
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"the network cannot be simulated: {error}") from None
        matrix.sum_duplicates()
        self.starts: NDArray[np.int64] = matrix.indptr.astype(np.int64)
        self.targets: NDArray[np.int32] = matrix.indices.astype(np.int32, copy=False)
        self.counts: NDArray[np.int32] = matrix.data
        self.arrays = (self.starts, self.targets, self.counts)
        for array in self.arrays:
            array.flags.writeable = False  # the kernel trusts them
        self.wiring = Wiring(*self.arrays)

    @property
    def neurons(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def sha256(self) -> str:
        """Of the ids in their order, and of the connections as they are simulated."""
        digest = hashlib.sha256("".join(f"{name}\n" for name in self.ids.tolist()).encode())
        for array in self.arrays:
            digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
        return digest.hexdigest()

    @functools.cached_property
    def places(self) -> dict[str, int]:
        """By id. Kept, since a search of all ids would outlast a second's run on a GPU."""
        return {str(name): place for place, name in enumerate(self.ids.tolist())}


def _whole(network: Network) -> NDArray[np.int32]:
    """Arrivals are summed as integers, which makes their order irrelevant."""
    weights = np.asarray(network.weights)
    if len(fractions := weights[weights != np.trunc(weights)]):
        raise InputError(
            f"{len(fractions):,} weights, such as {fractions[0]:g}, are not whole synapse counts; "
            "multiply and round them, and divide `synapse_mv` by the same factor"
        )
    sizes = np.abs(weights, dtype=np.float64)
    if sizes.sum() > _MAX_ARRIVAL and np.bincount(network.targets, sizes).max() > _MAX_ARRIVAL:
        raise InputError(f"a neuron receives more than {_MAX_ARRIVAL:,} synapses")
    return weights.astype(np.int32)
