"""A pathway's delays, and the synapses that are still due when a run has ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from spikefuse.engine import program as p
from spikefuse.engine.execution import Fired
from spikefuse.stepping.rows import members, starts_of


class SpikeQueue:
    """It stores itself as Brian's runtime does, so either can restore the other's files."""

    def __init__(self) -> None:
        self.delays: p.Indices = np.zeros(1, np.int64)
        self.memo: dict[str, Any] = {}
        self.dt: float | None = None  # in which the pending synapses' steps are counted
        self._pending: Callable[[], p.Pending] = p.Pending  # worked out only if a run follows

    def get_capsule(self) -> None:
        """Brian 2.10 asks for it, for its own compiled code."""

    def prepare(self, delays: Any, dt: float, sources: Any) -> None:
        # Brian 2.9's `restore` changes the number of synapses, but not that of their delays.
        steps = np.floor(delays[: len(sources)] / np.float64(dt) + 0.5)
        if len(steps) and not (steps.min() >= 0 and steps.max() < 2**30):
            raise ValueError("a delay is negative, not a number, or longer than 2^30 steps")
        equal = not len(steps) or steps.min() == steps.max()
        if not equal and len(steps) < len(sources):
            raise ValueError(
                f"{len(sources):,} synapses were restored onto {len(steps):,} delays, which Brian "
                "2.9 does not store; build the network with the same `seed`, or use Brian 2.10"
            )
        self.delays = np.resize(steps[:1], 1).astype(np.int64) if equal else steps.astype(np.int64)
        self._rescale(dt)

    @contextmanager
    def counted_in(self, dt: float) -> Iterator[None]:
        """Only meanwhile, since a coarser `dt` rounds the times of arrival."""
        own_dt, own = self.dt, self.pending()
        self._rescale(dt)
        try:
            yield
        finally:
            self.dt = own_dt
            self._keep(own)

    def _rescale(self, dt: float) -> None:
        if self.dt not in (None, dt):
            old = self.pending()
            scaled = np.floor(old.steps * (self.dt / dt) + 0.5).astype(np.int64)
            self._keep(p.Pending(scaled, old.synapses))
        self.dt = dt

    def pending(self) -> p.Pending:
        return self._keep(self._pending())

    def _keep(self, pending: p.Pending) -> p.Pending:
        self._pending = lambda: pending
        return pending

    def catch_up(self, op: p.Deliver, fired: Fired) -> None:
        left = op.pending.steps >= fired.steps_done
        earlier = op.pending.steps[left] - fired.steps_done, op.pending.synapses[left]
        # A copy, since `connect` may move Brian's array before the next run.
        sources, delays = op.sources[: None if len(fired.neurons) else 0].copy(), op.delays

        def pending() -> p.Pending:
            synapses, ages = _synapses_of(sources, fired)
            steps = (delays[synapses] if len(delays) > 1 else delays) - ages
            now = steps[steps >= 0], synapses[steps >= 0]
            return p.Pending(*map(np.concatenate, zip(earlier, now, strict=True)))

        self._pending = pending

    def _full_state(self) -> tuple[int, list[list[int]]]:
        pending = self.pending()
        order = np.argsort(pending.steps, kind="stable")
        ends = np.cumsum(np.bincount(pending.steps, minlength=1))
        return 0, [x.tolist() for x in np.split(pending.synapses[order], ends[:-1])]

    def _restore_from_full_state(self, state: Any) -> None:
        first, slots = state or (0, [])
        slots = [*slots[first:], *slots[:first]]
        steps = np.repeat(np.arange(len(slots)), [len(x) for x in slots])
        self._keep(p.Pending(steps, np.array([x for slot in slots for x in slot], np.int32)))


def _synapses_of(sources: p.Indices, fired: Fired) -> tuple[Any, Any]:
    """Those of each spike in turn, and the spike's age for each."""
    if not len(fired.neurons):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    starts = starts_of(np.bincount(sources, minlength=fired.neurons.max() + 1))
    synapses = np.argsort(sources, kind="stable")[members(starts, fired.neurons)]
    return synapses, np.repeat(fired.ages, np.diff(starts)[fired.neurons])
