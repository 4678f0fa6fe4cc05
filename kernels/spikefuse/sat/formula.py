"""A formula in conjunctive normal form, and the lists that a search walks."""

import functools
import operator
import struct
from array import array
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
from spikefuse.stepping.memory import read_only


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
        numbers: list[Any] = []
        ends = []
        try:
            for clause in clauses.tolist() if isinstance(clauses, Tensor) else clauses:
                numbers.extend(clause)
                ends.append(len(numbers))
                numbers.append(0)
        except TypeError:
            raise InputError("`clauses` is a list of clauses, each a list of literals") from None
        quick = _packed(numbers, len(ends), most)
        packed, highest = quick or _checked(numbers, ends, most)
        self._keep(most if given else highest, len(ends), packed)

    def __len__(self) -> int:
        return self._count

    def address(self) -> int:
        """Of the literals in int32, with a 0 after each clause."""
        return self._numbers.buffer_info()[0]

    @functools.cached_property
    def literals(self) -> NDArray[np.int32]:
        numbers = np.asarray(self._numbers)
        return read_only(numbers[numbers != 0])

    @functools.cached_property
    def starts(self) -> NDArray[np.int64]:
        ends = np.flatnonzero(np.asarray(self._numbers) == 0)
        return read_only(np.concatenate([[0], ends - np.arange(len(ends))]))

    def clauses(self) -> list[list[int]]:
        literals = self.literals.tolist()
        return [literals[start:stop] for start, stop in pairwise(self.starts.tolist())]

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

    def _keep(self, variables: int, count: int, packed: bytes) -> None:
        self.variables, self._count, self._numbers = variables, count, array("i", packed)
        self.literal_count = len(self._numbers) - count
        numbers = np.frombuffer(bytes(4) + packed, np.int32)  # an empty clause is a 0 after a 0
        self.empty_clauses = len(self._numbers) - int(np.count_nonzero(numbers[1:] | numbers[:-1]))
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
    variables, numbers = read_cnf(path, member)
    formula._keep(variables, int(np.count_nonzero(numbers == 0)), numbers.tobytes())
    return formula


def _packed(numbers: list[Any], clauses: int, most: int) -> tuple[bytes, int] | None:
    """In int32, with the highest variable, if all are valid and of Python's own `int`.

    A loop over the literals would take longer than the search of an easy formula.
    """
    if operator.countOf(map(type, numbers), int) < len(numbers):
        return None
    try:
        packed = struct.pack(f"{len(numbers)}i", *numbers)
    except struct.error:
        return None
    sizes = np.abs(np.frombuffer(packed, np.int32)).view(np.uint32)  # -2**31 has no opposite
    highest = int(sizes[sizes.argmax()]) if numbers else 0
    is_valid = highest <= most and np.count_nonzero(sizes) == len(numbers) - clauses
    return (packed, highest) if is_valid else None


def _checked(numbers: list[Any], ends: list[int], most: int) -> tuple[bytes, int]:
    """As `_packed`, for integers of any type, and it names the first that is not valid."""
    for place, (before, end) in enumerate(pairwise([-1, *ends])):
        for x in numbers[before + 1 : end]:
            if isinstance(x, bool) or not isinstance(x, Integral) or not 0 < abs(int(x)) <= most:
                raise InputError(
                    f"clause {place} has {x!r:.40}, but a literal is a whole number from 1 "
                    f"to {most:,}, or its negative"
                )
    flat = np.array(numbers, np.int32)
    return flat.tobytes(), int(np.abs(flat).max())


def _starts(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([[0], np.cumsum(lengths)])
