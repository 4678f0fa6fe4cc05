"""Turn a description into a Program, with the order within a step that Brian2 has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spikefuse.engine import description as d
from spikefuse.engine import program as p
from spikefuse.engine.code import Scope
from spikefuse.engine.results import RowTable, SpikeLog
from spikefuse.engine.variables import variables_of
from spikefuse.errors import InputError
from spikefuse.stepping.clock import MAX_STEPS, whole_steps

_ORDER = (
    *("state", "summed", "update", "threshold", "spikes"),
    *("on_pre", "on_post", "receive", "reset"),
)
Staged = Iterator[tuple[str, p.Operation]]


class Builder:
    def __init__(
        self,
        parts: Sequence[d.Part],
        dt_ms: float,
        trials: int,
        real: Any,
        listed: Mapping[d.Synapses, d.Synapses],
    ) -> None:
        """`listed` has what stands for each part whose synapses are drawn."""
        self._listed = listed
        self._trials, self._real, self.clock = trials, real, p.Clock(dt_ms)
        self.clocks = {1: self.clock}  # by their steps in those of the first
        self.sizes: dict[Any, int] = {}
        self.records: dict[Any, Any] = {}
        self._events: dict[Any, p.Events] = {}
        self._scopes: dict[Any, tuple[Scope, p.Elements]] = {}
        self.variables: dict[Any, Any] = {}
        self.edges: dict[d.Synapses, tuple[Any, Any, Any]] = {}  # sources, targets and delays
        self._inputs: dict[Any, dict[str, p.Array]] = {}
        staged = []
        for kinds, build in (
            (d.Population, self._population),
            (d.SpikeTrain, self._spike_train),
            (d.Synapses, self._synapses),
            (d.SpikeRecorder | d.RateRecorder, self._spike_recorder),
            (d.StateRecorder, self._state_recorder),
        ):
            staged += [x for part in parts if isinstance(part, kinds) for x in build(part)]  # type: ignore[arg-type]
        self.operations = [op for _, op in sorted(staged, key=lambda x: _ORDER.index(x[0]))]

    def _declare(self, part: Any, size: int) -> dict[str, Any]:
        self.sizes[part], self.variables[part] = (
            size,
            variables_of(self._listed.get(part, part), size, self._trials, self._real),
        )
        for x in self.variables[part].values():
            d.require_rates(part, x.array.values, self.clock.dt)
        return {name: (x, p.ELEMENT) for name, x in self.variables[part].items()}

    def _known(self, part: Any, user: str) -> Any:
        if part not in self.sizes:
            name = getattr(part, "name", type(part).__name__)
            raise InputError(f"{user} needs a `{name}` that is not among the Simulation's `parts`")
        return part

    def _fired(self, part: Any, user: str) -> p.Events:
        if self._known(part, user) not in self._events:
            raise InputError(f"{user} needs spikes of `{part.name}`, which has no `threshold`")
        return self._events[part]

    def _population(self, part: d.Population) -> Staged:
        names, size, head = self._declare(part, part.size), part.size, (part.name, self.clock)
        derived, hidden = (
            {"i": "const int i = _idx;", "refractory": "const bool refractory = false;"},
            {},
        )
        pause = d.refractory_steps(part, self.clock.dt)
        if pause:
            wake = p.Array(np.zeros((self._trials, size), np.int32))
            hidden = {"_wake": p.Access("_wake", wake)}
            derived["refractory"] = "const bool refractory = int(step) < _wake;"
        refused = dict.fromkeys(part.inputs, "but only `receive` can read an input")
        scope = Scope(names, self.clock, self._real, derived, hidden, refused)
        self._scopes[part] = scope, p.Elements(size, size)
        if part.update:
            yield (
                "update",
                p.Update(
                    *head,
                    p.Elements(size, size),
                    scope.snippet(f"`update` of `{part.name}`", part.update),
                ),
            )
        if part.inputs:
            yield "receive", p.Update(*head, p.Elements(size, size), self._receive(part, scope))
        if not part.threshold:
            return
        events = self._events[part] = p.Events(size)
        fires = (
            "const bool _fires = bool(_above) & (int(step) >= _wake);"
            if pause
            else "const bool _fires = _above;"
        )
        what = f"`threshold` of `{part.name}`"
        snippet = scope.snippet(what, part.threshold, "_above", after=fires)
        yield "threshold", p.Detect(*head, events, snippet, "_fires")
        if pause:
            accesses = [
                p.Access("_wake", wake, mode="write"),
                p.Access("_pause", p.Array(np.array([pause], np.int32)), p.SCALAR),
            ]
            sleep = p.Snippet(
                "_wake = int(_step) + _pause;", accesses, [p.Time("_step", self.clock, True)]
            )
            yield "threshold", p.React(*head, events, sleep)
        if part.reset:
            yield (
                "reset",
                p.React(*head, events, scope.snippet(f"`reset` of `{part.name}`", part.reset)),
            )

    def _receive(self, part: d.Population, scope: Scope) -> p.Snippet:
        zeros = (self._trials, part.size)
        inputs = {x: p.Array(np.zeros(zeros, np.int32)) for x in part.inputs}
        self._inputs[part] = inputs
        sums = {f"_sum_{x}": p.Access(f"_sum_{x}", inputs[x], mode="write") for x in inputs}
        derived = {**scope.derived, **{x: f"const int {x} = _sum_{x};" for x in inputs}}
        return replace(scope, derived=derived, hidden={**scope.hidden, **sums}, refused={}).snippet(
            f"`receive` of `{part.name}`", part.receive, after=f"{' = '.join(sums)} = 0;"
        )

    def _spike_train(self, part: d.SpikeTrain) -> Staged:
        self._declare(part, part.size)
        neurons, dt = (
            d.indices(f"`neurons` of `{part.name}`", part.neurons, part.size),
            self.clock.dt,
        )
        times = d.numbers(f"`times_ms` of `{part.name}`", part.times_ms)
        period = whole_steps("period_ms", part.period_ms, dt, 0, MAX_STEPS)
        steps = np.floor(times / dt + 1e-3)
        if (
            times.shape != neurons.shape
            or not ((times >= 0) & (steps < (period or MAX_STEPS))).all()
        ):
            raise InputError(
                f"`{part.name}` needs a time for each neuron, "
                f"from 0 to before {(period or MAX_STEPS) * dt:g} ms"
            )
        steps = steps.astype(np.int64)
        if len(np.unique(steps * part.size + neurons)) < len(steps):
            raise InputError(f"a neuron of `{part.name}` fires twice within one step of {dt:g} ms")
        self._events[part] = p.Events(part.size)
        yield "threshold", p.Emit(part.name, self.clock, self._events[part], steps, neurons, period)

    def _synapses(self, part: d.Synapses) -> Staged:
        name, head = f"`{part.name}`", (part.name, self.clock)
        source, target = (self._known(x, name) for x in (part.source, part.target))
        listed = self._listed.get(part, part)
        sources = d.indices(f"`sources` of {name}", listed.sources, self.sizes[source])
        targets = d.indices(f"`targets` of {name}", listed.targets, self.sizes[target])
        if len(sources) != len(targets):
            raise InputError(
                f"{name} has {len(sources):,} sources but {len(targets):,} targets; "
                "to draw synapses between two ranges, give a `count`"
            )
        names = self._declare(part, len(sources))
        names |= {f"{key}_pre": (x, "_pre") for key, x in self.variables[source].items()}
        names |= {f"{key}_post": (x, p.HOME) for key, x in self.variables[target].items()}
        hidden = {"_pre": p.Access("_pre", p.Array(sources, fixed=True))}
        derived = {"i": "const int i = _pre;", "j": "const int j = _home;"}
        refused: dict[str, str] = {}
        for x, sums in self._inputs.get(target, {}).items():
            hidden[f"_sum_{x}"] = p.Access(f"_sum_{x}", sums, p.HOME, "add")
            derived[f"{x}_post"] = f"const Input {x}_post{{_sum_{x}}};"
            refused |= {} if x in names else {x: f"but its target's input is `{x}_post`"}
        scope = Scope(names, self.clock, self._real, derived, hidden, refused)
        elements = p.Elements(len(targets), self.sizes[target], places=p.Array(targets, fixed=True))
        self._scopes[part] = scope, elements
        for variable, term in part.summed.items():
            into = self.variables[target].get(variable)
            if into is None or not into.is_state:
                raise InputError(
                    f"{name} sums into `{variable}`, which is not in the `state` of `{target.name}`"
                )
            snippet = scope.snippet(f"`summed` of {name}", term, "_term_value")
            yield (
                "summed",
                p.Total(*head, elements, snippet, "_term_value", into.array, range(elements.size)),
            )
        delays = self._delays(listed, len(sources))
        self.edges[part] = sources, targets, delays
        if part.update:
            yield (
                "update",
                p.Update(*head, elements, scope.snippet(f"`update` of {name}", part.update)),
            )
        for stage, code, side, own, delay in (
            ("on_pre", part.on_pre, source, sources, delays),
            ("on_post", part.on_post, target, targets, np.zeros(1, np.int64)),
        ):
            if code:
                events, snippet = (
                    self._fired(side, f"`{stage}` of {name}"),
                    scope.snippet(f"`{stage}` of {name}", code),
                )
                if len(own):
                    yield (
                        stage,
                        p.Deliver(
                            *head, events, elements, own, delay, snippet, scope.increment(code)
                        ),
                    )

    def _delays(self, part: d.Synapses, count: int) -> Any:
        given = d.numbers(f"`delay_ms` of `{part.name}`", part.delay_ms)
        steps = np.floor(given / self.clock.dt + 0.5)
        if given.shape not in ((), (count,)):
            raise InputError(f"`delay_ms` of `{part.name}` is one number, or one for each synapse")
        if len(wrong := given[(given < 0) | (steps > d.MOST_DELAY_STEPS)]):
            most = d.MOST_DELAY_STEPS * self.clock.dt
            raise InputError(f"`delay_ms` of `{part.name}` is from 0 to {most:g}, not {wrong[0]:g}")
        return np.atleast_1d(steps).astype(np.int64)

    def _spike_recorder(self, part: d.SpikeRecorder | d.RateRecorder) -> Staged:
        events = self._fired(part.source, f"a {type(part).__name__}")
        given = (part.source.name, self.clock, events, range(events.size))
        if isinstance(part, d.SpikeRecorder):
            self.records[part] = SpikeLog()
            yield "spikes", p.RecordEvents(*given, p.Snippet(""), {}, self.records[part])
        else:
            self.records[part] = RowTable(self._trials, 1, {"count": np.int32}, self.clock)
            yield "spikes", p.RecordRate(*given, self.records[part])

    def _state_recorder(self, part: d.StateRecorder) -> Staged:
        source = self._known(part.source, "a StateRecorder")
        wanted = (
            [part.variables]
            if isinstance(part.variables, str)
            else list(dict.fromkeys(part.variables))
        )
        if (unknown := [x for x in wanted if x not in self.variables[source]]) or not wanted:
            names = ", ".join(self.variables[source]) or "nothing"
            raise InputError(
                f"a StateRecorder of `{source.name}` can record {names}, not {unknown}"
            )
        scope, elements = self._scopes[source]
        chosen = np.arange(elements.count) if part.indices is None else part.indices
        chosen = d.indices("`indices` of a StateRecorder", chosen, elements.count)
        every = (
            1
            if part.every_ms is None
            else whole_steps("every_ms", part.every_ms, self.clock.dt, 1, MAX_STEPS)
        )
        clock = self.clocks.setdefault(every, p.Clock(every * self.clock.dt))
        snippet = scope.snippet("a StateRecorder", "".join(f"(void){x};" for x in wanted))
        fields = {x: self.variables[source][x].array.values.dtype for x in wanted}
        self.records[part] = RowTable(self._trials, len(chosen), fields, clock)
        yield (
            "state",
            p.RecordState(
                source.name, clock, elements, chosen, snippet, fields, self.records[part]
            ),
        )
