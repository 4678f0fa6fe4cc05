"""The way of spikes from the workers that own their neurons to all others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p
from spikefuse.engine.arguments import Struct
from spikefuse.engine.context import Context, Priority
from spikefuse.engine.layout import MOST_ENTRIES, WARP, Layout
from spikefuse.engine.steps import ORDERED, Step, Touch

_MOST_PAGE = 8


@dataclass(frozen=True)
class Numbering:
    """A channel numbers its neurons by worker, then by population, in whole words."""

    layout: Layout
    sizes: tuple[int, ...]

    @property
    def first_words(self) -> list[int]:
        return [0, *np.cumsum([self.layout.words(size) for size in self.sizes]).tolist()]

    @property
    def per_worker(self) -> int:
        return WARP * self.first_words[-1]

    def numbers(self, population: int) -> Any:
        size = self.sizes[population]
        worker, own = np.divmod(np.arange(size), self.layout.own(size))
        return worker * self.per_worker + WARP * self.first_words[population] + own


def longest_window(numbering: Numbering) -> int:
    return max(1, MOST_ENTRIES // numbering.first_words[-1])


class Channel:
    """Its size follows from how far back its readers say that they look."""

    def __init__(
        self, context: Context, clock: p.Clock, events: Sequence[p.Events], window: int = 1
    ) -> None:
        self._context, self.events, self.window = context, list(events), window
        layout = context.layout
        self.numbering = Numbering(layout, tuple(x.size for x in events))
        self._words = self.numbering.first_words[-1]
        self._capacity = window * self._words
        self.page = min(1 << (self._capacity - 1).bit_length(), _MOST_PAGE) if layout.gpu else 1
        self._header = 4 if layout.gpu else 1
        self._room = 8 * math.ceil((self._header + max(self._capacity, self.page)) / 8)
        self._posts, self._longest = False, 0
        self._held = context.private(2 * self._capacity, np.uint64, Priority.RING)
        self._counts = context.private(4 if layout.gpu else 16, np.int32, Priority.SPIKES)
        self._boxes = context.memory.zeros((0,), np.uint64)
        struct = Struct(
            "Channel",
            held=self._held.struct,
            counts=self._counts.struct,
            boxes=self._boxes,
            words=self._words,
            window=window,
            capacity=self._capacity,
            slots=lambda: self._boxes.shape[1],
            room=self._room,
            header=self._header,
            page=self.page,
            posts=lambda: int(self._posts),
        )
        self.spelled = context.arguments.struct(struct)
        self._held.spelled, self._counts.spelled = f"{self.spelled}.held", f"{self.spelled}.counts"
        self.lists = (
            f"{self._held.mine}, {self._counts.mine}, {context.counter('Window', window, clock)}"
        )
        self.read_from(0, local=True)

    def read_from(self, delay: int, local: bool) -> None:
        self._posts |= not local
        self._longest = max(self._longest, delay)
        layout = self._context.layout
        windows = (self._longest + layout.interval) // self.window + 3 if self._posts else 1
        slots = 1 << (windows - 1).bit_length()
        self._boxes.shape = (self._context.program.trials, slots, layout.workers, self._room)

    def steps(self, op: p.Operation) -> list[Step]:
        steps = []
        for events, first_word in zip(self.events, self.numbering.first_words, strict=False):
            flags, first = self._context.flags_of(events).mine, self._context.integer(first_word)
            code = [f"hold(_tile, {self.spelled}, {self.lists}, {first}, {flags});"]
            touches = [Touch(events, events.size, False), Touch(self, ORDERED, False)]
            steps.append(Step(op, code, touches, events.size, eager=True))
        post = [f"post(_w, {self.spelled}, {self.lists});"]
        return [*steps, Step(op, post, [Touch(self, ORDERED, True)], eager=True)]

    def recent(self, steps_done: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The steps and numbers of the first trial's spikes that may still be on their way."""
        read, gpu = self._context.memory.read, self._context.layout.gpu
        found = [(np.empty(0, np.int64),) * 2]
        first, last = max(0, steps_done - self._longest) // self.window, steps_done // self.window
        for window in range(first, math.ceil(steps_done / self.window) if self._longest else 0):
            if window < last:
                boxes = read(self._boxes.device[0, window % self._boxes.shape[1]])
                counts, entries = boxes[:, 0] & 0xFFFFFFFF, boxes[:, self._header :]
            else:
                counts = read(self._counts.block.device[0]).reshape(-1, self._counts.own)[
                    :, window % 4
                ]
                entries = read(self._held.block.device[0]).reshape(-1, 2, self._capacity)[
                    :, window % 2
                ]
            worker, at = np.nonzero(np.arange(entries.shape[1]) < counts[:, None])
            entries = entries[worker, at]
            words = (entries >> 32).astype(np.int64) & (2 * MOST_ENTRIES - 1 if gpu else -1)
            entry, bit = np.nonzero(entries[:, None] >> np.arange(WARP, dtype=np.uint64) & 1)
            step, word = np.divmod(words[entry], self._words)
            numbers = worker[entry] * self.numbering.per_worker + WARP * word + bit
            found.append((window * self.window + step, numbers))
        steps, numbers = map(np.concatenate, zip(*found, strict=True))
        return steps, numbers
