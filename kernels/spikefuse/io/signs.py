"""Signs, from numbers or from the names of transmitters."""

import numpy as np
from numpy.typing import NDArray

from spikefuse.io import names
from spikefuse.io.cells import distinct, text
from spikefuse.io.errors import FileError, listed
from spikefuse.io.options import ReadOptions, is_none
from spikefuse.io.tables import Column, Table

_SHORT = {"acetylcholine": "ach", "dopamine": "da", "glutamate": "glut", "glu": "glut"}
_SHORT |= {"histamine": "hist", "octopamine": "oct", "serotonin": "ser", "5ht": "ser"}
_SHORT |= {"1.0": "1", "+1": "1", "-1.0": "-1", "1,0": "1", "-1,0": "-1", "0.0": "0"}
_SHORT |= dict.fromkeys(("unknown", "unclear", "unk", "na", "n/a", "nan", "none", "null"), "")
# Glutamate inhibits, as it does in the fly's brain.
_INHIBITORY = {"gaba", "glut", "-1", "-", "i", "inh", "inhibitory"}
_EXCITATORY = {"ach", "da", "oct", "ser", "1", "+", "e", "exc", "excitatory", ""}


def sign_column(table: Table, options: ReadOptions) -> int | None:
    if is_none(options.sign):
        return None
    if options.sign:
        return table.find(options.sign, "sign")
    return table.only(table.among(names.SIGNS), "sign")


def read_signs(column: Column, name: str, options: ReadOptions) -> tuple[NDArray[np.int8], str]:
    """Each row's sign, and a note on how they were read."""
    values, places = distinct(text(column))
    cells = values.to_pylist()
    words = [_word(cell) for cell in cells]
    if options.inhibitory is None:
        inhibitory, excitatory = _meanings(name)
        if unknown := [x for x in cells if _word(x) not in inhibitory | excitatory]:
            raise FileError(
                f"`{name}` has {listed(unknown)}, whose sign is not known; "
                "list all that inhibit in `inhibitory`, or set `sign` to `none`"
            )
    else:
        inhibitory = set(map(_word, options.inhibitory))
        if slips := inhibitory - {*words, *_SHORT.values(), *_INHIBITORY}:
            raise FileError(
                f"`inhibitory` has {listed(sorted(slips))}, but `{name}` has only {listed(cells)}"
            )
    negative = sorted(cell for cell in cells if _word(cell) in inhibitory)
    meaning = f"negative for {listed(negative)}" if negative else "all of them positive"
    note = f"signs from `{name}`, {meaning}"
    if blank := int(np.array([not word for word in words])[places].sum()):
        note += f"; {blank:,} of its {len(places):,} rows have no value"
    return np.array([-1 if word in inhibitory else 1 for word in words], np.int8)[places], note


def _meanings(name: str) -> tuple[set[str], set[str]]:
    """The words that inhibit and those that excite. What yes means depends on the column's name."""
    yes, no = {"true", "yes", "1"}, {"false", "no", "0"}
    says_inhibitory, says_excitatory = ("inh" in name.casefold()), ("exc" in name.casefold())
    if says_inhibitory and not says_excitatory:
        return yes, no | {""}
    if says_excitatory and not says_inhibitory:
        return _INHIBITORY | no, _EXCITATORY | yes
    return _INHIBITORY, _EXCITATORY


def _word(cell: str) -> str:
    word = str(cell).strip().casefold()
    return _SHORT.get(word, word)
