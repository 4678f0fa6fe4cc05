"""Passes over large arrays on the host: block by block, and in several threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")
BLOCK = 1 << 17  # values; their temporaries stay in cache, and a thread seldom needs the GIL
_BLOCKS_FOR_A_THREAD, _MOST_THREADS = 8, 8


def over_blocks(function: Callable[[slice], T], size: int) -> list[T]:
    """Its results for the slices of a flat array, in order. Floating errors are ignored."""

    def each(starts: range) -> list[T]:
        with np.errstate(all="ignore"):
            return [function(slice(start, start + BLOCK)) for start in starts]

    starts = range(0, size, BLOCK)
    threads = min(len(starts) // _BLOCKS_FOR_A_THREAD, len(os.sched_getaffinity(0)), _MOST_THREADS)
    if threads < 2:
        return each(starts)
    share = -(-len(starts) // threads)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(each, (starts[at : at + share] for at in range(0, len(starts), share)))
        return [result for part in parts for result in part]


def mapped(
    function: Callable[[NDArray[Any]], NDArray[Any]], values: NDArray[Any], dtype: DTypeLike = None
) -> NDArray[Any]:
    """A new array in the same layout, from a function that treats each value alone."""
    found = np.empty_like(values, dtype)
    order = sorted(range(found.ndim), key=lambda axis: -found.strides[axis])
    source, target = (x.transpose(order).reshape(-1) for x in (values, found))
    over_blocks(lambda x: np.copyto(target[x], function(source[x]), "unsafe"), values.size)
    return found


def nudge(
    values: NDArray[Any], reach: float, random: np.random.Generator, mirrored: bool = False
) -> None:
    """Change each value of a dense array by a random share of up to `reach`, in place."""
    flat = values.ravel("K")
    # Drawing is slower than all the rest, so the blocks share their factors, each at an offset.
    factors = random.uniform(1 - reach, 1 + reach, min(flat.size, 2 * BLOCK))
    factors = 1 / factors if mirrored else factors

    def scale(block: slice) -> None:
        part = flat[block]
        part *= factors[block.start // BLOCK % BLOCK :][: len(part)]

    over_blocks(scale, flat.size)


def count_of(test: Callable[[NDArray[Any]], NDArray[Any]], values: NDArray[Any]) -> int:
    flat = values.ravel("K")
    return sum(over_blocks(lambda x: int(np.count_nonzero(test(flat[x]))), flat.size))


def copied(values: NDArray[Any], dtype: DTypeLike = None) -> NDArray[Any]:
    return mapped(np.asarray, values, dtype)
