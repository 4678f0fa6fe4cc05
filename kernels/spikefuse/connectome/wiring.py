"""A network in the layout that the simulators walk."""

import functools
import hashlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spikefuse.arguments import require_instance
from spikefuse.connectome.model import MAX_DELAY_STEPS, Model
from spikefuse.engine.circuits import Wiring
from spikefuse.errors import InputError
from spikefuse.io import Network
from spikefuse.io.delays import IGNORE
from spikefuse.io.network import Delayed
from spikefuse.stepping.rows import given_pairs, starts_of

_MAX_ARRIVAL = 2**31 - 1
_COARSEST = 2**-12  # unit, as a share of the median weight


class Connectome:
    """Neuron i reaches `targets[starts[i]:starts[i + 1]]`, ascending, with signed `counts`.

    A weight is its count times `unit`. If the connections have `delays_ms` of their own, a target
    may stand more than once.
    """

    def __init__(self, network: Network) -> None:
        require_instance("network", network, Network)
        if network.unsettled:
            raise InputError(
                f"the file cannot be simulated yet: {'. Also, '.join(network.unsettled)}"
            )
        neurons, self.delay_ms, self.labels = network.neurons, network.delay_ms, network.labels
        self.ids = np.arange(neurons) if network.ids is None else np.asarray(network.ids)
        if neurons < 1 or self.ids.shape != (neurons,):
            raise InputError("a network has at least one neuron, and an id for each")
        self.delays_ms: NDArray[np.float64] | None = None
        try:
            counts, self.unit = _whole(network.delayed or network)
            if network.delayed:
                *arrays, self.delays_ms = _delayed_rows(neurons, network.delayed, counts)
            else:
                edges = counts, (network.sources, network.targets)
                matrix = sparse.csr_array(edges, (neurons, neurons))
                matrix.sum_duplicates()
                arrays = [matrix.indptr, matrix.indices, matrix.data]
        except (TypeError, ValueError) as error:
            raise InputError(f"the network cannot be simulated: {error}") from None
        self.starts: NDArray[np.int64] = arrays[0].astype(np.int64)
        self.targets: NDArray[np.int32] = arrays[1].astype(np.int32, copy=False)
        self.counts: NDArray[np.int32] = arrays[2]
        for array in (self.starts, self.targets, self.counts):
            array.flags.writeable = False  # the kernel trusts them
        self._wiring = 0.0, Wiring(self.starts, self.targets, self.counts)

    @property
    def neurons(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def sha256(self) -> str:
        """Of the ids in their order, and of the connections as they are simulated."""
        digest = hashlib.sha256("".join(f"{name}\n" for name in self.ids.tolist()).encode())
        arrays: list[NDArray[Any]] = [self.starts, self.targets, self.counts]
        arrays += [np.array([self.unit])] * (self.unit != 1)
        for array in arrays if self.delays_ms is None else [*arrays, self.delays_ms]:
            digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
        return digest.hexdigest()

    @functools.cached_property
    def places(self) -> dict[str, int]:
        """By id. Kept, since a search of all ids would outlast a second's run on a GPU."""
        return {str(name): place for place, name in enumerate(self.ids.tolist())}

    def model(self, **constants: float) -> Model:
        """With the file's delay, if it has any."""
        if self.delays_ms is None:
            return Model.for_file(self.delay_ms, **constants)
        if "delay_ms" in constants:
            raise InputError(
                f"the file has delays of its own, so leave out `delay_ms`, or {IGNORE}"
            )
        return Model(delay_ms=constants.get("dt_ms", Model.dt_ms), **constants)

    def require_suited(self, model: Model) -> None:
        require_instance("model", model, Model)
        if self.delay_ms not in (None, model.delay_ms):
            raise InputError(
                f"the file's delay is {self.delay_ms:g} ms, but `delay_ms` is "
                f"{model.delay_ms:g}; make them equal, or add `--delay none` to ignore the file's"
            )
        if self.delays_ms is not None and model.delay_ms not in (Model.delay_ms, model.dt_ms):
            self.model(delay_ms=model.delay_ms)

    def in_units(self, model: Model) -> Model:
        """The model in which each count is one synapse."""
        return model if self.unit == 1 else replace(model, synapse_mv=model.synapse_mv * self.unit)

    def delay_steps(self, model: Model) -> NDArray[np.int32]:
        """Of each connection."""
        if self.delays_ms is None:
            return np.broadcast_to(np.int32(model.delay_steps), len(self.targets))
        steps: NDArray[Any] = np.floor(self.delays_ms / model.dt_ms + 0.5)
        if steps.max(initial=0) > MAX_DELAY_STEPS:
            raise InputError(
                f"the file's longest delay, {self.delays_ms.max():g} ms, is more than "
                f"{MAX_DELAY_STEPS:,} steps of {model.dt_ms:g} ms; {IGNORE}"
            )
        return steps.astype(np.int32)

    def wiring(self, model: Model) -> tuple[Wiring, int]:
        """For the engine, with the steps that are added to each of its delays."""
        if self.delays_ms is None or not len(self.targets):
            return self._wiring[1], model.delay_steps
        if self._wiring[0] != model.dt_ms:
            steps = self.delay_steps(model)
            span = int(steps.min()), int(steps.max())
            if self.neurons << (bits := max(span[1].bit_length(), 1)) >= 2**31:
                raise InputError(
                    f"with delays of up to {span[1]} steps, a network may have fewer than "
                    f"{2**31 >> bits:,} neurons; {IGNORE}"
                )
            wiring = Wiring(self.starts, self.targets << bits | steps, self.counts, bits, span)
            self._wiring = model.dt_ms, wiring
        return self._wiring[1], 0


def _delayed_rows(neurons: int, rows: Delayed, counts: NDArray[np.int32]) -> list[NDArray[Any]]:
    sources, targets = given_pairs(rows.sources, neurons, rows.targets, neurons)
    delays_ms = np.asarray(rows.delays_ms, float)
    order = np.lexsort((counts, delays_ms, sources << 32 | targets))
    if not (delays_ms >= 0).all():
        raise InputError("a delay is negative or NaN")
    starts = starts_of(np.bincount(sources, minlength=neurons))
    return [starts, targets[order], counts[order], delays_ms[order]]


def _whole(edges: Network | Delayed) -> tuple[NDArray[np.int32], float]:
    """Arrivals are summed as integers, which makes their order irrelevant.

    Other weights are counted in a power of two, the largest that loses nothing or else the
    smallest with which every sum fits.
    """
    weights = np.asarray(edges.weights)
    sizes = np.abs(weights, dtype=np.float64)
    if not np.isfinite(total := sizes.sum()):
        raise InputError("a weight, or their sum, is NaN or infinite")
    if (weights == np.trunc(weights)).all():
        if total > _MAX_ARRIVAL and np.bincount(edges.targets, sizes).max() > _MAX_ARRIVAL:
            raise InputError(f"a neuron receives more than {_MAX_ARRIVAL:,} synapses")
        return weights.astype(np.int32), 1
    largest = np.bincount(edges.targets, sizes).max()
    room = _MAX_ARRIVAL - np.bincount(edges.targets).max()  # each may be rounded up
    unit = 2.0 ** math.ceil(math.log2(max(largest / room, 1e-300)))
    scaled = weights.astype(np.float64) / unit
    counts = np.rint(scaled).astype(np.int32)
    if (counts != scaled).any() and unit > _COARSEST * (median := np.median(sizes[sizes > 0])):
        raise InputError(
            f"the weights onto one neuron add up to {largest:g}, beside which a usual one, "
            f"{median:g}, would lose too many digits; drop the least with `--min-synapses`"
        )
    used = int(np.bitwise_or.reduce(counts))
    spare = (used & -used).bit_length() - 1
    return counts >> spare, unit * 2**spare
