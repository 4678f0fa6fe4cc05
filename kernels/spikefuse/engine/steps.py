"""The pieces of a generated time step, and what they must wait for."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

from spikefuse.engine import program as p


class _Owner(Enum):
    ANYONE = "any worker may touch any value"
    FIRST_WORKER = "only that one does"
    ORDERED = "the skeleton has the barriers, so only the order counts"


ANYONE, FIRST_WORKER, ORDERED = _Owner


class Touch(NamedTuple):
    resource: Hashable
    owner: Hashable  # equal owners give each value to the same worker; a size is that of a Share
    writes: bool


class Wait(IntEnum):
    NOTHING = 0
    ORDER = 1
    BLOCK = 2  # a barrier of one worker's threads
    GROUP = 3  # a barrier of all workers


@dataclass(frozen=True)
class Step:
    op: p.Operation
    code: Sequence[str]
    touches: Sequence[Touch]
    size: int | None = None  # if it runs on a `_tile` of that size's Share
    is_sparse: bool = False  # it leaves out most of a tile
    opening: Sequence[str] = ()  # loads, which go to the start of its pass
    fenced: bool = False  # it begins and ends with a barrier of the block
    eager: bool = False  # others wait for it, so it runs as early as it may
    joins: bool = True  # it may share a pass with the steps before it


def wait_between(earlier: Iterable[Step], later: Iterable[Step]) -> Wait:
    touched: dict[Hashable, set[tuple[Hashable, bool, int | None]]] = {}
    for step in later:
        for touch in step.touches:
            touched.setdefault(touch.resource, set()).add((touch.owner, touch.writes, step.size))
    wait = Wait.NOTHING
    for step in earlier:
        for touch in step.touches:
            for owner, writes, size in touched.get(touch.resource, ()):
                if not (writes or touch.writes):
                    continue
                if owner != touch.owner or owner is ANYONE:
                    return Wait.GROUP
                same_thread = owner is ORDERED or owner == size == step.size
                wait = max(wait, Wait.ORDER if same_thread else Wait.BLOCK)
    return wait
