"""Formulas in DIMACS CNF, as SATLIB and the SAT competitions publish them."""

import codecs
import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikefuse.io.errors import FileError, naming
from spikefuse.io.files import read_content

MOST_BYTES = 1 << 28
MOST_VARIABLES = 1 << 26
_HEADER = re.compile(rb"p\s+cnf\s+(\d{1,18})\s+(\d{1,18})", re.IGNORECASE)
_LITERAL = re.compile(rb"0{1,18}|[-+]?0{0,18}[1-9]\d{0,17}")


class Cnf(NamedTuple):
    variables: int
    numbers: NDArray[np.int32]  # the literals, with a 0 after each clause


def read_cnf(path: str | Path, member: str | None = None) -> Cnf:
    with naming(path):
        data = read_content(Path(path), member, MOST_BYTES).data
        return _parsed(data.removeprefix(codecs.BOM_UTF8))


def _parsed(data: bytes) -> Cnf:
    if b"\0" in data[:64]:
        raise FileError("neither ASCII or UTF-8 text, nor such text in gzip, bzip2 or xz")
    variables, promised, numbers = -1, 0, array("i")
    for number, line in enumerate(map(bytes.strip, data.splitlines()), 1):
        if line.startswith(b"%"):  # SATLIB's trailer, whose 0 is no clause
            break
        if line[:1] in (b"", b"c", b"C"):
            continue
        try:
            if variables < 0:
                variables, promised = _header(line)
            else:
                numbers.extend([_literal(word, variables) for word in line.split()])
        except FileError as error:
            raise FileError(f"line {number}: {error}") from None
    if variables < 0:
        raise FileError("there is no line `p cnf VARIABLES CLAUSES`")
    if numbers and numbers[-1]:  # the format lets the last clause end with the file
        numbers.append(0)
    if (found := numbers.count(0)) != promised:
        raise FileError(f"the header promises {promised:,} clauses, but there are {found:,}")
    return Cnf(variables, np.array(numbers, np.int32))


def _header(line: bytes) -> tuple[int, int]:
    if not (header := _HEADER.fullmatch(line)):
        raise FileError(
            f"expected `p cnf VARIABLES CLAUSES` or a comment with `c`, not {_shown(line)}"
        )
    if int(header[1]) > MOST_VARIABLES:
        raise FileError(f"{int(header[1]):,} variables are above the limit of {MOST_VARIABLES:,}")
    return int(header[1]), int(header[2])


def _literal(word: bytes, variables: int) -> int:
    if not _LITERAL.fullmatch(word):
        raise FileError(f"{_shown(word)} is not a literal, which is a whole number between spaces")
    if abs(literal := int(word)) > variables:
        raise FileError(f"the literal {literal} is beyond the header's {variables:,} variables")
    return literal


def _shown(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace"))
