"""Which columns hold signs or transmitters, and what their values mean."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.io import column_names
from spikefuse.io.column_names import name_key
from spikefuse.io.columns import Categorical
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.tables import Table

UNLABELLED, UNKNOWN = 2, 3  # beside the signs 1, -1 and 0
_SPELLINGS = {
    "ach": ("acetylcholine", "cholinergic", "chol"),
    "da": ("dopamine", "dopaminergic", "dop"),
    "gaba": ("gabaergic",),
    "glut": ("glutamate", "glutamatergic", "glu"),
    "gly": ("glycine", "glycinergic"),
    "hist": ("histamine", "histaminergic", "his", "ha"),
    "oct": ("octopamine", "octopaminergic", "oa"),
    "ser": ("serotonin", "serotonergic", "5ht", "5-ht"),
    "tyr": ("tyramine", "tyraminergic"),
    "excitatory": ("e", "exc", "ex", "excitation", "+"),
    "inhibitory": ("i", "inh", "inhibition", "-"),
    "": ("unknown", "unclear", "unk", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "?"),
}
_SHORT = {spelling: short for short, spellings in _SPELLINGS.items() for spelling in spellings}
# Glutamate and histamine inhibit, as they do in the fly's brain.
_TRANSMITTERS = dict.fromkeys(("ach", "da", "oct", "ser", "tyr"), 1)
_TRANSMITTERS |= dict.fromkeys(("gaba", "glut", "gly", "hist"), -1)
_SIGNS = {"excitatory": 1, "inhibitory": -1, "1": 1, "-1": -1, "0": 0}
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")
_OF_WEIGHTS = ["positive", "negative"]
_OF_THE_TARGET = r"post.*|target|tgt|dst|to|receptor|receiver|downstream"


class SignColumn(NamedTuple):
    name: str
    origin: str  # the option that gave its table; empty for the network's own file
    values: list[str]
    signs: NDArray[np.int8]  # of each value
    codes: NDArray[np.int32]  # each row's index into `values`

    @classmethod
    def of(cls, column: Categorical, options: ReadOptions, origin: str = "") -> "SignColumn":
        meanings = _meanings(column.name, set(map(canonical, column.values)), options)
        otherwise = UNKNOWN if options.inhibitory is None else 1
        signs = [_sign(canonical(value), meanings, otherwise) for value in column.values]
        return cls(column.name, origin, column.values, np.array(signs, np.int8), column.codes)

    @classmethod
    def of_weights(cls, name: str, weights: NDArray[np.float64]) -> "SignColumn":
        signs, codes = np.array([1, -1], np.int8), (weights < 0).astype(np.int32)
        return cls(name, "", _OF_WEIGHTS, signs, codes)

    @property
    def is_of_weights(self) -> bool:
        return self.values is _OF_WEIGHTS

    @property
    def title(self) -> str:
        return f"`{self.name}` of `{self.origin}`" if self.origin else f"`{self.name}`"


def canonical(value: object) -> str:
    """One spelling for each transmitter and sign."""
    text = str(value).strip().casefold().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"^(?:\+|(-)(?=1)|-)?([01])(?:[.,]0*)?$", r"\1\2", text)
    return _SHORT.get(text, text)


def is_known(name: str) -> bool:
    return canonical(name) in _TRANSMITTERS or canonical(name) in _SIGNS


def sign_candidates(table: Table, options: ReadOptions, categorical: Iterable[int]) -> list[int]:
    """The columns that may hold signs. Once they are read, `chosen_signs` judges their values."""
    if is_none(options.sign):
        return []
    if options.sign:
        index = table.at_most_one(table.lookup(options.sign), "--sign")
        return [] if index is None else [index]
    return sorted({*table.matching(column_names.SIGNS), *categorical})


def chosen_signs(columns: Collection[Categorical], options: ReadOptions) -> list[Categorical]:
    return [
        x
        for x in columns
        if options.sign or name_key(x.name) in column_names.SIGNS or holds_signs(x)
    ]


def is_of_the_target(name: str, target: str) -> bool:
    """Whether an edge list's column describes the target, whose transmitter is not the sign."""
    is_prefixed = len(name_key(target)) > 3 and name_key(name).startswith(name_key(target))
    return is_prefixed or any(re.fullmatch(_OF_THE_TARGET, part) for part in _name_parts(name))


def holds_signs(column: Categorical) -> bool:
    """Whether most of its labelled rows name a transmitter, or all of them excite or inhibit."""
    counted = zip(column.values, column.rows_by_value(), strict=True)
    labelled = [(value, rows) for value, rows in counted if rows and canonical(value)]
    naming = sum(rows for x, rows in labelled if not _TRANSMITTERS.keys().isdisjoint(_parts(x)))
    is_named = re.search(r"\bnt\b|transmitter", " ".join(_name_parts(column.name)))
    if not is_named and {x for x, _ in labelled if canonical(x) in _TRANSMITTERS} == {"DA"}:
        return False  # a class of the worm's motor neurons
    if naming and 2 * naming >= sum(rows for _, rows in labelled):
        return True
    words = {canonical(value) for value, _ in labelled}
    spelt_out = any(len(value) > 2 for value, _ in labelled)  # a lone `E` or `-` proves nothing
    return words <= {"excitatory", "inhibitory", "modulatory"} and (len(words) > 1 or spelt_out)


def _name_parts(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _parts(value: str) -> list[str]:
    """A neuron may release several transmitters."""
    return [canonical(part) for part in re.split(r"[,;/|+&]", value) if canonical(part)]


def _meanings(name: str, words: set[str], options: ReadOptions) -> dict[str, int]:
    meanings = {"": UNLABELLED} | _TRANSMITTERS | _SIGNS
    says_inhibitory = bool(re.search("inh|gaba", name_key(name)))
    says_excitatory = "exc" in name_key(name)
    if says_inhibitory != says_excitatory and "-1" not in words:  # yes or no, as `is_inh`
        yes = 1 if says_excitatory else -1
        meanings |= dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, -yes)
    if options.inhibitory is not None:
        given = set(map(canonical, options.inhibitory))
        are_codes = any(x.isdecimal() for x in given)
        meanings |= dict.fromkeys([*_TRANSMITTERS, *(("0", "-1") if are_codes else ())], 1)
        meanings |= dict.fromkeys(given, -1)
    return meanings | {canonical(name): sign for name, sign in options.transmitter.items()}


def _sign(value: str, meanings: dict[str, int], otherwise: int) -> int:
    if value in meanings:
        return meanings[value]
    signs = {meanings.get(part, otherwise) for part in _parts(value)}
    return signs.pop() if len(signs) == 1 else UNKNOWN
