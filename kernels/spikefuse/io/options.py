"""What a user may say about a network file that the file does not say itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spikefuse.io.errors import FileError

NONE = "none"  # as a column: the file has no such column


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """A column goes by its name in any letter case, or by its number from 1."""

    source: str | None = None
    target: str | None = None
    weight: str | None = None
    sign: str | None = None  # in `signs` if that is given
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)  # column -> values to keep
    min_synapses: float = 0  # of a pair, once its rows are summed
    inhibitory: Sequence[str] | None = None  # transmitters; all others then excite
    neurons: str | Path | None = None  # a list of all neurons, in their order
    signs: str | Path | None = None  # a table of each neuron's sign or transmitter
    id_column: str | None = None  # of those two files
    member: str | None = None  # of a zip file
    layout: Literal["edges", "matrix"] | None = None

    def __post_init__(self) -> None:
        if any(isinstance(x, str) for x in (self.inhibitory, *self.where.values())):
            raise FileError("`inhibitory` and each column of `where` take a list of values")
        if not 0 <= self.min_synapses < float("inf"):
            raise FileError(f"`min_synapses` is 0 or more, not {self.min_synapses}")
        if self.layout not in (None, "edges", "matrix"):
            raise FileError(f"`layout` is `edges` or `matrix`, not `{self.layout}`")
        if self.signs and is_none(self.sign):
            raise FileError("`signs` gives signs, and `sign` says that there are none")

    @property
    def names_columns(self) -> bool:
        return bool(self.source or self.target or self.weight or self.where)


def is_none(column: str | None) -> bool:
    return column is not None and column.lower() == NONE
