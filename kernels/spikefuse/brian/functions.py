"""The functions that a Brian expression calls: its own, timed arrays, binomials and the user's."""

import hashlib
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from brian2 import BinomialFunction, TimedArray
from brian2.core.functions import DEFAULT_FUNCTIONS
from brian2.input.timedarray import _find_K
from brian2.utils.stringtools import deindent, word_substitute

from spikefuse.brian.expressions import Call, Kind, Value, common, whole_steps
from spikefuse.engine.arguments import stored_type

_BUILT_IN = {id(function): name for name, function in DEFAULT_FUNCTIONS.items()}
_RANDOM = ("rand", "randn", "poisson")
_MOST_MEAN = 30  # of one part of a binomial draw
_RENAMED = {"arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_KINDS = {"boolean": Kind.BOOL, "integer": Kind.INTEGER}
_DRAWS = """engine::Noise* _noise;
double _rand(int) { return _noise->uniform(); }
double _randn(int) { return _noise->normal(); }
int _poisson(double mean, int) { return _noise->poisson(mean); }"""
# What a user's C++ may expect of Brian's, under the names that it has there.
_HELPERS = {
    "clip": "template <class T> T _clip(T x, double a, double b) { return engine::clip(x, a, b); }",
    "sign": "template <class T> int _sign(T x) { return engine::sign(x); }",
    "abs": "template <class T> T _brian_abs(T x) { return x < 0 ? -x : x; }",
    "int": "template <class T> int int_(T x) { return int(x); }",
    "exprel": "inline double _exprel(double x) { return engine::exprel(x); }",
    "timestep": "inline int64_t _timestep(double t, double dt) { return engine::steps_of(t, dt); }",
}


def is_pure_built_in(function: Any) -> bool:
    return _BUILT_IN.get(id(function), "rand") not in _RANDOM


@dataclass
class Functions:
    """Of one snippet. `constant` and `table` make a value or an array an argument of the kernel."""

    owner: Any
    on_gpu: bool
    constant: Callable[[Any], str]
    table: Callable[[Any], str]
    support: list[str] = field(default_factory=list)
    noisy: bool = False

    def call(self, name: str, function: Any) -> Call:
        if id(function) in _BUILT_IN:
            return lambda arguments: self._built_in(_BUILT_IN[id(function)], arguments)
        if isinstance(function, TimedArray):
            return lambda arguments: self._timed(function, arguments)
        if isinstance(function, BinomialFunction):
            return lambda _: self._binomial(function)
        return lambda arguments: self._users(name, function, arguments)

    def _built_in(self, name: str, arguments: Sequence[Value]) -> Value:
        self.noisy |= name in _RANDOM
        match name:
            case "rand":
                return Value("_noise.uniform()", Kind.DOUBLE)  # as a float32 it could be 1
            case "randn":
                return Value("double(_noise.normal())", Kind.CONSTANT)
            case "poisson":
                return Value(f"_noise.poisson({arguments[0].text})", Kind.INTEGER)
            case "timestep":
                return whole_steps(arguments)
            case "int" if arguments[0].kind is Kind.INTEGER:
                return arguments[0]
            case "int":
                return Value(f"int({arguments[0].text})", Kind.INTEGER)
            case "sign":
                return Value(f"sign({arguments[0].text})", Kind.INTEGER)
            case "abs" if arguments[0].kind <= Kind.INTEGER:
                return Value(f"llabs({arguments[0].text})", Kind.INTEGER)
            case "clip":
                texts, kind = common(arguments)
                first = arguments[0].real() if kind > Kind.INTEGER else arguments[0]
                return Value(f"clip({first.text}, {texts[1]}, {texts[2]})", first.kind)
        text, kind = arguments[0].real()
        return Value(f"{'fabs' if name == 'abs' else _RENAMED.get(name, name)}({text})", kind)

    def _timed(self, array: Any, arguments: Sequence[Value]) -> Value:
        parts = _find_K(self.owner.clock.dt_, array.dt)
        rows, columns = array.values.shape[0], array.values[:1].size
        given = [
            self.table(array.values),
            *map(self.constant, (rows, columns, array.dt / parts, float(parts))),
        ]
        column = arguments[1].text if len(arguments) > 1 else "0"
        return Value(f"timed({', '.join(given)}, {arguments[0].text}, {column})", Kind.CONSTANT)

    def _binomial(self, function: Any) -> Value:
        """Brian keeps the parameters only in the closure of its NumPy version."""
        self.noisy = True
        given = inspect.getclosurevars(function.implementations["numpy"].get_code(None)).nonlocals
        if "loc" in given:
            mean, spread = (self.constant(float(given[x])) for x in ("loc", "scale"))
            return Value(f"({mean} + {spread} * _noise.normal())", Kind.CONSTANT)
        tries, odds = int(given["n"]), float(given["p"])
        if not 0 <= odds <= 1:
            raise ValueError(f"`{function.name}` has the probability {odds:g}")
        rare = min(odds, 1 - odds)
        part = max(1, tries if rare * tries <= _MOST_MEAN else int(_MOST_MEAN / rare))
        parts = -(-tries // part)
        last = tries - (parts - 1) * part
        none, last_none = (float(np.exp(x * np.log1p(-rare))) for x in (part, last))
        constants = map(self.constant, (parts, part, none, last, last_none, rare / (1 - rare)))
        count = f"_noise.binomial({', '.join(constants)})"
        base, sign = map(self.constant, (0, 1) if odds <= 0.5 else (tries, -1))
        return Value(f"({base} + {sign} * {count})", Kind.INTEGER)

    def _users(self, name: str, function: Any, arguments: Sequence[Value]) -> Value:
        """Code that draws or reads tables becomes members of a struct, which carries those."""
        found = _Definitions()
        called = self._define(name, function, found)
        texts = [x.text for x in arguments] + ["_idx"] * bool(function.auto_vectorise)
        code = "\n".join(found.code)
        if found.tables or found.draws:
            self.noisy |= found.draws
            members = [
                f"const {stored_type(x.dtype)}* _namespace{key};" for key, x in found.tables.items()
            ]
            code = re.sub(r"\bstatic\b(?!\s+const)", "", code)
            code = "\n".join(["struct Call {", *members, _DRAWS * found.draws, code, "};"])
            given = [*map(self.table, found.tables.values()), *["&_noise"] * found.draws]
            called = f"Call{{{', '.join(given)}}}.{called}"
        space = f"given_{hashlib.sha256(code.encode()).hexdigest()[:16]}"
        self.support += [*found.macros, f"namespace {space} {{\n{code}\n}}"]
        kind = _KINDS.get(function._return_type, Kind.CONSTANT)
        if function._return_type == "highest":
            kind = common(arguments)[1]
        # A function without code is one of the C library's, or a macro.
        scope = (
            f"{space}::"
            if re.search(
                rf"\b{re.escape(called.rpartition('.')[2])}\s*\(", re.sub(r"(?m)^\s*#.*", "", code)
            )
            else ""
        )
        return Value(f"{scope}{called}({', '.join(texts)})", kind)

    def _define(self, name: str, function: Any, found: "_Definitions") -> str:
        """Returns its name in C++."""
        if (built_in := _BUILT_IN.get(id(function))) is not None:
            found.draws |= built_in in _RANDOM
            found.add(_HELPERS.get(built_in, ""))
            return (
                f"_{built_in}"
                if built_in in _RANDOM
                else function.implementations["cpp"].name or built_in
            )
        implementation = self._implementation(name, function)
        options = implementation.compiler_kwds
        if refused := [
            key for key in options.keys() - {"headers", "define_macros"} if options[key]
        ]:
            raise NotImplementedError(
                f"the function `{name}` with the compiler option `{refused[0]}`"
            )
        found.macros += [
            f"#define {key} {value}" for key, value in options.get("define_macros", ())
        ]
        found.macros += [f"#include {header}" for header in options.get("headers", ())]
        names = {
            key: self._define(key, x, found)
            for key, x in (implementation.dependencies or {}).items()
        }
        for key, values in (implementation.get_namespace(self.owner) or {}).items():
            if not np.ndim(values):
                raise NotImplementedError(f"the function `{name}` with a scalar in its namespace")
            found.tables[key] = values
        code = implementation.get_code(self.owner) or {}
        code = {"support_code": word_substitute(code, names)} if isinstance(code, str) else code
        found.macros.append(deindent(code.get("hashdefine_code", "")))
        found.add(deindent(code.get("support_code", "")))
        return str(implementation.name or name)

    def _implementation(self, name: str, function: Any) -> Any:
        for target in ("cuda", "cpp") if self.on_gpu else ("cpp",):
            try:
                return function.implementations[target]
            except KeyError:
                continue
        raise NotImplementedError(
            f"the function `{name}`, which has no C++ version; "
            "add one with @implementation('cpp', ...)"
        )


@dataclass
class _Definitions:
    code: list[str] = field(default_factory=list)
    macros: list[str] = field(default_factory=list)
    tables: dict[str, Any] = field(default_factory=dict)
    draws: bool = False

    def add(self, code: str) -> None:
        if code and code not in self.code:
            self.code.append(code)
