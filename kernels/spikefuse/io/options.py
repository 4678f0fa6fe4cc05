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
    transmitter: Mapping[str, int] = field(default_factory=dict)  # name -> sign; others keep theirs
    unlabelled: int | None = None  # the sign of neurons without one, which by default excite
    delay: str | None = None  # in ms
    neurons: str | Path | None = None  # a list of all neurons, in their order
    only_listed: bool = False  # drop the connections of neurons that this list lacks
    signs: str | Path | None = None  # a table of each neuron's sign or transmitter
    labels: Sequence[str | Path] = ()  # further tables of neurons, as with their cell types
    id_column: str | None = None  # of all those files
    name_column: str | None = None  # in any of them, like the next
    type_column: str | None = None
    exact_ids: bool = False  # even those that look rounded, misspelt, or like a row of totals
    member: str | None = None  # of a zip file
    layout: Literal["edges", "matrix"] | None = None

    def __post_init__(self) -> None:
        one_table = isinstance(self.labels, str | Path)
        object.__setattr__(self, "labels", (self.labels,) if one_table else tuple(self.labels))
        if any(isinstance(x, str) for x in (self.inhibitory, *self.where.values())):
            raise FileError("`inhibitory` and each column of `where` take a list of values")
        if not isinstance(self.transmitter, Mapping):
            raise FileError("`transmitter` maps names to signs, as in {'GLUT': 1}")
        for sign in (*self.transmitter.values(), self.unlabelled or 0):
            if sign not in (1, -1, 0):
                raise FileError(f"a sign is 1, -1 or 0, not {sign!r:.60}")
        if not 0 <= self.min_synapses < float("inf"):
            raise FileError(f"`--min-synapses` is 0 or more, not {self.min_synapses}")
        if self.layout not in (None, "edges", "matrix"):
            raise FileError(f"`--layout` is `edges` or `matrix`, not `{self.layout}`")
        if is_none(self.sign) and (
            self.signs or self.overrides_signs or self.unlabelled is not None
        ):
            raise FileError(
                "`--sign none` says that there are no signs, but another option sets some"
            )
        if self.only_listed and not self.neurons:
            raise FileError("`--only-listed` needs the list, in `--neurons`")

    @property
    def overrides_signs(self) -> bool:
        return self.inhibitory is not None or bool(self.transmitter)

    @property
    def names_columns(self) -> bool:
        delay = self.delay and not is_none(self.delay)
        return bool(self.source or self.target or self.weight or self.where or delay)


def is_none(column: str | None) -> bool:
    return column is not None and column.lower() == NONE
