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
        self,
        context: Context,
        clock: p.Clock,
        events: Sequence[p.Events],
        window: int = 1,
        read_often: bool = False,
    ) -> None:
        """`read_often`: each box is read at several ages, so it should hold no empty words."""
        self._context, self.events, self.window = context, list(events), window
        layout = context.layout
        self.numbering = Numbering(layout, tuple(x.size for x in events))
        self._words = self.numbering.first_words[-1]
        self.capacity = window * self._words
        few = layout.workers * self._words <= layout.block
        self._direct = bool(layout.gpu) and window == 1 and few and not read_often
        self._page = min(1 << (self.capacity - 1).bit_length(), _MOST_PAGE) if layout.gpu else 1
        self._header = 0 if self._direct else 4 if layout.gpu else 1
        self._room = self._header + max(self.capacity, self._page)
        self._room += -self._room % (4 if layout.gpu else 8)  # a sector, or a line of the cache
        self._posts, self._keeps, self._longest, self._slots = False, False, 0, 4
        self._held = context.private(2 * self.capacity, np.uint64, Priority.RING)
        self._counts = context.private(4 if layout.gpu else 16, np.int32, Priority.SPIKES)
        self._boxes = context.memory.zeros((0,), np.uint64)
        struct = Struct(
            "Channel",
            held=self._held.struct,
            counts=self._counts.struct,
            boxes=self._boxes,
            words=self._words,
            window=window,
            capacity=self.capacity,
            slots=lambda: self._slots,
            slot_bits=lambda: self._slots.bit_length() - 1,
            slot_size=layout.workers * self._room,
            room=self._room,
            header=self._header,
            page=self._page,
            posts=lambda: int(self._posts),
            keeps=lambda: int(self._keeps),
            direct=int(self._direct),
        )
        self.spelled = context.shaped(struct, self._known)
        self._held.spelled, self._counts.spelled = f"{self.spelled}.held", f"{self.spelled}.counts"
        given = f"_w, {self.spelled}, {self._held.mine}, {self._counts.mine}"
        self.now = context.counter("Window", f"{given}, {context.steps_done(clock)}", clock)

    def _known(self) -> dict[str, int]:
        known = {"direct": self._direct, "posts": self._posts, "keeps": self._keeps}
        return {**known, **({"window": 1} if self.window == 1 else {})}

    def read_from(self, delay: int, local: bool) -> None:
        """`delay` is the longest of a route, whose spikes must be found again when a run ends."""
        self._posts |= not local or delay > 0
        self._keeps |= local
        self._longest = max(self._longest, delay)
        layout = self._context.layout
        windows = (self._longest + layout.interval) // self.window + 4 if self._posts else 4
        self._slots = 1 << (windows - 1).bit_length()
        self._boxes.shape = (self._context.program.trials, self._slots, layout.workers, self._room)

    def entries(self, senders: NDArray[Any], most_threads: float) -> tuple[Any, Any, int]:
        """Who reads what: a place in `senders` and an offset in a slot, for each thread of a GPU.

        The third is the step between a thread's entries.
        """
        readers = min(self._page, 1 << max(int(most_threads), 1).bit_length() - 1)
        read = np.ones((len(senders), self._words if self._direct else readers), bool)
        if self._direct:  # a word without neurons is never posted
            owned = np.zeros((self.numbering.layout.workers, self._words), bool)
            for population in range(len(self.events)):
                owned.flat[self.numbering.numbers(population) // WARP] = True
            read = owned[senders]
        which, entry = np.nonzero(read)
        return which, senders[which] * self._room + self._header + entry, readers

    def steps(self, op: p.Operation) -> list[Step]:
        steps, given = [], f"{self.spelled}, {self.now}"
        for events, first_word in zip(self.events, self.numbering.first_words, strict=False):
            flags, first = self._context.flags_of(events).mine, self._context.integer(first_word)
            code = [f"hold(_w, _tile, {given}, {first}, {flags});"]
            touches = [Touch(events, events.size, False), Touch(self, ORDERED, False)]
            steps.append(Step(op, code, touches, events.size, eager=True))
        return [*steps, Step(op, [f"post(_w, {given});"], [Touch(self, ORDERED, True)], eager=True)]

    def recent(self, steps_done: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The steps and numbers of the first trial's spikes that may still be on their way."""
        found = [(np.empty(0, np.int64),) * 2]
        first = max(0, steps_done - self._longest) // self.window
        for window in range(first, math.ceil(steps_done / self.window) if self._longest else 0):
            counts, entries = self._lists(window, is_posted=window < steps_done // self.window)
            worker, at = np.nonzero(np.arange(entries.shape[1]) < counts[:, None])
            entries = entries[worker, at]
            word_mask = 2 * MOST_ENTRIES - 1 if self._context.layout.gpu else -1
            words = (entries >> 32).astype(np.int64) & word_mask
            entry, bit = np.nonzero(entries[:, None] >> np.arange(WARP, dtype=np.uint64) & 1)
            step, word = np.divmod(words[entry], self._words)
            numbers = worker[entry] * self.numbering.per_worker + WARP * word + bit
            found.append((window * self.window + step, numbers))
        steps, numbers = map(np.concatenate, zip(*found, strict=True))
        return steps, numbers

    def _lists(self, window: int, is_posted: bool) -> tuple[NDArray[Any], NDArray[np.uint64]]:
        """Each worker's count and entries."""
        read = self._context.memory.read
        if not is_posted:
            counts = read(self._counts.block.device[0]).reshape(-1, self._counts.own)
            held = read(self._held.block.device[0]).reshape(-1, 2, self.capacity)
            return counts[:, window % 4], held[:, window % 2]
        boxes = read(self._boxes.device[0, window % self._slots])
        written = np.full(len(boxes), self._words) if self._direct else boxes[:, 0] & 0xFFFFFFFF
        return written, boxes[:, self._header :]
