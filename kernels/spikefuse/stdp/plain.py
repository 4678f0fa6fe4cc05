"""The model in NumPy, one step at a time. The kernels must give the same bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.errors import InputError
from spikefuse.stdp.inputs import Trains
from spikefuse.stdp.model import Model, decayed
from spikefuse.stdp.network import MAX_INPUTS, Network
from spikefuse.stepping.clock import stretches
from spikefuse.stepping.events import Events, steps_and_neurons
from spikefuse.stepping.memory import require_memory
from spikefuse.stepping.rows import members, row_numbers

_STEPS_AT_ONCE = 100


class PlainStepper:
    def __init__(self, network: Network, model: Model, precision: str, seed: int) -> None:
        self._k = k = model.coefficients(network.dt_ms, precision)
        self._pre_decay, self._post_decay = model.decays(network.dt_ms, precision)
        neurons, synapses = network.neurons, len(network.sources)
        if synapses > MAX_INPUTS:
            raise InputError(f"the plain stepper takes at most {MAX_INPUTS:,} synapses")
        require_memory(f"a simulation of {synapses:,} synapses", 150 * synapses + 50 * neurons)
        self._starts, self._targets = network.starts, row_numbers(network.starts)
        chance = model.input_chance(network.dt_ms)
        self._arrivals = Trains(network.sources, network.delays, chance, seed)
        self._v, self._g = np.full(neurons, k.initial), np.zeros(neurons, precision)
        self._weights = network.shares.astype(precision) * k.most
        # Each trace as it stood after its last rise. A neuron's synapses share one post trace.
        self._pre, self._arrived = np.zeros(synapses, precision), np.zeros(synapses, np.int32)
        self._post, self._fired = np.zeros(neurons, precision), np.zeros(neurons, np.int32)

    def state(self, name: str) -> NDArray[Any]:
        return np.array({"v": self._v, "g": self._g, "weights": self._weights}[name])

    def advance(self, steps: range) -> Events:
        found = []
        for part in stretches(steps, _STEPS_AT_ONCE):
            when, synapses = steps_and_neurons(self._arrivals.before(part.stop))
            for step, due in zip(
                part, np.split(synapses, when.searchsorted(part[1:])), strict=True
            ):
                found.append(step << 32 | self._step(step, due))
        return np.concatenate(found)

    def _step(self, step: int, due: NDArray[np.int32]) -> NDArray[np.int64]:
        k, weights, targets = self._k, self._weights, self._targets[due]
        self._v = k.c0 + (k.cg * self._g + k.cv * self._v)
        fired = np.flatnonzero(self._v > k.threshold)

        whole = np.zeros(len(self._g), np.int64)
        np.add.at(whole, targets, (weights[due] * k.to_whole).astype(np.int64))
        self._g = k.gd * self._g + whole.astype(weights.dtype) * k.from_whole
        self._pre[due], self._arrived[due] = self._pre_trace(due, step) + k.pre_step, step
        weights[due] = np.clip(weights[due] + self._post_trace(targets, step), 0, k.most)

        if len(fired):
            onto = members(self._starts, fired)
            weights[onto] = np.clip(weights[onto] + self._pre_trace(onto, step), 0, k.most)
            self._post[fired] = self._post_trace(fired, step) + k.post_step
            self._fired[fired], self._v[fired] = step, k.reset
        return fired

    def _pre_trace(self, synapses: NDArray[np.integer], step: int) -> Any:
        return decayed(self._pre[synapses], step - self._arrived[synapses], self._pre_decay)

    def _post_trace(self, neurons: NDArray[np.integer], step: int) -> Any:
        return decayed(self._post[neurons], step - self._fired[neurons], self._post_decay)
