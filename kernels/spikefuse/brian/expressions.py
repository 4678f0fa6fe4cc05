"""Brian's expressions in C++, with the meaning that they have in its runtime.

So `/` never truncates, `%` and `//` round down, and a constant takes the precision of the variable
that it meets.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Kind(IntEnum):  # an operation gives the later of its operands'
    BOOL = 0
    INTEGER = 1
    CONSTANT = 2  # a double that yields to float32
    FLOAT = 3
    DOUBLE = 4


class Value(NamedTuple):
    text: str
    kind: Kind

    def real(self) -> "Value":
        return self if self.kind > Kind.INTEGER else Value(f"double({self.text})", Kind.CONSTANT)

    def beside(self, kind: Kind) -> str:
        return (
            f"float({self.text})" if (self.kind, kind) == (Kind.CONSTANT, Kind.FLOAT) else self.text
        )


Call = Callable[[Sequence[Value]], Value]
_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.USub: "-", ast.UAdd: "+",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "&", ast.Or: "|",
}  # fmt: skip
_FUNCTIONS: dict[type, str] = {ast.Mod: "remainder_of", ast.FloorDiv: "quotient_of"}
_MOST_UNROLLED_POWER = 16
_STEPS = "int64_t(steps_of("


def kind_of(dtype: Any) -> Kind:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return Kind.FLOAT if dtype.itemsize == 4 else Kind.DOUBLE
    return Kind.BOOL if dtype.kind == "b" else Kind.INTEGER


def common(values: Sequence[Value]) -> tuple[list[str], Kind]:
    kind = max(x.kind for x in values)
    return [x.beside(kind) for x in values], max(kind, Kind.INTEGER)


def whole_steps(values: Sequence[Value]) -> Value:
    return Value(f"{_STEPS}{', '.join(x.text for x in values)}))", Kind.INTEGER)


def literal(value: bool | int | float) -> Value:
    if isinstance(value, bool):
        return Value(str(value).lower(), Kind.BOOL)
    if isinstance(value, int) and value < 2**63:
        return Value(str(value) if value < 2**31 else f"int64_t({value})", Kind.INTEGER)
    return Value("double(INFINITY)" if value == np.inf else repr(float(value)), Kind.CONSTANT)


def render(expression: str, name: Callable[[str], Value], function: Callable[[str], Call]) -> Value:
    def walk(node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=bool() | int() | float() as value):
                return literal(value)
            case ast.Name():
                return name(node.id)
            case ast.Call(func=ast.Name(id=called), keywords=[]):
                return function(called)([walk(x) for x in node.args])
            case ast.UnaryOp(op=ast.Not()):
                return Value(f"(!{walk(node.operand).text})", Kind.BOOL)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                text, kind = walk(node.operand)
                return Value(f"({_OPERATORS[type(node.op)]}{text})", max(kind, Kind.INTEGER))
            case ast.BoolOp():  # without a short cut, which would keep a loop from being vectorised
                parts = (f"bool({walk(x).text})" for x in node.values)
                return Value(f"bool({f' {_OPERATORS[type(node.op)]} '.join(parts)})", Kind.BOOL)
            case ast.Compare(ops=[operator], comparators=[right]) if type(operator) in _OPERATORS:
                texts, _ = common([walk(node.left), walk(right)])
                texts = [x.removeprefix("int64_t") if x.startswith(_STEPS) else x for x in texts]
                return Value(f"({texts[0]} {_OPERATORS[type(operator)]} {texts[1]})", Kind.BOOL)
            # SymPy writes exp(x / 18) as this power, which is slower and overflows sooner.
            case ast.BinOp(op=ast.Pow(), left=ast.Call(func=ast.Name(id="exp"), args=[inner])):
                return function("exp")([binary(ast.Mult, walk(inner).real(), walk(node.right))])
            case ast.BinOp(op=ast.Pow()):
                return _power(walk(node.left), walk(node.right), node.right)
            case ast.BinOp() if type(node.op) in _OPERATORS | _FUNCTIONS:
                return binary(type(node.op), walk(node.left), walk(node.right))
        raise SyntaxError(f"`{ast.unparse(node)}` is not an expression of Brian's")

    return walk(ast.parse(expression.strip(), mode="eval").body)


def binary(operator: type, left: Value, right: Value) -> Value:
    if operator is ast.Div and max(left.kind, right.kind) <= Kind.INTEGER:
        left = left.real()
    (first, second), kind = common([left, right])
    if operator in _FUNCTIONS:
        return Value(f"{_FUNCTIONS[operator]}({first}, {second})", kind)
    return Value(f"({first} {_OPERATORS[operator]} {second})", kind)


def _power(base: Value, exponent: Value, node: ast.expr) -> Value:
    whole: Mapping[Any, int] = {x: x for x in range(_MOST_UNROLLED_POWER + 1)}
    if isinstance(node, ast.Constant) and node.value in whole:
        if base.kind <= Kind.INTEGER and exponent.kind <= Kind.INTEGER:
            return Value(f"power<{whole[node.value]}>(int64_t({base.text}))", Kind.INTEGER)
        return Value(f"power<{whole[node.value]}>({base.real().text})", base.real().kind)
    (first, second), kind = common([base.real(), exponent.real()])
    return Value(f"pow({first}, {second})", kind)
