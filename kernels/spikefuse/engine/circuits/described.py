"""Run a description as a circuit, if it is one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import description as d
from spikefuse.engine import program as p
from spikefuse.engine.building import Builder
from spikefuse.engine.circuits.circuit import Circuit
from spikefuse.engine.circuits.delivery import MOST_DELAY, MOST_INPUTS
from spikefuse.engine.circuits.drawn_wiring import DrawnWiring, Pathway
from spikefuse.engine.circuits.trials import Condition, Trials
from spikefuse.engine.circuits.wiring import Wiring
from spikefuse.engine.code import added
from spikefuse.engine.projection import Projection, Quantiles
from spikefuse.errors import InputError
from spikefuse.runtime import Gpu
from spikefuse.stepping.events import steps_and_neurons


def lone_population(parts: Sequence[d.Part]) -> d.Population | None:
    """If the parts are of the kinds that a circuit has."""
    others = [x for x in parts if not isinstance(x, d.Synapses | d.SpikeRecorder | d.RateRecorder)]
    if len(others) != 1 or not isinstance(cells := others[0], d.Population):
        return None
    return cells if cells.threshold and 0 < len(cells.inputs) <= MOST_INPUTS else None


def circuit_of(
    parts: Sequence[d.Part],
    built: Builder,
    real: type,
    undrawn: Mapping[d.Synapses, Projection],
    threads: int,
) -> Circuit | None:
    """`built` has checked the parts, and holds their variables. `undrawn` has all or none."""
    if not (cells := lone_population(parts)) or any(
        x.rows for x in built.variables[cells].values()
    ):
        return None
    pathways = [x for x in parts if isinstance(x, d.Synapses)]
    additions = {x: found for x in pathways if (found := _addition(x, built))}
    if len(additions) < len(pathways):
        return None
    wiring = (
        _drawn(cells, additions, undrawn, threads) if undrawn else _listed(cells, additions, built)
    )
    if not wiring:
        return None
    return Circuit(cells, wiring, dt_ms=built.clock.dt, real=real, variables=built.variables[cells])


class _Addition(NamedTuple):
    input: int
    amount: int | str  # or the parameter that has one for each synapse


def _addition(part: d.Synapses, built: Builder) -> _Addition | None:
    """If the synapses only add fixed whole numbers to an input."""
    inputs = [f"{x}_post" for x in part.target.inputs]
    variable, amount = added(part.on_pre) or ("", "")
    if variable not in inputs or part.on_post or part.update or part.summed or part.state:
        return None
    given = built.variables[part].get(amount)
    if given and not (given.is_scalar or given.rows) and given.array.values.ndim == 1:
        if given.array.values.dtype.kind == "f":
            raise InputError(
                f"`{part.name}` adds `{amount}` to an input, which takes whole numbers; "
                f"list `{amount}` in `integers`, and scale the input in `receive`"
            )
        return _Addition(inputs.index(variable), amount)
    if amount.isdecimal() and str(int(amount)) == amount and int(amount) < 2**31:
        return _Addition(inputs.index(variable), int(amount))
    return None


def _has_room(cells: d.Population, longest: int) -> bool:
    """For a line and a delay in one word."""
    return longest <= MOST_DELAY and cells.size * len(cells.inputs) << longest.bit_length() < 2**31


def _listed(
    cells: d.Population, additions: Mapping[d.Synapses, _Addition], built: Builder
) -> Wiring | None:
    edges: list[Any] = [(np.zeros(0, np.int32),) * 4]
    for part, (line, amount) in additions.items():
        sources, targets, delays = built.edges[part]
        weights = built.variables[part][amount].array.values if isinstance(amount, str) else amount
        lines = targets.astype(np.int64) * len(cells.inputs) + line
        edges.append(np.broadcast_arrays(sources, lines, delays, np.asarray(weights)))
    sources, lines, delays, weights = map(np.concatenate, zip(*edges, strict=True))
    fits = _has_room(cells, int(delays.max(initial=0)))
    return Wiring.of(cells.size, sources, lines, delays, weights) if fits else None


def _drawn(
    cells: d.Population,
    additions: Mapping[d.Synapses, _Addition],
    projections: Mapping[d.Synapses, Projection],
    threads: int,
) -> DrawnWiring | None:
    pathways = []
    for part, (line, amount) in additions.items():
        projection = projections[part]
        if isinstance(amount, int):
            weights = Quantiles.of("an amount", amount)
        elif list(projection.values).index(amount):  # the kernels draw only the first value
            return None
        else:
            weights = projection.values[amount]
        pathways += [Pathway(projection, line, weights)] if projection.count else []
    longest = max((x.projection.delays.whole_range[1] for x in pathways), default=0)
    fits = pathways and _has_room(cells, longest)
    return DrawnWiring(cells.size, len(cells.inputs), pathways, threads) if fits else None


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
        step, neuron = steps_and_neurons(events)

        def trials() -> NDArray[np.int32]:
            found = np.zeros(len(events), np.int32)  # whose pages a lone trial never writes to
            found[counts[0] :] = np.arange(1, len(counts), dtype=np.int32).repeat(counts[1:])
            return found

        for table in self._counts:
            cells = np.ravel_multi_index((trials(), step - self._step), table.shape)
            table[...] = np.bincount(cells, minlength=table.size).reshape(table.shape)
        for op in self._program.operations:
            if isinstance(op, p.RecordEvents):
                op.receive(p.Logged(step.astype(np.int64), trials(), neuron.copy(), {}))
        self._step = steps[0]

    def fetch(self, arrays: Sequence[p.Array]) -> None:
        for array in self._states.intersection(arrays):
            array.values[...] = self._trials.get(self._names[array])

    def send(self, arrays: Sequence[p.Array]) -> None:
        for array in self._names.keys() & arrays:
            self._trials.send(self._names[array])
