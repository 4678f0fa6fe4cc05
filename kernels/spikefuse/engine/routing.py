"""Sort synapses by source and by the worker that owns their target, so each finds its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine import program as p
from spikefuse.engine.arguments import Struct
from spikefuse.engine.channels import Channel, Numbering
from spikefuse.engine.context import Context
from spikefuse.engine.layout import WARP
from spikefuse.errors import InputError
from spikefuse.stepping.memory import require_memory
from spikefuse.stepping.rows import row_numbers

MOST_EDGES = 2**31 - 1
T = TypeVar("T")


@dataclass(frozen=True)
class Routing:
    """`Route` of arguments.h has the meaning of the tables."""

    order: NDArray[Any] | slice  # of the synapses, as edges
    feeds: NDArray[np.int32]
    first_feeds: NDArray[np.int64]
    cuts: NDArray[np.uint32]
    stride: int
    mean_edges: float  # of a source onto a worker that it reaches

    @property
    def stays_within_workers(self) -> bool:
        return bool((self.feeds[:, 0] == row_numbers(self.first_feeds)).all())


def route(
    numbering: Numbering,
    sources: NDArray[np.int64],
    owners: NDArray[Any],
    delays: NDArray[Any] | None = None,
) -> Routing:
    """`sources` are the channel's numbers. With `delays`, a source's edges are sorted by those."""
    workers, per_worker = numbering.layout.workers, numbering.per_worker
    pairs = owners * workers + sources // per_worker
    used = np.flatnonzero(np.bincount(pairs, minlength=workers**2))
    readers, senders = np.divmod(used, workers)
    # Where few workers hear each other, only those pairs get cuts. Otherwise a source's cuts and
    # edges lie side by side, and all workers find them in the same lines of the cache.
    sparse = 4 * len(used) <= workers**2
    rows = per_worker * (len(used) if sparse else workers**2)
    if max(rows, len(sources)) >= MOST_EDGES:
        raise InputError(
            f"{len(sources):,} synapses with {rows:,} cuts are too many; each may be {MOST_EDGES:,}"
        )
    require_memory(f"sorting {len(sources):,} synapses", 12 * rows + 24 * len(sources))
    if sparse:
        first_cuts, stride = per_worker * np.arange(len(used)), 1
        by_pair = np.zeros(workers**2, np.int64)
        by_pair[used] = first_cuts
        keys = by_pair[pairs] + sources % per_worker
    else:
        first_cuts, stride = senders * per_worker * workers + readers, workers
        keys = sources * workers + owners
    counts = np.bincount(keys, minlength=rows)
    cuts = np.zeros(rows + 1, np.uint32)
    np.cumsum(counts, out=cuts[1:], dtype=np.uint32)
    if delays is not None:
        keys = keys * (int(delays.max()) + 1) + delays
    return Routing(
        order=slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable"),
        feeds=np.stack([senders, first_cuts], axis=1).astype(np.int32),
        first_feeds=np.searchsorted(readers, np.arange(workers + 1)),
        cuts=cuts,
        stride=stride,
        mean_edges=len(sources) / max(1, int(np.count_nonzero(counts))),
    )


def way(
    context: Context,
    channel: Channel,
    routing: Routing,
    ages: Sequence[int],
    longest: int,
    **own: Any,
) -> tuple[str, str]:
    """The first arguments of `deliver` and `accumulate`, and the route among them.

    `own` has the fields that differ from those of a route without delays or batches.
    """
    layout, local = context.layout, not any(ages) and routing.stays_within_workers
    channel.read_from(longest, local)
    boxes = max(1, int(np.diff(routing.first_feeds).max()) * len(ages))
    which, offsets, readers = channel.entries(routing.feeds[:, 0], layout.block / boxes)
    lanes = int(min(max(routing.mean_edges / len(ages), 1), WARP))
    first_feeds = np.searchsorted(which, routing.first_feeds)
    items = channel.capacity if local else np.diff(first_feeds).max() * len(ages)
    known = {"local": int(local), "once": int(items <= layout.block)}
    known |= {"age_count": 1} if len(ages) == 1 else {}
    fields = {
        "feeds": context.table(np.stack([offsets, routing.feeds[which, 1]], axis=1), np.int32),
        "first_feeds": context.table(first_feeds, np.int32),
        "cuts": None if "cuts" in own else context.table(routing.cuts, np.uint32),
        "ages": context.table(ages, np.int32),
        "age_count": len(ages),
        "stride": routing.stride,
        "readers": readers,
        "lane_bits": lanes.bit_length() - 1,
        **dict.fromkeys(("delays", "first_batches", "batched_steps", "batch_cuts"), 0),
    }
    spelled = context.shaped(Struct("Route", **fields | known | own), lambda: known)
    reading = context.counter("const Reading", f"_w, {spelled}")
    return f"_w, {channel.spelled}, {spelled}, {channel.now}, {reading}", spelled


def remembered(memo: dict[str, Any], key: str, inputs: Sequence[Any], build: Callable[[], T]) -> T:
    """What `build` returned last time, if the inputs are equal to those of then."""
    before, result = memo.get(key, ((), None))
    if len(before) != len(inputs) or not all(map(np.array_equal, before, inputs)):
        memo.pop(key, None)
        memo[key] = [np.array(x) for x in inputs], (result := build())
    return result  # type: ignore[no-any-return]


def delays_of(op: p.Deliver) -> NDArray[Any]:
    return np.broadcast_to(op.delays, op.elements.count) if op.elements.count else op.delays[:0]


def places_of(elements: p.Elements) -> NDArray[Any]:
    assert elements.places is not None
    return elements.places.values
