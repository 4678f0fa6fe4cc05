"""Choose the cheapest way to run each operation of a Program."""

from dataclasses import dataclass, field

from spikefuse.engine import neurons, recording, synapses
from spikefuse.engine import program as p
from spikefuse.engine.channels import Channel
from spikefuse.engine.context import Context
from spikefuse.engine.snippets import Frame, collides, range_frame
from spikefuse.engine.steps import Step
from spikefuse.engine.sums import Summed, Table, may_share_table, weights_if_summable


@dataclass
class Lowered:
    stages: list[list[Step]] = field(default_factory=lambda: [[]])  # a Pause lies between two
    stage_of: dict[p.Operation, int] = field(default_factory=dict)
    channels: dict[p.Deliver, Channel] = field(default_factory=dict)
    rows: list[recording.RowRecorder] = field(default_factory=list)
    logs: list[recording.EventRecorder] = field(default_factory=list)


def lower(context: Context) -> Lowered:
    return _Lowering(context).run()


class _Lowering:
    def __init__(self, context: Context) -> None:
        self._context, self._out = context, Lowered()
        self._posted: dict[tuple[p.Events, p.Clock, bool], Channel] = {}  # since events changed
        self._summed: list[Summed] = []

    def run(self) -> Lowered:
        context, out = self._context, self._out
        for op in context.program.operations:
            out.stage_of[op] = len(out.stages) - 1
            weights = weights_if_summable(context, op) if isinstance(op, p.Deliver) else None
            if isinstance(op, p.Deliver) and weights is not None:
                self._sum(Summed(op, weights))
                continue
            self._end_table()
            if isinstance(op, p.Pause):
                out.stages.append([])
                self._posted.clear()
            else:
                out.stages[-1] += self._steps(op)
        self._end_table()
        return out

    def _sum(self, new: Summed) -> None:
        members = self._summed
        if members and not (
            members[0].op.clock is new.op.clock and may_share_table(self._context, members, new)
        ):
            self._end_table()
        self._summed.append(new)

    def _end_table(self) -> None:
        if self._summed:
            table = Table(self._context, self._summed)
            self._out.channels |= dict.fromkeys((x.op for x in self._summed), table.channel)
            self._out.stages[-1] += table.steps()
            self._summed = []

    def _steps(self, op: p.Operation) -> list[Step]:
        context = self._context
        if isinstance(op, p.Detect | p.Emit):
            self._posted = {key: x for key, x in self._posted.items() if key[0] is not op.events}
        match op:
            case p.Update():
                return [self._update(op)]
            case p.Detect():
                return [neurons.detect(context, op)]
            case p.Emit():
                return [neurons.emit(context, op)]
            case p.React() if collides(op.snippet, range_frame(op.events.size)):
                return self._deliver(neurons.as_pathway(op))
            case p.React():
                return [neurons.react(context, op)]
            case p.Deliver():
                return self._deliver(op)
            case p.Total():
                return [synapses.total(context, op)]
            case p.RecordEvents():
                self._out.logs.append(recording.EventRecorder(context, op))
                return [self._out.logs[-1].step]
            case p.RecordRate():
                step, recorder = recording.record_rate(context, op)
            case p.RecordState():
                step, recorder = recording.record_state(context, op)
        self._out.rows.append(recorder)
        return [step]

    def _update(self, op: p.Update) -> Step:
        elements, context = op.elements, self._context
        if elements.places is None:
            if not collides(op.snippet, range_frame(elements.size, elements.offset)):
                return neurons.update(context, op)
            op = neurons.as_synapses(op)
        # A CPU's barrier costs less than a loop that cannot be vectorised.
        elif not (context.layout.gpu or collides(op.snippet, Frame(elements.count, (p.ELEMENT,)))):
            return neurons.update(context, op)
        return synapses.sweep(context, op)

    def _deliver(self, op: p.Deliver) -> list[Step]:
        varied = bool(op.delays.min() < op.delays.max())
        steps, key = [], (op.events, op.clock, varied)
        if key not in self._posted:
            self._posted[key] = Channel(self._context, op.clock, [op.events], read_often=varied)
            steps = self._posted[key].steps(op)
        self._out.channels[op] = self._posted[key]
        return [*steps, synapses.deliver(self._context, op, self._posted[key])]
