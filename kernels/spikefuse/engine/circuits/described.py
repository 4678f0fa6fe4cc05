"""Run a description as a circuit, if it is one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import description as d
from spikefuse.engine import program as p
from spikefuse.engine.building import Builder
from spikefuse.engine.circuits.circuit import Circuit
from spikefuse.engine.circuits.delivery import MOST_DELAY, MOST_INPUTS
from spikefuse.engine.circuits.trials import Condition, Trials
from spikefuse.engine.circuits.wiring import Wiring
from spikefuse.engine.code import added
from spikefuse.errors import InputError
from spikefuse.runtime import Gpu
from spikefuse.stepping.events import steps_and_neurons


def circuit_of(parts: Sequence[d.Part], built: Builder, real: type) -> Circuit | None:
    """`built` has checked the parts, and holds their variables."""
    pathways = [x for x in parts if isinstance(x, d.Synapses)]
    others = [x for x in parts if not isinstance(x, d.Synapses | d.SpikeRecorder | d.RateRecorder)]
    if len(others) != 1 or not isinstance(cells := others[0], d.Population):
        return None
    variables, inputs = built.variables[cells], len(cells.inputs)
    if not (cells.threshold and 0 < inputs <= MOST_INPUTS) or any(
        x.rows for x in variables.values()
    ):
        return None
    edges = [found for x in pathways if (found := _edges(x, built))]
    if len(edges) < len(pathways):
        return None
    none = (np.zeros(0, np.int32),) * 4
    sources, lines, delays, weights = map(np.concatenate, zip(none, *edges, strict=True))
    longest, all_lines = int(delays.max(initial=0)), cells.size * inputs
    if longest > MOST_DELAY or all_lines << longest.bit_length() >= 2**31:
        return None
    wiring = Wiring.of(cells.size, sources, lines, delays, weights)
    return Circuit(cells, wiring, dt_ms=built.clock.dt, real=real, variables=variables)


def _edges(part: d.Synapses, built: Builder) -> tuple[NDArray[Any], ...] | None:
    """Sources, lines, delays and weights, if they only add fixed whole numbers to an input."""
    inputs = [f"{x}_post" for x in part.target.inputs]
    variable, amount = added(part.on_pre) or ("", "")
    if variable not in inputs or part.on_post or part.update or part.summed or part.state:
        return None
    given = built.variables[part].get(amount)
    if given and not (given.is_scalar or given.rows) and given.array.values.ndim == 1:
        weights = given.array.values
        if weights.dtype.kind == "f":
            raise InputError(
                f"`{part.name}` adds `{amount}` to an input, which takes whole numbers; "
                f"list `{amount}` in `integers`, and scale the input in `receive`"
            )
    elif amount.isdecimal() and str(int(amount)) == amount and int(amount) < 2**31:
        weights = np.array(int(amount))
    else:
        return None
    sources, targets, delays = built.edges[part]
    lines = targets.astype(np.int64) * len(inputs) + inputs.index(variable)
    return sources, lines, *(np.broadcast_to(x, len(sources)) for x in (delays, weights))


class CircuitExecution:
    """What a Simulation needs of an Execution."""

    def __init__(
        self, circuit: Circuit, program: p.Program, gpu: Gpu | None, threads: int, workers: int
    ) -> None:
        deliverer = circuit.deliverer(gpu, program.trials, "auto", threads, workers)
        plain = Condition()
        runs = [(plain, number) for number in range(program.trials)]
        self._trials, self.text = Trials(circuit, deliverer, runs, program.seed), circuit.code.text
        self._names = {x.array: name for name, x in circuit.variables.items()}
        self._states = {x.array for x in circuit.variables.values() if x.is_state}
        self._program, self._step = program, 0
        self._counts: list[NDArray[Any]] = []

    def reserve(self, steps: Sequence[int]) -> None:
        rates = (x for x in self._program.operations if isinstance(x, p.RecordRate))
        self._counts = [x.rows.grow(steps[0] - self._step)["count"][..., 0] for x in rates]

    def run(self, steps: Sequence[int]) -> None:
        events, counts = self._trials.advance(range(self._step, steps[0]))
        trial, (step, neuron) = np.arange(len(counts)).repeat(counts), steps_and_neurons(events)
        for table in self._counts:
            np.add.at(table, (trial, step - self._step), 1)
        for op in self._program.operations:
            if isinstance(op, p.RecordEvents):
                op.receive(p.Logged(step.astype(np.int64), trial.astype(np.int32), neuron, {}))
        self._step = steps[0]

    def fetch(self, arrays: Sequence[p.Array]) -> None:
        for array in self._states.intersection(arrays):
            array.values[...] = self._trials.get(self._names[array])

    def send(self, arrays: Sequence[p.Array]) -> None:
        for array in self._names.keys() & arrays:
            self._trials.send(self._names[array])
