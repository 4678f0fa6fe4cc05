"""A circuit before it runs: its code, its synapses, its first state, and how it is delivered."""

import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import description as d
from spikefuse.engine import program as p
from spikefuse.engine.circuits.broadcast import Broadcast
from spikefuse.engine.circuits.code import NeuronCode
from spikefuse.engine.circuits.delivery import Deliverer, Shape
from spikefuse.engine.circuits.scatter import Scatter
from spikefuse.engine.circuits.threads import Threads
from spikefuse.engine.circuits.wiring import Rows
from spikefuse.engine.memory import Memory
from spikefuse.engine.variables import Variable, variables_of
from spikefuse.errors import InputError
from spikefuse.runtime import Gpu, Source
from spikefuse.stepping.normal import segments

Delivery = Literal["auto", "broadcast", "scatter"]

_latest: "weakref.WeakKeyDictionary[object, tuple[Hashable, Circuit]]" = weakref.WeakKeyDictionary()


class Common(NamedTuple):
    normals: Any
    constants: Any = None  # None if trials differ, as the state is then
    state: Any = None


class Circuit:
    def __init__(
        self,
        population: d.Population,
        wiring: Rows,
        *,
        dt_ms: float,
        real: type,
        delay: int = 0,
        kicks: str = "",
        variables: Mapping[str, Variable] | None = None,
    ) -> None:
        """`delay` is added to those of the wiring. The input `kicks` is not one of its lines, but
        is 1 in the steps in which a Condition kicks the neuron."""
        size = population.size
        self.variables = variables_of(population, size, 1, real) if variables is None else variables
        self.code = NeuronCode(population, self.variables, kicks, dt_ms, real)
        pause = d.refractory_steps(population, dt_ms)
        self.shape = Shape(self.code, wiring, size, delay, pause, dt_ms)
        self._deliverers: dict[Hashable, Deliverer] = {}
        self._common: dict[Gpu | None, Common] = {}

    def sources(self, on_gpu: bool) -> list[Source]:
        """All that some number of trials on some device of that kind may load."""
        shape = self.shape
        if on_gpu:
            own = [*Broadcast.sources_for(shape), Scatter.source_for(shape)]
        else:
            own = [Threads.source_for(shape)]
        return own + shape.wiring.sources(on_gpu)

    def deliverer(
        self,
        gpu: Gpu | None,
        trials: int = 1,
        delivery: Delivery = "auto",
        threads: int = 0,
        workers: int = 0,
    ) -> Deliverer:
        """`workers` overrides how many share a trial, as far as the device allows."""
        if gpu is None:
            return Threads(self.shape, threads, workers)
        key = gpu, min(trials, gpu.multiprocessors + 1), delivery, workers
        if key not in self._deliverers:
            self._deliverers[key] = self._on_gpu(*key)
        return self._deliverers[key]

    def _on_gpu(self, gpu: Gpu, trials: int, delivery: Delivery, workers: int) -> Deliverer:
        fitting = delivery != "scatter" and Broadcast.fitting(self.shape, gpu, trials, workers)
        if fitting and (delivery == "broadcast" or workers or fitting.suits(trials)):
            return fitting
        if delivery == "broadcast":
            most = Broadcast.most_neurons(self.shape, gpu)
            raise InputError(
                f"with these delays, `broadcast` holds at most {most:,} neurons on this GPU, and "
                "fewer than 2^31 synapses; choose `auto` or `scatter`"
            )
        return Scatter(self.shape, gpu)

    def constants(self, trials: slice) -> NDArray[np.uint8]:
        """A struct for each of those trials, or one for all."""
        arrays = self.code.constants
        kind = np.dtype([(f"x{at}", x.values.dtype) for at, x in enumerate(arrays)], align=True)
        values = [_of_trials(x, trials)[:, 0] for x in arrays]
        structs = np.zeros(max(map(len, values)), kind)
        for at, column in enumerate(values):
            structs[f"x{at}"] = column
        return structs.view(np.uint8).reshape(len(structs), -1)

    def first_state(self, trials: slice) -> NDArray[np.uint8]:
        """Rows as job.h has them, for those trials or for one."""
        code, neurons, pitch = self.code, self.shape.neurons, self.shape.pitch
        values = [_of_trials(x, trials) for x in code.rows]
        count = max(map(len, values))
        state = np.empty(code.state_bytes * count * pitch, np.uint8)
        for array, given in zip(code.rows, values, strict=True):
            row = self.row(state, array).reshape(count, pitch)
            row[:, :neurons] = given
            row[:, neurons:] = row[:, :1]
        return state

    def row(self, state: Any, array: p.Array) -> Any:
        cells = len(state) // self.code.state_bytes
        first = self.code.offsets[array] * cells
        return state[first : first + array.values.itemsize * cells].view(array.values.dtype)

    def common(self, memory: Memory) -> Common:
        """What all trials start with, on that device."""
        if memory.gpu not in self._common:
            noisy = "_noise.normal(" in self.code.text
            found: list[Any] = [segments() if noisy else np.zeros(0, np.float32)]
            if all(len(np.atleast_2d(x.array.values)) == 1 for x in self.variables.values()):
                found += [self.constants(slice(1)), self.first_state(slice(1))]
            self._common[memory.gpu] = Common(*map(memory.arrays.asarray, found))
        return self._common[memory.gpu]


def _of_trials(array: p.Array, trials: slice) -> NDArray[Any]:
    values = np.atleast_2d(array.values)
    return values if len(values) == 1 else values[trials]


def kept_circuit(owner: object, key: Hashable, make: Callable[[], Circuit]) -> Circuit:
    """The latest one stays while `owner` lives, since making it outlasts a short run on a GPU."""
    if (found := _latest.get(owner)) is None or found[0] != key:
        found = _latest[owner] = key, make()
    return found[1]
