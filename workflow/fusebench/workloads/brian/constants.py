"""The top-level constants of a script, which a case may replace."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fusebench.api.brian_scripts import parsed

# These already mean something in a case of the config, or to a workload's functions.
RESERVED = {
    *("label", "note", "device", "arms", "optional", "warmups", "calls", "min_sample_seconds"),
    *("energy_seconds", "l2", "clock", "rtol", "atol", "margin", "control"),
    *("require_speedup", "slice"),
    *("precision", "seed", "replicates", "family", "parameters", "built", "cpus", "outputs"),
    *("expected", "profile", "openmp", "partitions", "atomics", "bundles", "runs", "randomness"),
    "simulated_s",
}


class _Constant(NamedTuple):
    node: ast.expr  # the part that a new value replaces
    kind: type


def constant_kinds(script: Path) -> dict[str, type]:
    return {name: x.kind for name, x in _constants(parsed(script)).items()}


def with_constants(script: Path, values: Mapping[str, Any]) -> ast.Module:
    """The values go into the syntax tree, so that a text is never read as code."""
    tree = parsed(script)
    constants = _constants(tree)
    changes = {constants[name].node: ast.Constant(value) for name, value in values.items()}

    class Replacer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.expr) and node in changes:
                return ast.copy_location(changes[node], node)
            return self.generic_visit(node)

    Replacer().visit(tree)
    return tree


def _constants(tree: ast.Module) -> dict[str, _Constant]:
    """One that is assigned twice is left out, since a case could not say which is meant."""
    pairs = list(_assignments(tree.body))
    counts = Counter(name for name, _ in pairs)
    return {
        name: found
        for name, value in pairs
        if counts[name] == 1 and name not in RESERVED and not name.startswith(("_", "model_"))
        if (found := _constant(value, set(counts)))
    }


def _assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for statement in body:
        match statement:
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                yield from _assignments(statement.body)
            case ast.Assign(targets=[target], value=value):
                yield from _pairs(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield from _pairs(target, value)


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target, value:
        case ast.Name(id=name), _:
            yield name, value
        case ast.Tuple(elts=names), ast.Tuple(elts=values) if len(names) == len(values):
            for pair in zip(names, values, strict=True):
                yield from _pairs(*pair)


def _constant(node: ast.expr, assigned: set[str]) -> _Constant | None:
    """In `20 * ms` it is the number. In `0.8 * N` there is none, because N is no unit."""
    match node:
        case ast.Constant(value=bool() | int() | float() | str() as value):
            return _Constant(node, type(value))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return _Constant(node, type(value))
        case ast.Call(func=ast.Name(id="int"), args=[ast.Constant()]):
            return _Constant(node, int)
        case ast.BinOp() if not _names(node):
            parts = [x.value for x in ast.walk(node) if isinstance(x, ast.Constant)]
            kinds = set(map(type, parts))
            return (
                _Constant(node, int if int in kinds else float) if kinds <= {int, float} else None
            )
        case ast.BinOp(op=ast.Mult() | ast.Div()) if not _names(node) & assigned:
            number = _constant(node.left, assigned)
            is_number = number and number.kind in (int, float)
            return _Constant(number.node, float) if number and is_number else None
    return None


def _names(node: ast.expr) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}
