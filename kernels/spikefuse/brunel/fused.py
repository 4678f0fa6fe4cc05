"""Drive the fused kernels."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from spikefuse.brunel import broadcast
from spikefuse.brunel.model import Model
from spikefuse.brunel.network import Network
from spikefuse.choices import is_gpu
from spikefuse.errors import InputError
from spikefuse.runtime import Gpu, Source
from spikefuse.stepping.device import Device
from spikefuse.stepping.events import Events
from spikefuse.stepping.memory import address, host_copy, require_memory
from spikefuse.stepping.normal import segments
from spikefuse.stepping.precision import strict_source

Delivery = Literal["auto", "broadcast", "scatter"]

BLOCK = 1024  # enough threads to send four spikes of a thousand synapses side by side
_NEURONS_PER_BLOCK = 128  # at least, since each block lengthens the barrier
_MAX_WINDOW = 32
_SPIKES_PER_STEP = 1e-3  # of a neuron, for the first size of the log
_NEVER = np.iinfo(np.int32).max


def kernel_sources(device: str, precision: str = "float32") -> list[Source]:
    if not is_gpu(device):
        return [strict_source(Path(__file__).with_name("ring.cpp"), precision)]
    scatter = strict_source(Path(__file__).with_name("scatter.cu"), precision)
    return [scatter.specialised(BLOCK=BLOCK), broadcast.kernel_source(precision)]


class FusedStepper:
    def __init__(
        self,
        network: Network,
        model: Model,
        precision: str,
        seed: int,
        device: Device,
        delivery: Delivery = "auto",
    ) -> None:
        self._device, self._network, self._precision, self._seed = device, network, precision, seed
        self._k = k = model.coefficients(network.dt_ms, precision)
        self._pause, self._step = model.pause(network.dt_ms), 0
        shortest, longest = network.delay_range
        self._window = min(shortest + 1, _MAX_WINDOW)
        self._slots = self._window + longest + 1
        self._padded = padded = 4 * math.ceil(network.neurons / 4)
        self._layout = self._broadcast_layout(delivery, device.gpu) if device.gpu else None

        wiring = (segments(), network.starts, network.synapses)
        state_bytes = padded * (k.reset.itemsize + 4 + 4 * self._slots)
        needed = (
            device.upload_bytes(network, wiring) + 2 * state_bytes + 80 * padded
        )  # with the log
        needed += self._layout.device_bytes if self._layout else 0
        require_memory(f"a simulation of {network.neurons:,} neurons", needed, device.gpu)
        wake = np.full(padded, -1, np.int32)
        wake[network.neurons :] = _NEVER
        with device.current():
            arrays = device.arrays
            self._constants = [arrays.asarray(np.array(k)), *device.kept(network, wiring)]
            counts = arrays.zeros(self._slots * padded, np.int32)
            self._state = [arrays.full(padded, k.reset, precision), arrays.asarray(wake), counts]

    def state(self, name: str) -> NDArray[Any]:
        """The kernels leave a step's arrivals to the next one, so they are added here."""
        first, neurons = self._step % self._slots * self._padded, self._network.neurons
        with self._device.current():
            v, wake = (host_copy(x[:neurons]) for x in self._state[:2])
            arrived = host_copy(self._state[2][first : first + neurons])
        just_fired = wake == self._step - 1 + self._pause
        return np.where(just_fired, v, v + self._k.synapse * arrived.astype(v.dtype))

    def advance(self, steps: range) -> Events:
        spikes = _SPIKES_PER_STEP * self._network.neurons
        events = self._device.advance(self._launch, steps, self._state, spikes)
        self._step = steps.stop
        return events

    def _broadcast_layout(self, delivery: Delivery, gpu: Gpu) -> broadcast.Layout | None:
        if delivery == "scatter":
            return None
        layout = broadcast.layout_of(self._network, self._window, self._slots, gpu)
        if layout is None and delivery == "broadcast":
            most = broadcast.most_neurons(self._window, self._slots, gpu)
            raise InputError(
                f"with these delays, `broadcast` holds at most {most:,} neurons on this GPU, and "
                "fewer than 2^31 synapses; choose `auto` or `scatter`"
            )
        return layout

    def _launch(self, *steps_and_log: int) -> None:
        device = self._device
        arguments = (
            *map(address, (*self._constants, *self._state)),
            *(self._padded, self._window, self._slots, self._pause, self._seed, *steps_and_log),
        )
        if self._layout:
            wiring = arguments[2:4]
            broadcast.launch(
                self._layout, self._network, wiring, self._precision, device, arguments
            )
        elif device.gpu:
            blocks = min(device.gpu.multiprocessors, math.ceil(self._padded / _NEURONS_PER_BLOCK))
            device.kernel.launch_cooperative(blocks, BLOCK, arguments, device.stream)
        else:
            device.kernel(*arguments, device.threads)
