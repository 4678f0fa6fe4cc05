"""A description's C code as a snippet: which variables it uses, and how."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikefuse.engine import program as p
from spikefuse.engine.arguments import c_type
from spikefuse.engine.variables import Variable
from spikefuse.errors import InputError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_DRAW = re.compile(r"\b(uniform|normal|poisson)\s*\(")
# The C library has these on the CPU. They ignore the seed, and `rand()` is not Brian's.
_UNSEEDED = re.compile(
    r"\b(s?rand(?:n|om)?(?:_r)?|[a-z]rand48(?:_r)?|arc4random\w*|time|clock(?:64)?)\s*\("
)
_DECIMAL = re.compile(r"(?<![\w.])((?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?![\w.])")
_NUMBER = re.compile(rf"{_DECIMAL.pattern}|[1-9]\d*")  # a leading 0 would make it octal
_TERM = rf"(?:{_NUMBER.pattern}|\w+)"
_INCREMENT = re.compile(
    rf"\s*(?P<variable>\w+)\s*(?P<signs>[-+]=\s*-?)\s*(?P<first>{_TERM})"
    rf"(?:\s*\*\s*(?P<second>{_TERM}))?\s*;?\s*"
)
_CHAINED = re.compile(r"(?<!<)<=?\s*\w+\s*<(?!<)|(?<![->])>=?\s*\w+\s*>(?!>)")
_ASSIGNMENT = re.compile(r"(?<![<>=!])=(?!=)")
_TICKS = 1024.0  # of a timed parameter's row, to which a time is rounded


@dataclass(frozen=True)
class Scope:
    """The names that some code sees: each variable with its index."""

    variables: Mapping[str, tuple[Variable, str]]
    clock: p.Clock
    real: Any
    derived: Mapping[str, str] = field(default_factory=dict)  # name -> its declaration
    hidden: Mapping[str, p.Access] = field(default_factory=dict)  # what those need
    refused: Mapping[str, str] = field(default_factory=dict)  # name -> why

    def snippet(self, what: str, code: str, result: str = "", after: str = "") -> p.Snippet:
        """With `result`, the code is an expression, whose value gets that name."""
        if not isinstance(code, str):
            raise InputError(f"{what} must be C code in a string, not {code!r:.60}")
        code = _COMMENT.sub(lambda x: " " + "\n" * x[0].count("\n"), code)
        words = dict.fromkeys(_WORD.findall(code))
        if reserved := [x for x in words if x.startswith("_")]:
            raise InputError(
                f"{what} uses `{reserved[0]}`, but names with _ in front are the engine's"
            )
        if refused := [x for x in words if x in self.refused]:
            raise InputError(f"{what} uses `{refused[0]}`, {self.refused[refused[0]]}")
        if unseeded := _UNSEEDED.search(code):
            raise InputError(
                f"{what} calls `{unseeded[1]}`, which does not follow from the seed; random "
                "numbers are `uniform()`, `normal()` and `poisson(mean)`, and the time is `t`"
            )
        if chained := _CHAINED.search(code):
            raise InputError(f"{what} has `{chained[0]}`, but C needs two comparisons joined by &&")
        if result and _ASSIGNMENT.search(code):
            raise InputError(f"{what} is an expression, and may not assign; == compares")
        lines = [f"using real = {c_type(self.real)};"]
        lines += [declaration for name, declaration in self.derived.items() if name in words]
        used = [name for name in words if name in self.variables]
        accesses = self._indices(used, "\n".join([*lines, after]))
        accesses.append(p.Access("dt", p.Array(np.array([self.clock.dt], self.real)), p.SCALAR))
        for name in used:
            accesses += self._accesses(what, name, code, lines)
        if noisy := bool(_DRAW.search(code)):
            code = _DRAW.sub(r"_noise.\1(", code)
        if self.real is np.float32:
            code = _DECIMAL.sub(r"\1f", code)
        place = re.sub(r"[^\w ]", "", what, flags=re.ASCII)
        body = f'\n#line 1 "{place}"\n{code.rstrip().rstrip(";") if result else code}\n'
        lines.append(f"const auto {result} = ({body});" if result else f"[&] {{{body};}}();")
        times = [p.Time("t", self.clock), p.Time("step", self.clock, in_steps=True)]
        return p.Snippet("\n".join([*lines, after]), accesses, times, noisy=noisy)

    def _indices(self, used: list[str], text: str) -> list[p.Access]:
        needed = {*_WORD.findall(text), *(self.variables[x][1] for x in used)}
        return [access for name, access in self.hidden.items() if name in needed]

    def _accesses(self, what: str, name: str, code: str, lines: list[str]) -> list[p.Access]:
        variable, index = self.variables[name]
        mode = _mode(name, code, variable.array.values.dtype.kind == "f")
        if mode != "read" and not variable.is_state:
            raise InputError(f"{what} changes the parameter `{name}`; put it into `state`")
        if not variable.rows:
            return [p.Access(name, variable.array, p.SCALAR if variable.is_scalar else index, mode)]
        columns = variable.array.size // variable.rows
        given = {"rows": variable.rows, "columns": columns, "tick": variable.every_ms / _TICKS}
        constants = [
            p.Access(f"_{key}_{name}", p.Array(np.array([x])), p.SCALAR) for key, x in given.items()
        ]
        column = 0 if variable.is_scalar else index
        place = f"{', '.join(x.name for x in constants)}, {_TICKS}, t, {column}"
        lines.append(f"const auto {name} = timed(_table_{name}, {place});")
        return [p.Access(f"_table_{name}", variable.array, p.TABLE), *constants]

    def increment(self, code: str) -> p.Increment | None:
        """If it adds or subtracts `a`, `-a` or `a * b`, of numbers and the synapses' parameters."""
        if not (found := _INCREMENT.fullmatch(_COMMENT.sub(" ", code))):
            return None
        target, index = self.variables.get(found["variable"], (None, ""))
        if target is None or index != p.HOME:
            return None
        weights: list[p.Array] = []
        factors: list[p.Array] = []
        for name in filter(None, found.group("first", "second")):
            variable, index = self.variables.get(name, (None, p.ELEMENT))
            if _NUMBER.fullmatch(name):
                factors.append(p.Array(np.array([name], self.real)))
            elif variable is None or variable.is_state or variable.rows or index != p.ELEMENT:
                return None
            else:
                (factors if variable.is_scalar else weights).append(variable.array)
        if len(weights) > 1 or len(factors) > 1:
            return None
        values = weights[0].values if weights else np.ones(1)
        sign, factor = (-1.0) ** found["signs"].count("-"), factors[0] if factors else None
        return p.Increment(
            target.array, lambda: values if sign > 0 else sign * values, weights, factor
        )


def added(code: str) -> tuple[str, str] | None:
    """The variable and the amount, if the code is no more than `variable += amount`."""
    found = _INCREMENT.fullmatch(_COMMENT.sub(" ", code))
    is_plain = found and not found["second"] and "-" not in found["signs"]
    return (found["variable"], found["first"]) if found and is_plain else None


def _mode(name: str, code: str, is_real: bool) -> Any:
    """A write that this misses does not compile, since the variable is then const."""
    word = rf"(?<![\w.]){name}\b"
    if not re.search(
        rf"{word}\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*{word}", code
    ):
        return "read"
    amount = "" if is_real else r"\s*\d+\s*(?:;|$)"  # a real one would be rounded otherwise
    statement = rf"(?:^|[;{{}})]|\belse\b)\s*{word}\s*[-+]={amount}"
    return "add" if len(re.findall(word, code)) == 1 and re.search(statement, code) else "write"
