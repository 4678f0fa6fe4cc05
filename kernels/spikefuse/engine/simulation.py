"""A described model on its way through time."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_integer, require_positive, require_seed
from spikefuse.engine import description as d
from spikefuse.engine.building import Builder
from spikefuse.engine.circuits.circuit import Circuit
from spikefuse.engine.circuits.described import CircuitExecution, circuit_of, lone_population
from spikefuse.engine.execution import Execution
from spikefuse.engine.layout import chosen_gpu, layout_of
from spikefuse.engine.program import Program
from spikefuse.engine.projection import Projection, projections_of
from spikefuse.engine.results import Edges, Rates, Traces
from spikefuse.engine.variables import Variable, retimed, shaped
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MILLI, next_steps
from spikefuse.stepping.memory import read_only
from spikefuse.stepping.precision import real_type

MOST_TRIALS = 2**20


def build(
    parts: list[d.Part], dt_ms: float, trials: int, seed: int, precision: str, threads: int
) -> tuple[Builder, Circuit | None, dict[d.Synapses, Projection]]:
    """Checks the parts, on no device. The last are the synapses that a circuit's device draws."""
    real, projections = real_type(precision), projections_of(parts, seed, dt_ms)
    # Unless all of them are drawn, the host draws.
    all_drawn = len(projections) == sum(isinstance(x, d.Synapses) for x in parts)
    undrawn = projections if all_drawn and lone_population(parts) else {}
    while True:
        listed = {part: x.listed(bool(undrawn)) for part, x in projections.items()}
        built = Builder(parts, dt_ms, trials, real, listed)
        circuit = circuit_of(parts, built, real, undrawn, threads)
        if circuit or not undrawn:
            return built, circuit, undrawn
        undrawn = {}


class Simulation:
    """Results follow from the parts, the seed, the precision and the device.

    They do not depend on `threads`, `workers` or the GPU's limits, or on how time is cut into runs.
    """

    def __init__(
        self,
        parts: Iterable[d.Part],
        *,
        dt_ms: float = 0.1,
        trials: int = 1,
        seed: int = 0,
        precision: str = "float32",
        device: str = "auto",
        threads: int | None = None,
        workers: int | None = None,
        multiprocessors: int | None = None,
        shared_kib: int | None = None,
    ) -> None:
        parts = list(parts) if isinstance(parts, Iterable) else [parts]
        if not parts or not all(isinstance(x, d.Part) for x in parts):
            raise InputError(
                "`parts` is a list of populations, spike trains, synapses and recorders"
            )
        self.dt_ms, self.trials = (
            require_positive("dt_ms", dt_ms),
            require_integer("trials", trials, 1, MOST_TRIALS),
        )
        limits = {
            "threads": (threads, 1),
            "workers": (workers, 1),
            "multiprocessors": (multiprocessors, 1),
            "shared_kib": (shared_kib, 32),
        }
        given = [
            0 if x is None else require_integer(name, x, least, 1024)
            for name, (x, least) in limits.items()
        ]
        settings = self.dt_ms, self.trials, require_seed(seed), precision, given[0]
        built, circuit, self._undrawn = build(list(dict.fromkeys(parts)), *settings)
        self._built = built
        program = Program(built.operations, list(built.clocks.values()), self.trials, int(seed))
        gpu = chosen_gpu(device, *given[2:])
        self._execution = (
            CircuitExecution(circuit, program, gpu, *given[:2])
            if circuit
            else Execution(program, layout_of(program, gpu, *given[:2]))
        )
        self._step, self._interrupted = 0, False

    @property
    def t_ms(self) -> float:
        return self._step * self.dt_ms

    @property
    def is_circuit(self) -> bool:
        return isinstance(self._execution, CircuitExecution)

    @property
    def code(self) -> str:
        """The generated part of the kernel."""
        return self._execution.text

    def run(self, duration_s: float) -> dict[d.Recorder, Any]:
        """Goes on from where the last run ended, and returns what each recorder has of this one."""
        stop, execution = next_steps(self._step, duration_s, self.dt_ms).stop, self._whole()
        steps = [math.ceil(stop / every) for every in self._built.clocks]
        execution.reserve(steps)
        self._interrupted = True
        execution.run(steps)
        self._step, self._interrupted = stop, False
        return {recorder: self._result(recorder, x) for recorder, x in self._built.records.items()}

    def _result(self, recorder: d.Recorder, record: Any) -> Any:
        if isinstance(recorder, d.SpikeRecorder):
            return record.take(self.dt_ms)
        times, values = record.take()
        if isinstance(recorder, d.StateRecorder):
            return Traces(times, values)
        return Rates(times, values["count"][..., 0] / (recorder.source.size * self.dt_ms * MILLI))

    def get(self, part: d.Population | d.Synapses, name: str) -> NDArray[Any]:
        """A read-only copy, as [trial, element]."""
        variable = self._variable(part, name)
        if variable.rows:
            raise InputError(f"`{name}` of `{part.name}` is timed; a StateRecorder can show it")
        self._whole().fetch([variable.array])
        values, size = variable.array.values, self._built.sizes[part]
        if isinstance(part, d.Synapses) and (projection := self._undrawn.get(part)):
            size = projection.count
            if name in projection.values:
                values = projection.drawn(name).astype(values.dtype)
        return read_only(np.broadcast_to(values, (self.trials, size)).copy())

    def edges(self, part: d.Synapses) -> Edges:
        """In the order of `get`, and with the delays rounded to steps."""
        if not isinstance(part, d.Synapses) or part not in self._built.edges:
            raise InputError(f"`edges` takes a Synapses object of this model, not {part!r:.40}")
        undrawn = self._undrawn.get(part)
        sources, targets, delays = undrawn.edges() if undrawn else self._built.edges[part]
        delays_ms = np.broadcast_to(delays, len(sources)) * self.dt_ms
        return Edges(sources.copy(), targets.copy(), delays_ms)

    def set(
        self, part: d.Population | d.Synapses, name: str, values: ArrayLike | d.PerTrial | d.Timed
    ) -> None:
        variable, what = self._variable(part, name), f"`{name}` of `{part.name}`"
        old, size = variable.array.values, self._built.sizes[part]
        if variable.rows:
            new = retimed(what, variable, values)
        elif isinstance(part, d.Synapses) and not (variable.is_state or variable.is_scalar):
            raise InputError(
                f"{what} has a fixed value for each synapse; to change it, put it into `state`"
            )
        else:
            new = shaped(what, values, size, self.trials, old.dtype)
        if new.ndim > old.ndim or new.shape[-1] not in (1, old.shape[-1]):
            raise InputError(
                f"{what} cannot get more values than it was described with; "
                "describe it with one for each element, or as PerTrial"
            )
        d.require_rates(part, new, self.dt_ms)
        execution = self._whole()
        old[...] = new
        execution.send([variable.array])

    def _variable(self, part: Any, name: str) -> Variable:
        if not isinstance(part, d.Population | d.Synapses) or part not in self._built.variables:
            raise InputError(
                f"{getattr(part, 'name', part)!r:.60} is no population or synapses of this model"
            )
        known: dict[str, Variable] = self._built.variables[part]
        if name in getattr(part, "inputs", ()):
            raise InputError(f"`{name}` is an input, so it is 0 between steps")
        if name not in known:
            raise InputError(
                f"`{part.name}` has {', '.join(known) or 'nothing'} to get or set, not {name!r:.60}"
            )
        return known[name]

    def _whole(self) -> Execution | CircuitExecution:
        if self._interrupted:
            raise InputError(
                "a run was interrupted, so its records are lost; start a new Simulation"
            )
        return self._execution
