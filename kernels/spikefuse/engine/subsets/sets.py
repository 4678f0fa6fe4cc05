"""Many lists of neurons in one ascending array of keys, each `list << 32 | neuron`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine.circuits import Condition
from spikefuse.engine.circuits.delivery import DRIVEN, ODDS_SHIFT, SILENCED
from spikefuse.stepping.events import LOW_HALF
from spikefuse.stepping.rows import members, starts_of

Integers = NDArray[np.int64]


def keys_of(lists: Any, neurons: Any) -> Integers:
    keys: Integers = np.asarray(lists, np.int64) << 32 | np.asarray(neurons, np.int64)
    return keys


def _starts(keys: Integers, count: int) -> Integers:
    return keys.searchsorted(np.arange(count + 1) << 32)


def _lists(keys: Integers, starts: Integers, which: Integers) -> tuple[Integers, Integers]:
    """The keys of those lists, numbered anew, and where they were."""
    places = members(starts, which)
    shifts = (np.arange(len(which)) - which << 32).repeat(starts[which + 1] - starts[which])
    return keys[places] + shifts, places


def _firsts(keys: Integers) -> Integers:
    """Of each run of equal keys."""
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(is_first)


def distinct(keys: Integers) -> Integers:
    keys = np.sort(keys)
    return keys[_firsts(keys)]


@dataclass(frozen=True)
class Conditions:
    """The driven and silenced neurons of `count` conditions."""

    count: int
    keys: Integers
    roles: Integers  # as in batch.h

    @classmethod
    def of(cls, conditions: Sequence[Condition]) -> "Conditions":
        keys, roles = [], []
        for number, x in enumerate(conditions):
            keys += [keys_of(number, x.driven), keys_of(number, x.silenced)]
            roles += [x.odds << ODDS_SHIFT | DRIVEN, np.full(len(x.silenced), SILENCED)]
        return cls._merged(len(conditions), np.concatenate(keys), np.concatenate(roles))

    @classmethod
    def variants(cls, base: Condition, neurons: Integers, odds: int | None) -> "Conditions":
        """Each also drives one neuron with those odds, or silences it if they are None."""
        numbers, one = np.arange(len(neurons)), cls.of([base])
        keys = keys_of(numbers[:, None], one.keys)
        role = SILENCED if odds is None else odds << ODDS_SHIFT | DRIVEN
        kept = -1 if odds is None else SILENCED
        roles = np.where(one.keys == neurons[:, None], one.roles & kept, one.roles)
        return cls._merged(
            len(neurons),
            np.concatenate([keys.ravel(), keys_of(numbers, neurons)]),
            np.concatenate([roles.ravel(), np.full(len(neurons), role)]),
        )

    @classmethod
    def _merged(cls, count: int, keys: Integers, roles: Integers) -> "Conditions":
        order = keys.argsort(kind="stable")
        firsts = _firsts(keys[order])
        return cls(count, keys[order[firsts]], np.bitwise_or.reduceat(roles[order], firsts))

    @functools.cached_property
    def starts(self) -> Integers:
        return _starts(self.keys, self.count)

    def __getitem__(self, number: int) -> Condition:
        own = slice(self.starts[number], self.starts[number + 1])
        neurons, roles = (self.keys[own] & LOW_HALF).astype(np.int32), self.roles[own]
        driven = roles & DRIVEN > 0
        return Condition(
            neurons[driven], roles[driven] >> ODDS_SHIFT, neurons[roles & SILENCED > 0]
        )


@dataclass(frozen=True)
class Sets:
    """Each holds the neurons that are stepped in some trials of one condition."""

    condition: Integers
    keys: Integers
    runs: Integers  # keys too, of the trials' numbers
    spent: NDArray[Any]  # of what its search may cost

    @classmethod
    def first(cls, conditions: Conditions, trials: int, most_trials: int, guess: Any) -> "Sets":
        """They hold the driven neurons, and those of the guess."""
        numbers = np.arange(conditions.count)
        driven = conditions.keys[conditions.roles & DRIVEN > 0]
        keys = np.sort(np.append(keys_of(numbers[:, None], guess), driven), kind="stable")
        runs = keys_of(numbers[:, None], np.arange(trials)).ravel()
        whole = cls(numbers, keys[_firsts(keys)], runs, np.zeros(len(numbers)))
        return whole.divided(-(-whole.trials // most_trials))

    @classmethod
    def joined(cls, parts: Sequence["Sets"]) -> "Sets":
        if len(parts) == 1:
            return parts[0]
        shifts = starts_of(np.array([len(x) for x in parts]))[:-1] << 32
        moved = (
            (x.condition, x.keys + y, x.runs + y, x.spent)
            for x, y in zip(parts, shifts, strict=True)
        )
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def __len__(self) -> int:
        return len(self.condition)

    @functools.cached_property
    def starts(self) -> Integers:
        return _starts(self.keys, len(self))

    @functools.cached_property
    def sizes(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    @functools.cached_property
    def run_starts(self) -> Integers:
        return _starts(self.runs, len(self))

    @functools.cached_property
    def trials(self) -> Integers:
        return self.run_starts[1:] - self.run_starts[:-1]

    def places(self, trials: int) -> Integers:
        """Of each run, among all the trials of all conditions."""
        places: Integers = self.condition[self.runs >> 32] * trials + (self.runs & LOW_HALF)
        return places

    def where(self, chosen: NDArray[np.bool_]) -> "Sets":
        return self if chosen.all() else self.taken(np.flatnonzero(chosen))

    def taken(self, which: Integers) -> "Sets":
        if not len(which):
            return Sets(which, which, which, which)
        (keys, _), (runs, _) = (
            _lists(*x, which) for x in ((self.keys, self.starts), (self.runs, self.run_starts))
        )
        return Sets(self.condition[which], keys, runs, self.spent[which])

    def divided(self, parts: Integers) -> "Sets":
        """Each one's trials are shared evenly among that many copies of it."""
        if (parts == 1).all():
            return self
        which, _, trials = self.shares(parts).T
        runs = keys_of(np.arange(len(which)).repeat(trials), self.runs & LOW_HALF)
        keys, _ = _lists(self.keys, self.starts, which)
        return Sets(self.condition[which], keys, runs, self.spent[which])

    def shares(self, parts: Integers) -> Integers:
        """Of each one's runs in that many parts: rows of the set, the first run and the runs."""
        which = np.arange(len(parts)).repeat(parts)
        rank = np.arange(len(which)) - starts_of(parts)[which]
        first, end = ((rank + x) * self.trials[which] // parts[which] for x in (0, 1))
        return np.stack([which, self.run_starts[which] + first, end - first], axis=1)

    def grown(self, keys: Integers) -> "Sets":
        """By ascending keys that it lacks."""
        if not len(keys):
            return self
        return replace(self, keys=np.sort(np.append(self.keys, keys), kind="stable"))

    def roles(self, conditions: Conditions) -> Integers:
        """Of each member."""
        keys, places = _lists(conditions.keys, conditions.starts, self.condition)
        found = self.keys.searchsorted(keys)
        is_member = np.append(self.keys, -1)[found] == keys
        roles = np.zeros(len(self.keys), np.int64)
        roles[found[is_member]] = conditions.roles[places[is_member]]
        return roles


class Counts(NamedTuple):
    """For each condition and neuron, the sum over trials of its spikes, and of their squares."""

    keys: Integers
    spikes: Integers
    squares: NDArray[np.float64]

    def where(self, chosen: NDArray[np.bool_]) -> "Counts":
        return Counts(self.keys[chosen], self.spikes[chosen], self.squares[chosen])

    @classmethod
    def summed(cls, parts: Sequence["Counts"]) -> "Counts":
        """The keys then ascend."""
        none = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        keys, spikes, squares = map(np.concatenate, zip(none, *parts, strict=True))
        order = keys.argsort(kind="stable")
        firsts = _firsts(keys := keys[order])
        return cls(keys[firsts], *(np.add.reduceat(x[order], firsts) for x in (spikes, squares)))
