"""The search in NumPy, for all walkers at once: the reference for the kernels' every flip.

It keeps no break counts but finds them anew, and its tables are padded to the longest list.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spikefuse.sat.formula import Formula
from spikefuse.sat.rules import BREAK_CLASSES, Rule, WalkSat, probsat_weights
from spikefuse.stepping.memory import require_memory

Array = NDArray[Any]


class PlainWalkers:
    def __init__(
        self,
        formula: Formula,
        count: int,
        seed: int,
        rule: Rule,
        restart_flips: int,
        keep_going: bool,
    ) -> None:
        starts, literals, occurrence_starts, occurrences = (x.numpy() for x in formula.lists())
        clauses, self._variables = len(starts) - 1, formula.variables
        require_memory("the plain search", count * (12 * clauses + 10 * formula.variables))
        # Padding is a false literal of one more variable, and one more clause that stays true.
        self._literals = _padded(starts, literals, 2 * formula.variables, 0)
        self._occurrences = _padded(occurrence_starts, occurrences, clauses, 2)
        self._rule, self._restart_flips, self._keep_going = rule, restart_flips, keep_going
        self._weights = np.array(probsat_weights(formula.longest_clause))
        self._keys = _draw(np.array([seed], np.uint64), np.arange(count))

        self.values, self.best = np.zeros((2, count, formula.variables + 1), bool)
        self._true, self._list, self._place = np.zeros((3, count, clauses + 1), np.int32)
        self.flips, self.false_count, self.models, self._starts, self._age = np.zeros(
            (5, count), int
        )
        self.fewest_false = np.full(count, clauses + 1)
        self._restart(everyone := np.arange(count))
        self._note(everyone)

    def advance(self, until: int, stop_at_model: bool) -> None:
        while not (stop_at_model and self.models.any()):
            going = (self.flips < until) & ((self.false_count > 0) | self._keep_going)
            if not going.any():
                return
            afresh = (self.false_count == 0) | (self._age == self._restart_flips)
            self._flip(np.flatnonzero(going & ~afresh))
            self._restart(np.flatnonzero(going & afresh))
            self.flips += going
            self._note(np.flatnonzero(going))

    def counter(self, name: str) -> Tensor:
        return torch.from_numpy(getattr(self, name))

    def assignments(self, best: bool, walkers: slice) -> Tensor:
        return torch.tensor((self.best if best else self.values)[walkers, :-1])

    def _note(self, walkers: Array) -> None:
        better = walkers[self.false_count[walkers] < self.fewest_false[walkers]]
        self.best[better], self.fewest_false[better] = self.values[better], self.false_count[better]
        self.models[walkers] += self.false_count[walkers] == 0

    def _restart(self, walkers: Array) -> None:
        variables = np.arange(self._variables, dtype=np.uint64)
        keys = _draw(~self._keys[walkers], self._starts[walkers])
        self.values[walkers, :-1] = _draw(keys[:, None], variables // 32) >> variables % 32 & 1
        self._starts[walkers] += 1
        self._age[walkers] = 0
        for walker in walkers:
            true = (self.values[walker, self._literals // 2] != self._literals % 2).sum(1)
            false = np.flatnonzero(true == 0)
            self._true[walker], self.false_count[walker] = np.append(true, 2), len(false)
            self._list[walker, : len(false)], self._place[walker, false] = false, range(len(false))

    def _flip(self, walkers: Array) -> None:
        literals = self._choose(walkers)
        self.values[walkers, literals // 2] ^= True
        self._age[walkers] += 1
        rows, gaining, losing = walkers[:, None], *self._occurrences[[literals, literals ^ 1],]
        made, broken = self._true[rows, gaining] == 0, self._true[rows, losing] == 1
        self._true[rows, gaining] += 1
        self._true[rows, losing] -= 1
        self._true[:, -1] = 2
        for slot in np.flatnonzero(made.any(0)):
            who, clause = walkers[made[:, slot]], gaining[made[:, slot], slot]
            self.false_count[who] -= 1
            self._put(who, self._list[who, self.false_count[who]], self._place[who, clause])
        for slot in np.flatnonzero(broken.any(0)):
            who = walkers[broken[:, slot]]
            self._put(who, losing[broken[:, slot], slot], self.false_count[who])
            self.false_count[who] += 1

    def _put(self, walkers: Array, clauses: Array, places: Array) -> None:
        self._list[walkers, places], self._place[walkers, clauses] = clauses, places

    def _choose(self, walkers: Array) -> Array:
        """For each, the literal that its flip makes true."""
        draws = _draw(self._keys[walkers], self.flips[walkers])
        high, low = (draws >> 32).astype(int), (draws & 0xFFFFFFFF).astype(int)
        literals = self._literals[self._list[walkers, self.false_count[walkers] * high >> 32]]
        real = literals < 2 * self._variables
        cells = self._occurrences[literals ^ 1] + (walkers * self._true.shape[1])[:, None, None]
        breaks = np.count_nonzero(self._true.take(cells) == 1, axis=2)
        if isinstance(self._rule, WalkSat):
            least = breaks.min(1, where=real, initial=2**31, keepdims=True)
            noisy = (least > 0) & (low[:, None] & 0xFFFF < self._rule.odds)
            weights = (breaks == least) | noisy
        else:
            weights = self._weights[np.minimum(breaks, BREAK_CLASSES - 1)]
        sums = np.cumsum(weights * real, axis=1)
        passed = (sums <= (sums[:, -1:] * low[:, None] >> 32)).sum(1)
        chosen: Array = literals[np.arange(len(walkers)), passed]
        return chosen


def _draw(key: Array, n: Array) -> Array:
    """As in walk.h."""
    x = key + (n.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    mixed: Array = x ^ x >> 31
    return mixed


def _padded(starts: Array, items: Array, filler: int, more_rows: int) -> Array:
    lengths = np.append(np.diff(starts), [0] * more_rows)
    shape = (len(lengths), int(lengths.max(initial=1)))
    require_memory("the plain search", 9 * shape[0] * shape[1])
    table = np.full(shape, filler)
    table[np.arange(shape[1]) < lengths[:, None]] = items
    return table
