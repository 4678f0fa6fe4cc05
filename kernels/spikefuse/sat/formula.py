"""A formula in conjunctive normal form, and the lists that a search walks."""

import functools
from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spikefuse.arguments import require_integer
from spikefuse.errors import InputError
from spikefuse.io.dimacs import MOST_VARIABLES, read_cnf


class Lists(NamedTuple):
    """In int32. Here a literal is twice its variable, counted from 0, plus 1 if it is negated."""

    clause_starts: Tensor
    literals: Tensor
    occurrence_starts: Tensor  # by literal
    occurrences: Tensor  # the clauses that hold it, in rising order


class Formula:
    """Clauses of any lengths, whose literals are 1, 2, ... or their negatives, as in DIMACS."""

    def __init__(self, clauses: Iterable[Iterable[int]], variables: int | None = None) -> None:
        given = variables is not None
        most = (
            require_integer("variables", variables, 0, MOST_VARIABLES) if given else MOST_VARIABLES
        )
        try:
            rows = [list(x) for x in (clauses.tolist() if isinstance(clauses, Tensor) else clauses)]
        except TypeError:
            raise InputError("`clauses` is a list of clauses, each a list of literals") from None
        numbers = []
        for place, clause in enumerate(rows):
            for x in clause:
                if (
                    isinstance(x, bool)
                    or not isinstance(x, Integral)
                    or not 0 < abs(int(x)) <= most
                ):
                    raise InputError(
                        f"clause {place} has {x!r:.40}, but a literal is a whole number from 1 "
                        f"to {most:,}, or its negative"
                    )
            numbers += [*clause, 0]
        flat = np.array(numbers, np.int32)
        self._keep(most if given else int(np.abs(flat).max(initial=0)), flat)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def clauses(self) -> list[list[int]]:
        literals = self.literals.tolist()
        return [literals[start:stop] for start, stop in pairwise(self.starts.tolist())]

    @functools.cached_property
    def empty_clauses(self) -> int:
        return int(np.count_nonzero(np.diff(self.starts) == 0))

    @functools.cached_property
    def longest_clause(self) -> int:
        """Of those in `lists`."""
        return int(np.diff(self.lists().clause_starts.numpy()).max(initial=0))

    def lists(self, device: torch.device | str = "cpu") -> Lists:
        """Without repeated literals, and without clauses that are empty or always true."""
        device = torch.device(device)
        if device not in self._lists:
            on_host = self._searchable() if device.type == "cpu" else self.lists()
            self._lists[device] = Lists(*(x.to(device) for x in on_host))
        return self._lists[device]

    def _keep(self, variables: int, numbers: NDArray[np.int32]) -> None:
        ends = np.flatnonzero(numbers == 0)
        self.variables = variables
        self.literals = numbers[numbers != 0]
        self.starts = np.concatenate([[0], ends - np.arange(len(ends))])
        self.literals.flags.writeable = self.starts.flags.writeable = False
        self._lists: dict[torch.device, Lists] = {}

    def _searchable(self) -> Lists:
        coded = 2 * (np.abs(self.literals) - 1) + (self.literals < 0)
        pairs = np.unique(np.repeat(np.arange(len(self)), np.diff(self.starts)) << 32 | coded)
        always_true = pairs[1:][pairs[1:] >> 1 == pairs[:-1] >> 1] >> 32
        pairs = pairs[~np.isin(pairs >> 32, always_true)]
        literals, owners = pairs & 0xFFFFFFFF, np.unique(pairs >> 32, return_inverse=True)[1]
        arrays = (
            _starts(np.bincount(owners)),
            literals,
            _starts(np.bincount(literals, minlength=2 * self.variables)),
            owners[np.argsort(literals, kind="stable")],
        )
        return Lists(*(torch.from_numpy(x.astype(np.int32)) for x in arrays))


def read_dimacs(path: str | Path, member: str | None = None) -> Formula:
    """`member` chooses among the files of a zip archive."""
    formula = Formula([])
    formula._keep(*read_cnf(path, member))
    return formula


def _starts(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([[0], np.cumsum(lengths)])
