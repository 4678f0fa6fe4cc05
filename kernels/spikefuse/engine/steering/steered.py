"""The memory and the launches of steering.h."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spikefuse import runtime
from spikefuse.engine.circuits import Circuit
from spikefuse.engine.circuits.delivery import packed
from spikefuse.engine.memory import Memory
from spikefuse.engine.threads import call_on_any_threads, default_threads
from spikefuse.runtime import Gpu, Source, struct_packer
from spikefuse.stepping.memory import address, require_memory

BLOCK = 256
_PORT = np.dtype(
    [
        *((name, "f8") for name in ("steered", "watched")),
        *((name, "i8") for name in ("role", "trace")),
        *((name, "i4") for name in ("neuron", "spikes", "next", "end")),
    ]
)
_LANES = 64  # as in lanes.h
_NEURONS_PER_THREAD = 8192  # fewer would not pay for waking it
_FOLDER = Path(__file__).parent


class Steered:
    """`ports` has the fields of a Port, which the host may read and write between runs.

    A port that was opened after the last run has -1 spikes.
    """

    def __init__(
        self, circuit: Circuit, steered: str, watched: str, gpu: Gpu | None, threads: int, seed: int
    ) -> None:
        self._circuit, self._names, shape = circuit, (steered, watched), circuit.shape
        self._memory, source = Memory(gpu), self.source_for(circuit, steered, watched, bool(gpu))
        arrays, pitch = self._memory.arrays, shape.neurons + -shape.neurons % _LANES
        slots = shape.window + shape.longest + 1
        require_memory(f"a loop of {shape.neurons:,} neurons", 4 * (slots + 8) * pitch, gpu)
        with self._memory.current():
            module = runtime.load_cuda(source, gpu.index) if gpu else runtime.load_cpu(source)
            self._kernel: Any = module.kernel("advance")
            self._job = shape.job | shape.wiring.addresses(gpu, arrays)
            self._constants = arrays.asarray(circuit.constants(slice(1)))
            self._state = arrays.asarray(circuit.first_state(slice(1)))
            self._ring = arrays.zeros(slots * pitch, np.int32)
        self._job |= {"constants": address(self._constants), "after": address(self._state)}
        self._job |= {"cells": shape.pitch, "pitch": pitch, "slots": slots, "seed": seed}
        self._threads = min(threads or default_threads(), shape.neurons // _NEURONS_PER_THREAD + 1)
        self._fields, self._has_run = {"ring": address(self._ring)}, False
        self._shared: dict[str, NDArray[Any]] = {}
        self._port_of = np.full(shape.neurons, -1, np.int32)
        self.ports = self._room("ports", 0, _PORT)
        for name in ("given", "traces"):
            self._room(name, 0, np.uint8)
        self._traces = np.zeros((0, 0))
        self.open(np.zeros(0, np.int64))

    @staticmethod
    def source_for(circuit: Circuit, steered: str, watched: str, on_gpu: bool) -> Source:
        offsets = (circuit.code.offsets[circuit.variables[x].array] for x in (steered, watched))
        defines = dict(zip(("STEERED", "WATCHED"), offsets, strict=True))
        if on_gpu:
            return circuit.shape.source(_FOLDER / "window.cu", defines | {"BLOCK": BLOCK})
        return circuit.shape.source(_FOLDER / "window.cpp", defines)

    def open(self, neurons: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the port of each of these distinct neurons. `ports` may be a new array then."""
        new, old = neurons[self._port_of[neurons] < 0], self.ports.copy()
        self.ports = self._room("ports", len(old) + len(new), _PORT)
        self._port_of[new] = len(old) + np.arange(len(new))
        self.ports[: len(old)], added = old, self.ports[len(old) :]
        added[...], added["neuron"], added["trace"], added["spikes"] = 0, new, -1, -self._has_run
        with self._memory.current():
            for field, name in zip(("steered", "watched"), self._names, strict=True):
                row = self._circuit.row(self._state, self._circuit.variables[name].array)
                added[field] = self._memory.read(row)[new]
            self._ports_there = self._memory.arrays.asarray(self._port_of)
        self._fields |= {"port_of": address(self._ports_there), "port_count": len(self.ports)}
        return self._port_of[neurons].astype(np.int64)

    def give(self, ports: NDArray[np.int64], steps: NDArray[np.int64]) -> None:
        """All the kicks that are to come, in the order of port and step."""
        self._room("given", len(steps), np.int32)[...] = steps
        ends = ports.searchsorted(np.arange(len(self.ports) + 1))
        self.ports["next"], self.ports["end"] = ends[:-1], ends[1:]

    def reserve(self, rows: int, steps: int) -> None:
        """The traces of the next run."""
        if rows and (rows, steps) != self._traces.shape:
            self._traces = self._room("traces", rows * steps, np.float64).reshape(rows, steps)

    def run(self, steps: range) -> NDArray[np.float64]:
        """Returns the traces, which last until the next run."""
        job, fields, kernel, pack = self._job, self._fields, self._kernel, _packer()
        job["start"], job["stop"], self._has_run = steps.start, steps.stop, True
        firsts = range(steps.start, steps.stop + 1, job["window"])
        if self._memory.gpu:
            grid, whole = (math.ceil(job["neurons"] / BLOCK), 1, 1), packed(job)
            with self._memory.current():
                stream = self._memory.arrays.cuda.get_current_stream()
                try:
                    for first in firsts:
                        kernel.launch(
                            grid, BLOCK, pack(job=whole, first=first, **fields), stream.ptr
                        )
                finally:  # the kernels write to the host's memory
                    stream.synchronize()
        else:
            for first in firsts:
                call_on_any_threads(
                    kernel, functools.partial(self._for_threads, first), self._threads
                )
        return self._traces

    def _for_threads(self, first: int, threads: int) -> bytes:
        job = packed(self._job | {"workers": threads})
        arguments: bytes = _packer()(job=job, first=first, **self._fields)
        return arguments

    def _room(self, name: str, count: int, dtype: DTypeLike) -> NDArray[Any]:
        """For that field of Steering, in memory that both the host and the device can reach."""
        size = count * np.dtype(dtype).itemsize
        if name not in self._shared or len(self._shared[name]) < size:
            room = max(size + size // 4, 4096)
            require_memory(f"the {name} of a loop", room)
            with self._memory.current():
                self._shared[name] = self._memory.pinned(room)
            self._fields[name] = address(self._shared[name])
        return self._shared[name][:size].view(dtype)


@functools.cache
def _packer() -> Any:
    return struct_packer(_FOLDER / "steering.h", "Steering")
