"""Drive the fused kernels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.choices import is_gpu
from spikefuse.runtime import Source, struct_packer
from spikefuse.stdp.device import Device
from spikefuse.stdp.inputs import silences
from spikefuse.stdp.model import Model
from spikefuse.stdp.network import Network
from spikefuse.stepping.events import Events
from spikefuse.stepping.memory import address, host_copy, require_memory
from spikefuse.stepping.precision import strict_source

WIDE_BLOCK, NARROW_BLOCK = 1024, 256  # narrow ones keep a GPU busy while one thread steps v
_SPIKES_PER_STEP = 0.02  # of a neuron, for the first size of the log

_FILE = Path(__file__).with_name("lookahead.cu")
_Constants = struct_packer(_FILE, "Constants")
_State = struct_packer(_FILE, "State")
_Run = struct_packer(_FILE, "Run")
_Advance = struct_packer(_FILE, "advance")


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
        decays = model.decays(network.dt_ms, precision)
        wiring = (network.starts, network.sources, network.delays, network.shares)
        neurons, synapses, real = network.neurons, len(network.sources), k.reset.itemsize
        state_bytes = synapses * (2 * real + 8) + neurons * (3 * real + 4)
        log_bytes = 1600 * neurons
        needed = device.upload_bytes(network, wiring) + 2 * state_bytes + log_bytes
        require_memory(f"a simulation of {synapses:,} synapses", needed, device.gpu)
        self._begun = False
        with device.current():
            arrays = device.arrays
            starts, sources, delays, shares = device.kept(network, wiring)
            self._constants = {
                "coefficients": arrays.asarray(np.array(k)),
                "decays": arrays.asarray(decays),
                "silences": arrays.asarray(self._silences),
                "starts": starts,
                "sources": sources,
                "delays": delays,
                "shares": shares,
            }
            self._state = {
                "v": arrays.full(neurons, k.initial, precision),
                **{x: arrays.zeros(neurons, precision) for x in ("g", "post")},
                "fired_on": arrays.zeros(neurons, np.int32),
                **{x: arrays.empty(synapses, precision) for x in ("weights", "pre")},
                **{x: arrays.empty(synapses, np.int32) for x in ("arrived_on", "due_on")},
            }
        self._packed_constants = _Constants(
            **{name: address(x) for name, x in self._constants.items()}
        )
        self._packed_state = _State(**{name: address(x) for name, x in self._state.items()})

    def state(self, name: str) -> NDArray[Any]:
        if name == "weights" and not self._begun:
            return np.asarray(self._network.shares.astype(self._k.most.dtype) * self._k.most)
        with self._device.current():
            return host_copy(self._state[name])

    def advance(self, steps: range) -> Events:
        spikes, self._begun = _SPIKES_PER_STEP * self._network.neurons, True
        return self._device.advance(self._launch, steps, [*self._state.values()], spikes)

    def _launch(self, start: int, stop: int, spikes: int, logged: int, capacity: int) -> None:
        device, neurons = self._device, self._network.neurons
        constants, state = self._packed_constants, self._packed_state
        run = _Run(
            silence_count=len(self._silences),
            seed=self._seed,
            start=start,
            stop=stop,
            spikes=spikes,
            logged=logged,
            capacity=capacity,
        )
        if device.gpu:
            block = WIDE_BLOCK if neurons <= device.gpu.multiprocessors else NARROW_BLOCK
            arguments = _Advance(constants=constants, state=state, run=run)
            device.kernel.launch((neurons, 1, 1), block, arguments, device.stream)
        else:
            device.kernel(constants, state, run, neurons, device.threads)
