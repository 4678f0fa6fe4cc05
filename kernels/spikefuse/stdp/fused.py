"""Drive the fused kernels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.choices import is_gpu
from spikefuse.runtime import Source
from spikefuse.stdp.inputs import silences
from spikefuse.stdp.model import Model
from spikefuse.stdp.network import Network
from spikefuse.stepping.device import Device
from spikefuse.stepping.events import Events
from spikefuse.stepping.memory import address, host_copy, require_memory
from spikefuse.stepping.precision import strict_source

WIDE_BLOCK, NARROW_BLOCK = 1024, 256  # narrow ones keep a GPU busy while one thread steps v
_SPIKES_PER_STEP = 0.02  # of a neuron, for the first size of the log


def kernel_sources(device: str, precision: str = "float32") -> list[Source]:
    name = "lookahead.cu" if is_gpu(device) else "lookahead.cpp"
    return [strict_source(Path(__file__).with_name(name), precision)]


class FusedStepper:
    def __init__(
        self, network: Network, model: Model, precision: str, seed: int, device: Device
    ) -> None:
        self._device, self._network, self._seed = device, network, seed
        self._k = k = model.coefficients(network.dt_ms, precision)
        self._silences = silences(model.input_chance(network.dt_ms))
        tables = (np.array(k), model.decays(network.dt_ms, precision), self._silences)
        wiring = (network.starts, network.sources, network.delays, network.shares)
        neurons, synapses, real = network.neurons, len(network.sources), k.reset.itemsize
        state_bytes = synapses * (2 * real + 8) + neurons * (3 * real + 4)
        needed = (
            device.upload_bytes(network, wiring) + 2 * state_bytes + 1600 * neurons
        )  # with the log
        require_memory(f"a simulation of {synapses:,} synapses", needed, device.gpu)
        self._begun = False
        with device.current():
            arrays = device.arrays
            self._constants = [*map(arrays.asarray, tables), *device.kept(network, wiring)]
            self._state = {
                "v": arrays.full(neurons, k.initial, precision),
                **{x: arrays.zeros(neurons, precision) for x in ("g", "post")},
                "fired_on": arrays.zeros(neurons, np.int32),
                **{x: arrays.empty(synapses, precision) for x in ("weights", "pre")},
                **{x: arrays.empty(synapses, np.int32) for x in ("arrived_on", "due_on")},
            }

    def state(self, name: str) -> NDArray[Any]:
        if name == "weights" and not self._begun:
            return np.asarray(self._network.shares.astype(self._k.most.dtype) * self._k.most)
        with self._device.current():
            return host_copy(self._state[name])

    def advance(self, steps: range) -> Events:
        spikes, self._begun = _SPIKES_PER_STEP * self._network.neurons, True
        return self._device.advance(self._launch, steps, [*self._state.values()], spikes)

    def _launch(self, *steps_and_log: int) -> None:
        device, neurons = self._device, self._network.neurons
        arguments = (
            *map(address, (*self._constants, *self._state.values())),
            *(len(self._silences), int(np.uint64(self._seed).view(np.int64)), *steps_and_log),
        )
        if device.gpu:
            block = WIDE_BLOCK if neurons <= device.gpu.multiprocessors else NARROW_BLOCK
            device.kernel.launch((neurons, 1, 1), block, arguments, device.stream)
        else:
            device.kernel(*arguments, neurons, device.threads)
