"""Turn a network's objects, in the order of its schedule, into the operations of a Program."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from brian2 import BrianObject, Subgroup, Synapses
from brian2.spatialneuron.spatialneuron import SpatialStateUpdater
from brian2.stateupdaters.base import StateUpdateMethod
from brian2.stateupdaters.GSL import GSLStateUpdater

from spikefuse.brian.code_objects import StepCode
from spikefuse.brian.memory import Memory
from spikefuse.brian.monitors import EventLog, RateRows, StateRows
from spikefuse.brian.statements import Translation
from spikefuse.engine import program as p

Head = tuple[str, p.Clock]  # of an operation
_SIDES = {"_postsynaptic_idx": "_synaptic_post", "_presynaptic_idx": "_synaptic_pre"}


def refusal(obj: Any, feature: object) -> NotImplementedError:
    return NotImplementedError(f"spikefuse cannot run `{obj.name}`: it needs {feature}.")


def refuse_unsupported(objects: Sequence[Any]) -> None:
    """What Brian would otherwise begin to compile for itself."""
    for obj in objects:
        if isinstance(obj, SpatialStateUpdater):
            raise refusal(obj, "multicompartment neurons (SpatialNeuron)")
        methods = getattr(obj, "method_choice", ())
        for method in methods if isinstance(methods, list | tuple) else [methods]:
            found = (
                StateUpdateMethod.stateupdaters.get(method.lower())
                if isinstance(method, str)
                else method
            )
            if isinstance(found, GSLStateUpdater):
                raise refusal(obj, "a GSL integrator; choose another `method`")


class Converter:
    """`pause` runs an object's own Python code."""

    def __init__(self, memory: Memory, pause: Callable[[Any], None]) -> None:
        self._memory, self._pause = memory, pause
        self.rows: list[StateRows] = []
        self.queues: dict[p.Deliver, Any] = {}
        self.generators: list[Any] = []

    def operations(self, obj: Any) -> Iterator[p.Operation]:
        clock = self._memory.clocks[obj.clock]
        if type(obj).run is not BrianObject.run:
            if obj.code_objects:
                raise refusal(obj, "a `run` method of its own around generated code")
            yield p.Pause(obj.name, clock, functools.partial(self._pause, obj))
            return
        for code in obj.code_objects:
            if not isinstance(code, StepCode):
                raise refusal(obj, f"Brian's template `{code.template_name}`")
            try:
                yield from getattr(self, f"_{code.template_name}")(obj, code, (obj.name, clock))
            except NotImplementedError as feature:
                raise refusal(obj, feature) from None

    def _elements(self, group: Any, written: Sequence[str] = ()) -> tuple[p.Elements, list[str]]:
        """And Brian's names of their home. Synapses go with their targets, unless they write only
        to their sources."""
        variables, count = group.variables, len(group)
        if (
            "_synaptic_post" in variables
            and isinstance(variables["_synaptic_post"].owner, Synapses)
            and variables["_synaptic_post"].owner.name == group.name
        ):
            to_sources = "_presynaptic_idx" in written and "_postsynaptic_idx" not in written
            return self._synapses_on(
                group, "_presynaptic_idx" if to_sources else "_postsynaptic_idx"
            )
        if "_sub_idx" in variables and hasattr(group, "source"):
            return p.Elements(count, len(group.source), group.start), ["_sub_idx"]
        return p.Elements(count, count), []

    def _synapses_on(self, synapses: Any, side: str) -> tuple[p.Elements, list[str]]:
        group = synapses.target if side == "_postsynaptic_idx" else synapses.source
        size = len(group.source) if "_sub_idx" in group.variables else len(group)
        places = self._memory.array(synapses.variables[_SIDES[side]])
        return p.Elements(len(synapses), size, places=places), [side]

    def _stateupdate(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        elements, home = self._elements(code.owner, _written_through(code))
        translation = Translation(code, self._memory, home)
        if once := translation.scalar_snippet():
            yield p.Update(*head, p.Elements(1, 1), once)
        if translation.vector and elements.count:
            yield p.Update(*head, elements, translation.snippet())

    def _events(self, code: Any) -> p.Events:
        return self._memory.events(code.keywords["eventspace_variable"])

    def _threshold(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        translation, events = Translation(code, self._memory), self._events(code)
        yield p.Detect(*head, events, translation.snippet(), "v__cond")
        if code.keywords["_uses_refractory"]:
            translation.scalar = translation.vector = []
            time = translation.value("t").text
            lines = translation.assign("not_refractory", "false") + translation.assign(
                "lastspike", time
            )
            yield p.React(*head, events, translation.snippet(lines))

    def _reset(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        translation = Translation(code, self._memory)
        if translation.vector:
            yield p.React(*head, self._events(code), translation.snippet())

    def _spikegenerator(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        steps, neurons, period = (
            obj.variables[x].get_value() for x in ("_timebins", "neuron_index", "_period_bins")
        )
        self.generators.append(obj)
        yield p.Emit(
            *head, self._memory.events(obj.variables["_spikespace"]), steps, neurons, int(period[0])
        )

    def _synapses_push_spikes(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        yield from ()

    def _synapses(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        elements, home = self._elements(code.owner, _written_through(code))
        translation = Translation(code, self._memory, home)
        if not (translation.vector and elements.count):
            return
        snippet, queue = translation.snippet(), obj.queue
        events = self._memory.events(obj.source.variables[obj.eventspace_name])
        sources, increment = obj.synapse_sources.get_value(), translation.increment(snippet)
        op = p.Deliver(
            *head,
            events,
            elements,
            sources,
            queue.delays,
            snippet,
            increment,
            queue.pending(),
            queue.memo,
        )
        self.queues[op] = queue
        yield op

    def _summed_variable(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        keywords, synapses = code.keywords, code.owner
        to_targets = keywords["_target_size_name"] == "N_post"
        elements, home = self._synapses_on(
            synapses, "_postsynaptic_idx" if to_targets else "_presynaptic_idx"
        )
        target, start = self._memory.array(keywords["_target_var"]), keywords["_target_start"]
        if target.size != elements.size or code.variable_indices[obj.target_varname] not in home:
            raise NotImplementedError(
                f"a sum into the linked or shared variable `{obj.target_varname}`"
            )
        snippet = Translation(code, self._memory, home).snippet()
        yield p.Total(
            *head,
            elements,
            snippet,
            "v__synaptic_var",
            target,
            range(start, start + len(obj.target)),
        )

    def _fired_places(self, code: Any) -> range:
        return range(
            *(int(code.variables[x].get_value()) for x in ("_source_start", "_source_stop"))
        )

    def _spikemonitor(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        # The neuron and the time are known without asking the kernel.
        names = sorted(obj.record_variables - {"i", "t"})
        group = obj.source.source if isinstance(obj.source, Subgroup) else obj.source
        for name in names:  # Brian's code for a monitor drops the index of a link
            if group.variables.indices[name] != p.ELEMENT and not group.variables[name].scalar:
                raise NotImplementedError(
                    f"the linked variable `{name}`; record a subexpression that equals it"
                )
        fields = {f"v__to_record_{name}": name for name in names}
        translation, places = (
            Translation(code, self._memory, ["_sub_idx"]),
            self._fired_places(code),
        )
        translation.scalar, translation.vector = (
            [x for x in part if x.var not in ("_to_record_i", "_to_record_t")]
            for part in (translation.scalar, translation.vector)
        )
        types = {field: np.dtype(obj.variables[name].dtype) for field, name in fields.items()}
        log = EventLog(obj, head[1], places, fields)
        yield p.RecordEvents(*head, self._events(code), places, translation.snippet(), types, log)

    def _statemonitor(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        fields = {f"v__to_record_{name}": name for name in sorted(obj.recorded_variables)}
        types = {field: np.dtype(obj.variables[name].dtype) for field, name in fields.items()}
        elements, home = self._elements(
            getattr(obj.source, "synapses", obj.source)
            if hasattr(obj.source, "prepost")
            else obj.source
        )
        chosen = obj.variables["_indices"].get_value()
        if len(chosen) and not 0 <= chosen.min() <= chosen.max() < elements.count:
            raise IndexError(
                f"`{obj.name}` records index {chosen.max()} of a group of {elements.count}"
            )
        self.rows.append(StateRows(obj, head[1], fields))
        snippet = Translation(code, self._memory, home).snippet()
        yield p.RecordState(*head, elements, chosen, snippet, types, self.rows[-1])

    def _ratemonitor(self, obj: Any, code: Any, head: Head) -> Iterator[p.Operation]:
        places = self._fired_places(code)
        self.rows.append(RateRows(obj, head[1], len(places)))
        yield p.RecordRate(
            *head, self._memory.events(obj.variables["_spikespace"]), places, self.rows[-1]
        )


def _written_through(code: Any) -> list[str]:
    return [code.variable_indices[x.var] for x in code.statements.vector]
