"""Fuse steps into passes, and put between them only the barriers that their order needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from spikefuse.engine import program as p
from spikefuse.engine.steps import Step, Wait, wait_between


@dataclass
class Pass:
    steps: list[Step]
    before: Wait = Wait.NOTHING
    after: Wait = Wait.NOTHING

    @property
    def clock(self) -> p.Clock:
        return self.steps[0].op.clock

    @property
    def size(self) -> int | None:
        return self.steps[0].size


def fused(steps: Sequence[Step]) -> list[Pass]:
    """A step moves up past those that it has nothing to do with, to join a pass of its size."""
    passes: list[Pass] = []
    for step in steps:
        at, partners = len(passes), []
        while at:
            last = passes[at - 1]
            wait = wait_between(last.steps, [step])
            alike = step.size is not None and (last.size, last.clock) == (step.size, step.op.clock)
            if alike and step.joins and last.steps[0].joins and wait <= Wait.ORDER:
                partners.append(last)
            # What follows a post is done while the spikes are on their way.
            if wait or (last.steps[0].eager and not step.eager):
                break
            at -= 1
        if partners:
            partners[-1 if step.eager else 0].steps.append(step)
        else:
            passes.insert(at if step.eager else len(passes), Pass([step]))
    return passes


def place_barriers(passes: Sequence[Pass]) -> None:
    """The passes repeat. Those of a slower clock take their barriers with them."""
    if not passes:
        return
    fastest = min((x.clock for x in passes), key=lambda clock: clock.dt)
    everything = [step for x in passes for step in x.steps]
    for x in passes:
        if x.clock is not fastest:
            x.before = x.after = wait_between(everything, x.steps)
    since_block: list[Step] = []
    since_group: list[Step] = []
    for x in 2 * [x for x in passes if x.clock is fastest]:
        fenced = x.steps[0].fenced
        if wait_between(since_group, x.steps) is Wait.GROUP:
            x.before = Wait.GROUP
        elif not fenced and wait_between(since_block, x.steps) is Wait.BLOCK:
            x.before = max(x.before, Wait.BLOCK)
        since_group = (since_group if x.before < Wait.GROUP else []) + x.steps
        since_block = [] if fenced else (since_block if x.before < Wait.BLOCK else []) + x.steps
