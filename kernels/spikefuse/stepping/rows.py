"""Synapses in rows, drawn at random or given as pairs."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikefuse.arguments import require_seed
from spikefuse.errors import InputError
from spikefuse.stepping.memory import require_memory

MAX_GIVEN_PAIRS = 2**31 - 1
_SYNAPSES_AT_ONCE = 1 << 18

Fields = Sequence[NDArray[Any]]
Describe = Callable[[NDArray[np.int64], np.random.Generator], Fields]


def random_rows(
    rows: int, columns: int, per_row: int, seed: int, describe: Describe
) -> tuple[NDArray[np.int64], Fields]:
    """Each pair is connected with probability per_row / columns, or 1 if that is less.

    Returns where each row starts, and the arrays that `describe` makes of the columns, which ascend
    in each row. They are drawn piece by piece, so they take little more memory than the result.
    """
    seed, per_row = require_seed(seed), min(per_row, columns)
    types = [x.dtype for x in describe(np.zeros(0, np.int64), np.random.default_rng(0))]
    room = _surely_enough(rows * per_row)
    needed = room * sum(x.itemsize for x in types) + 16 * rows
    require_memory(f"a network of {rows * per_row:,} synapses", needed)
    piece_rows = max(1, _SYNAPSES_AT_ONCE // per_row)

    def piece(first: int) -> tuple[NDArray[np.int64], Fields]:
        generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[first]))
        count = min(piece_rows, rows - first)
        pairs = generator.geometric(per_row / columns, _surely_enough(count * per_row))
        pairs[0] -= 1
        pairs.cumsum(out=pairs)  # in place, since fresh pages cost as much as the arithmetic
        firsts = np.arange(count + 1) * columns
        starts = pairs.searchsorted(firsts)
        pairs %= columns
        return np.diff(starts), describe(pairs[: starts[-1]], generator)

    fields, lengths, filled = [np.empty(room, x) for x in types], [], 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for some_lengths, parts in pool.map(piece, range(0, rows, piece_rows)):
            for field, part in zip(fields, parts, strict=True):
                field[filled : filled + len(part)] = part
            lengths.append(some_lengths)
            filled += len(parts[0])
    return starts_of(np.concatenate(lengths)), [field[:filled] for field in fields]


def given_pairs(
    sources: ArrayLike, source_count: int, targets: ArrayLike, target_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    ends = {"sources": (sources, source_count), "targets": (targets, target_count)}
    found = []
    for name, (given, count) in ends.items():
        values = np.asarray(given)
        if values.ndim != 1 or len(values) > MAX_GIVEN_PAIRS:
            raise InputError(f"`{name}` is a flat list of at most {MAX_GIVEN_PAIRS:,} numbers")
        whole = values.dtype.kind in "iu"
        if len(values) and not (whole and values.min() >= 0 and values.max() < count):
            raise InputError(f"`{name}` must be whole numbers from 0 to {count - 1:,}")
        found.append(values.astype(np.int64))
    if len(found[0]) != len(found[1]):
        raise InputError(f"there are {len(found[0]):,} sources for {len(found[1]):,} targets")
    return found[0], found[1]


def starts_of(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.concatenate([[0], lengths.cumsum()]).astype(np.int64)


def row_numbers(starts: NDArray[np.int64]) -> NDArray[np.int32]:
    """The row of each synapse."""
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))


def members(starts: NDArray[np.int64], rows: NDArray[np.integer]) -> NDArray[np.int64]:
    """The synapses of those rows."""
    lengths = starts[rows + 1] - starts[rows]
    shifts: NDArray[np.int64] = (starts[rows + 1] - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


def _surely_enough(mean: int) -> int:
    """Ten standard deviations above the mean count."""
    return mean + 10 * math.isqrt(mean) + 50
