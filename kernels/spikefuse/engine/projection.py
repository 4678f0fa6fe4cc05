"""Synapses that are given by their number, and drawn. circuits/draw.h draws the same in C++.

The host shares them out among their sources. All else about one follows by Philox from the seed,
the projection, the source and its place among that source's, so any device can draw any row.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_integer
from spikefuse.engine import description as d
from spikefuse.engine.variables import converted
from spikefuse.errors import InputError
from spikefuse.stepping.events import LOW_HALF
from spikefuse.stepping.memory import require_memory
from spikefuse.stepping.normal import from_words
from spikefuse.stepping.philox import philox
from spikefuse.stepping.rows import row_numbers, starts_of

MOST_SYNAPSES = 2**31 - 2
_LEAST_SHARE = 1e-4  # of a cut distribution, which leaves it 400,000 different values
_STREAM = 1 << 31  # no trial's noise has this bit in its counter's last word
_TARGET, _DELAY, _VALUE, _FINE = range(4)  # the words of a draw
_AT_ONCE = 1 << 14  # which stay in the cache
_NOT_LISTED = "with `count`, {} is a Normal or the same for all synapses, not a list"
_HOST_BYTES = 100  # of a synapse, until the engine has sorted it


@dataclass(frozen=True)
class Quantiles:
    """A Normal as a function of 32 random bits, which choose among `span` of 2^32 quantiles."""

    mean: float
    sd: float
    low: float
    high: float
    first: int
    span: int

    @classmethod
    def of(cls, what: str, given: Any, unit: float = 1) -> "Quantiles":
        if not isinstance(given, d.Normal):
            if (value := d.numbers(what, given)).ndim:
                raise InputError(_NOT_LISTED.format(what))
            given = d.Normal(float(value), 0)
        ends = (given.low, given.high)
        first, end = (round(2**32 * _share_below(given, x)) for x in ends) if given.sd else (0, 0)
        if given.sd and end - first < 2**32 * _LEAST_SHARE:
            raise InputError(
                f"{what} is {given}, of which less than {_LEAST_SHARE:.2%} lies within the bounds"
            )
        mean, sd, low, high = (x / unit for x in (given.mean, given.sd, *ends))
        wide = cls(mean, sd, low, high, first, end - first)
        # The table's extremes, so that no value can lie beyond `low` and `high`.
        low, high = wide.at(np.array([0, LOW_HALF], np.uint64)).tolist()
        return replace(wide, low=low, high=high)

    def at(self, words: NDArray[np.uint64]) -> NDArray[np.float64]:
        quantiles = (words * np.uint64(self.span) >> 32) + np.uint64(self.first)
        tails = np.where(quantiles >> 31, quantiles ^ 0x7FFFFFFF, quantiles).astype(np.uint32)
        values: NDArray[np.float64] = self.mean + self.sd * from_words(tails).astype(float)
        return values.clip(self.low, self.high)

    @property
    def whole_range(self) -> tuple[int, int]:
        return math.floor(self.low + 0.5), math.floor(self.high + 0.5)


def _share_below(normal: d.Normal, value: float) -> float:
    return math.erfc((normal.mean - value) / normal.sd / math.sqrt(2)) / 2


class Projection:
    def __init__(self, part: d.Synapses, number: int, seed: int, dt_ms: float) -> None:
        name = f"`{part.name}`"
        if isinstance(part.count, float):
            raise InputError(f"`count` of {name} is an int, so write round({part.count:g})")
        self.count = require_integer("count", part.count, 0, MOST_SYNAPSES)
        self.stream, self.seed, self._part, self._dt_ms = _STREAM | number, seed, part, dt_ms
        self.sources = _neurons(f"`sources` of {name}", part.sources, part.source)
        self.targets = _neurons(f"`targets` of {name}", part.targets, part.target)
        self.delays = Quantiles.of(f"`delay_ms` of {name}", part.delay_ms, dt_ms)  # in steps
        if self.delays.low < 0 or self.delays.high > d.MOST_DELAY_STEPS:
            raise InputError(
                f"`delay_ms` of {name} is from 0 to {d.MOST_DELAY_STEPS * dt_ms:g}, but may be "
                f"drawn from {self.delays.low * dt_ms:g} to {self.delays.high * dt_ms:g}; "
                "a Normal takes `low` and `high`"
            )
        self.values: dict[str, Quantiles] = {}
        for key, value in {**part.parameters, **part.state}.items():
            what = f"`{key}` of {name}"
            varies = isinstance(value, d.PerTrial | d.Timed)
            if isinstance(value, d.Normal):
                self.values[key] = Quantiles.of(what, value)
                if key in part.integers:
                    _require_whole(what, value, self.values[key])
            elif d.numbers(what, getattr(value, "values", None) if varies else value).ndim > varies:
                raise InputError(_NOT_LISTED.format(what))

    @functools.cached_property
    def starts(self) -> NDArray[np.int64]:
        """Of each source's synapses."""
        generator = np.random.default_rng([self.seed, self.stream])
        shares = np.full(len(self.sources), 1 / len(self.sources))
        return starts_of(generator.multinomial(self.count, shares))

    def edges(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int64]]:
        """Sources, targets, and delays in steps."""
        self._require_memory()
        size = np.uint64(len(self.targets))
        targets, delays = np.empty(self.count, np.int32), np.empty(self.count, np.int64)
        for some, words in self._draws(0):
            chosen = words[_TARGET] * size + (words[_FINE] * size >> 32) >> 32
            targets[some] = chosen + np.uint64(self.targets.start)
            delays[some] = np.floor(self.delays.at(words[_DELAY]) + 0.5)
        return row_numbers(self.starts) + np.int32(self.sources.start), targets, delays

    def drawn(self, name: str) -> NDArray[np.float64]:
        self._require_memory()
        values = np.empty(self.count)
        for some, words in self._draws(list(self.values).index(name)):
            values[some] = self.values[name].at(words[_VALUE])
        return np.floor(values + 0.5) if name in self._part.integers else values

    def listed(self, is_empty: bool) -> d.Synapses:
        """The part with its synapses written out, or with none, which does to check its code."""
        part, none = self._part, np.zeros(0, np.int32)
        sources, targets, delays = (none,) * 3 if is_empty else self.edges()
        drawn = {name: none if is_empty else self.drawn(name) for name in self.values}
        return replace(
            part,
            sources=sources,
            targets=targets,
            count=None,
            delay_ms=delays * self._dt_ms,
            state={name: drawn.get(name, x) for name, x in part.state.items()},
            parameters={name: drawn.get(name, x) for name, x in part.parameters.items()},
        )

    def _require_memory(self) -> None:
        what = f"drawing the {self.count:,} synapses of `{self._part.name}` on the host"
        require_memory(what, _HOST_BYTES * self.count)

    def _draws(self, call: int) -> Iterator[tuple[slice, NDArray[np.uint64]]]:
        for first in range(0, self.count, _AT_ONCE):
            synapses = np.arange(first, min(first + _AT_ONCE, self.count))
            rows = self.starts.searchsorted(synapses, "right") - 1
            counter = synapses - self.starts[rows], rows + self.sources.start, call, self.stream
            yield slice(first, first + _AT_ONCE), philox(counter, self.seed)


def projections_of(parts: Sequence[Any], seed: int, dt_ms: float) -> dict[d.Synapses, Projection]:
    drawn = (x for x in parts if isinstance(x, d.Synapses) and x.count is not None)
    return {part: Projection(part, number, seed, dt_ms) for number, part in enumerate(drawn)}


def _require_whole(what: str, given: d.Normal, quantiles: Quantiles) -> None:
    converted(what, np.array(quantiles.whole_range, float), np.int32)
    if given.sd < 0.5 and abs(round(given.mean) - given.mean) > 0.01 * abs(given.mean):
        raise InputError(
            f"{what} is among the `integers`, and rounding would move its mean from {given.mean:g} "
            f"towards {round(given.mean)}; give it in a smaller unit, and scale it where it is used"
        )


def _neurons(what: str, given: Any, population: Any) -> range:
    if not isinstance(population, d.Source):
        raise InputError(f"{what} need a population, not {population!r:.60}")
    is_run = isinstance(given, range) and given.step == 1
    if not is_run or not 0 <= given.start < given.stop <= population.size:
        raise InputError(
            f"with `count`, {what} is a range of one or more adjacent neurons within "
            f"range({population.size}), not {given if isinstance(given, range) else type(given)}"
        )
    return range(given.start, given.stop)
