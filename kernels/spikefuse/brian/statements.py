"""A code object's statements as a snippet of the engine."""

import ast
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from brian2.core.functions import Function
from brian2.core.variables import ArrayVariable, Constant
from brian2.parsing.rendering import NumpyNodeRenderer
from brian2.utils.stringtools import get_identifiers

from spikefuse.brian.expressions import Kind, Value, binary, kind_of, render
from spikefuse.brian.functions import Functions, is_pure_built_in
from spikefuse.brian.memory import Memory
from spikefuse.engine import program as p
from spikefuse.engine.arguments import c_type

_SUMS = {"+=": ast.Add, "-=": ast.Sub}


class Translation:
    """`home` has Brian's names for the index that leads to an element's own place."""

    def __init__(self, code: Any, memory: Memory, home: Iterable[str] = ()) -> None:
        self._variables, self._indices = code.variables, code.variable_indices
        self._memory, self._home = memory, set(home)
        self._conditions = code.statements.get_conditional_write_vars()
        self._functions = Functions(code.owner, memory.on_gpu, self._constant, self._table)
        self._values: dict[str, Value] = {}
        self._accesses: dict[str, p.Access] = {}
        self._times: list[p.Time] = []
        self._called: dict[str, str] = {}  # the name of each call whose value still holds
        self._calls: list[str] = []  # new ones, which go before the next statement
        self._numbers = itertools.count()
        self._known: dict[str, Any] = {}  # worked out on the host, once
        self.vector = code.statements.vector
        self.scalar = [x for x in code.statements.scalar if not self._work_out(x)]

    def snippet(self, extra: str = "") -> p.Snippet:
        prelude, code = self._lines(self.scalar), self._lines(self.vector)
        return self._take(code + extra, prelude)

    def scalar_snippet(self) -> p.Snippet | None:
        """Statements that write shared variables run once, and leave their locals to the rest."""
        if all(x.op == ":=" or not self._is_array(x.var) for x in self.scalar):
            return None
        code, scalar, self.scalar = self._lines(self.scalar), self.scalar, []
        handed = {x.var: p.Array(np.zeros(1, x.dtype)) for x in scalar if x.op == ":="}
        for name, array in handed.items():
            code += f"_kept_{name} = {self._values[name].text};\n"
            self._accesses[f"_kept_{name}"] = p.Access(f"_kept_{name}", array, p.SCALAR, "write")
        for name, access in self._accesses.items():
            if access.mode != "read":
                self._accesses[name] = p.Access(access.name, access.array, p.ELEMENT, "write")
        snippet = self._take(code, "")
        for name, array in handed.items():
            self._add(name, p.Access(f"v_{name}", array, p.SCALAR))
        return snippet

    def _take(self, code: str, prelude: str) -> p.Snippet:
        functions, accesses = self._functions, list(self._accesses.values())
        snippet = p.Snippet(
            code, accesses, self._times, prelude, functions.support, functions.noisy
        )
        self._values, self._accesses, self._times = {}, {}, []
        functions.support, functions.noisy = [], False
        return snippet

    def _is_array(self, name: str) -> bool:
        return isinstance(self._variables.get(name), ArrayVariable)

    def _lines(self, statements: Sequence[Any]) -> str:
        lines, self._called = [], {}
        for statement in statements:
            line = self._line(statement, statements)
            lines += [*self._calls, line]
            self._calls = []
            if statement.op != ":=":
                self._called = {}
        return "".join(f"{x}\n" for x in lines)

    def _line(self, statement: Any, among: Sequence[Any]) -> str:
        name, value = statement.var, self._expression(statement)
        if statement.op == ":=":
            self._values[name] = Value(f"v_{name}", kind_of(statement.dtype))
            return f"{c_type(statement.dtype)} v_{name} = {value.text};"
        target = self.value(name)
        if self._is_array(name):
            whole = target.kind <= Kind.INTEGER
            adds = _only_adds(name, among) and target.kind is not Kind.BOOL
            adds = adds and not (whole and value.kind > Kind.INTEGER)
            self._write(name, "add" if adds else "write")
        if statement.op in _SUMS:
            value = binary(_SUMS[statement.op], target, value)
        elif statement.op != "=":
            given = {"_old": target, "_new": value}
            value = render(f"_old {statement.op[:-1]} _new", given.__getitem__, self._call)
        if condition := self._conditions.get(name):
            allowed = self.value(condition).text
            return f"{target.text} = choose({allowed}, {value.text}, {target.text});"
        return f"{target.text} = {value.text};"

    def _expression(self, statement: Any) -> Value:
        """Brian has worked out a simpler one for each state of the booleans, if there are any."""
        choices = statement.used_boolean_variables and statement.boolean_simplified_expressions
        if not choices:
            return render(statement.expr, self.value, self._call)
        values = [render(x, self.value, self._call) for x in choices.values()]
        kind = max(x.kind for x in values)
        text = values[-1].beside(kind)
        for states, value in list(zip(choices, values, strict=True))[:-1]:
            tests = (f"{'' if state else '!'}{self.value(name).text}" for name, state in states)
            text = f"choose({' & '.join(tests)}, {value.beside(kind)}, {text})"
        return Value(text, kind)

    def _call(self, name: str) -> Callable[[Sequence[Value]], Value]:
        """An integrator repeats the calls of an equation, and a GPU's compiler keeps them all."""
        call = self._functions.call(name, self._variables[name])
        if not is_pure_built_in(self._variables[name]):
            return call
        if name == "timestep":  # which each neuron with a refractory period calls in each step
            return lambda arguments: call([*arguments, *self._reciprocal(arguments[1])])

        def once(arguments: Sequence[Value]) -> Value:
            text, kind = call(arguments)
            if text not in self._called:
                self._called[text] = f"_call{next(self._numbers)}"
                self._calls.append(f"const auto {self._called[text]} = {text};")
            return Value(self._called[text], kind)

        return once

    def _reciprocal(self, value: Value) -> list[Value]:
        """Of a clock's time step, if the value is one."""
        variable = self._variables.get(value.text.removeprefix("v_"))
        if not self._memory.is_dt(variable):
            return []
        return [Value(self._constant(1 / variable.get_value()[0]), Kind.CONSTANT)]

    def value(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = self._first_use(name)
        return self._values[name]

    def _first_use(self, name: str) -> Value:
        variable = self._variables.get(name)
        if name in self._known or isinstance(variable, Constant):
            given = np.asarray(self._known[name] if name in self._known else variable.get_value())
            kind = kind_of(given.dtype)
            return Value(self._constant(given), Kind.CONSTANT if kind is Kind.DOUBLE else kind)
        if time := self._memory.time(variable, f"v_{name}"):
            self._times.append(time)
            return Value(time.name, Kind.INTEGER if time.in_steps else Kind.DOUBLE)
        if name in self._home:
            return Value(p.HOME, Kind.INTEGER)
        if not isinstance(variable, ArrayVariable):
            raise NotImplementedError(f"`{name}`, which is no variable or constant")
        index = p.SCALAR if variable.scalar else self._indices[name]
        if index not in (p.SCALAR, p.ELEMENT):
            index = self.value(index).text
        value = self._add(name, p.Access(f"v_{name}", self._memory.array(variable), index))
        return Value(value.text, Kind.CONSTANT) if self._memory.is_dt(variable) else value

    def _add(self, name: str, access: p.Access) -> Value:
        self._accesses[name] = access
        self._values[name] = Value(access.name, kind_of(access.array.values.dtype))
        return self._values[name]

    def _write(self, name: str, mode: Any) -> None:
        access = self._accesses[name]
        mode = mode if access.mode in ("read", mode) else "write"
        self._accesses[name] = p.Access(access.name, access.array, access.index, mode)

    def assign(self, name: str, text: str) -> str:
        target = self.value(name)
        self._write(name, "write")
        return f"{target.text} = {text};"

    def _constant(self, value: Any) -> str:
        return self._argument(np.array(value).reshape(1), p.SCALAR)

    def _table(self, values: Any) -> str:
        return self._argument(np.ascontiguousarray(values).ravel(), p.TABLE)

    def _argument(self, values: Any, index: str) -> str:
        name = f"c{len(self._accesses)}"
        self._accesses[f"#{name}"] = p.Access(name, p.Array(values, fixed=True), index)
        return name

    def _work_out(self, statement: Any) -> bool:
        """Whether it follows from constants alone, such as exp(-dt / tau)."""
        is_part = statement.var.startswith("_lio_") or statement.subexpression  # not a result
        if statement.op != ":=" or not statement.constant or not is_part:
            return False
        if (value := self.on_host(statement.expr, lambda name: None)) is None:
            return False
        self._known[statement.var] = np.asarray(value).astype(statement.dtype)[()]
        return True

    def on_host(self, expression: str, array: Callable[[str], Any]) -> Any:
        """Its value by NumPy, or None if it needs more than constants and what `array` gives."""
        names: dict[str, Any] = {"logical_not": np.logical_not}
        for name in get_identifiers(expression):
            variable = self._variables.get(name)
            if name in self._known:
                names[name] = self._known[name]
            elif isinstance(variable, Function):
                if not is_pure_built_in(variable):
                    return None
                names[name] = variable.implementations["numpy"].get_code(None)
            elif isinstance(variable, Constant) or self._memory.is_dt(variable):
                names[name] = np.ravel(variable.get_value())[0]
            elif (values := array(name)) is not None:
                names[name] = values
            else:
                return None
        with np.errstate(all="ignore"):
            return eval(NumpyNodeRenderer().render_expr(expression), {"__builtins__": {}}, names)

    def increment(self, snippet: p.Snippet) -> p.Increment | None:
        """If the snippet, which must be this translation's, only adds constants to its home."""
        if (
            len(self.vector) != 1
            or self.scalar
            or snippet.times
            or snippet.noisy
            or snippet.support
        ):
            return None
        statement = self.vector[0]
        accesses: Mapping[str, p.Access] = {x.name: x for x in snippet.accesses}
        target = accesses.get(f"v_{statement.var}")
        if target is None or (target.mode, target.index) != ("add", p.HOME):
            return None
        condition = accesses.get(f"v_{self._conditions.get(statement.var)}")
        used = get_identifiers(statement.expr)
        if (
            any(x.index == p.TABLE for x in snippet.accesses)
            or self._conditions.get(statement.var) in used
        ):
            return None

        def gathered(name: str) -> Any:
            variable, index = self._variables[name], self._indices[name]
            values = variable.get_value()
            return (
                values
                if variable.scalar or index == "_idx"
                else values[0 if index == "0" else gathered(index)]
            )

        def weights() -> Any:
            values = np.asarray(self.on_host(statement.expr, gathered), target.array.values.dtype)
            return -values if statement.op == "-=" else values

        others = [x.array for x in snippet.accesses if x is not target and x is not condition]
        return p.Increment(
            target.array, weights, others, None, condition.array if condition else None
        )


def _only_adds(name: str, statements: Sequence[Any]) -> bool:
    own = [x for x in statements if x.var == name]
    read = any(name in get_identifiers(x.expr) for x in statements)
    return len(own) == 1 and own[0].op in _SUMS and not read
