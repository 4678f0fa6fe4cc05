"""Nested tuples, lists and mappings of arrays, as flat names such as `state.0` and `cache.keys`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fusebench.errors import InputError

# A leaf's flat name, or else one of {"tuple": [...]}, {"list": [...]} and {"dict": {...}}.
Tree = str | dict[str, Any]


def flatten(named: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Tree]]:
    """The leaves by their flat names, and the tree of each of the given names."""
    leaves: dict[str, Any] = {}
    trees = {str(name): _walk(str(name), value, leaves) for name, value in named.items()}
    return leaves, trees


def _walk(name: str, value: Any, leaves: dict[str, Any]) -> Tree:
    """No closure, since one that calls itself would hold the arrays until a garbage collection."""
    if isinstance(value, Mapping):
        return {"dict": {str(key): _walk(f"{name}.{key}", x, leaves) for key, x in value.items()}}
    if holds_arrays(value):
        parts = [_walk(f"{name}.{place}", x, leaves) for place, x in enumerate(value)]
        return {"tuple" if isinstance(value, tuple) else "list": parts}
    if name in leaves:
        raise InputError(f"two values have the name `{name}`")
    leaves[name] = value
    return name


def holds_arrays(value: Any) -> bool:
    """A sequence of numbers alone, such as a shape, is one value."""
    return isinstance(value, tuple | list) and any(
        x is None or isinstance(x, Mapping) or getattr(x, "ndim", 0) or holds_arrays(x)
        for x in value
    )


def rebuilt(tree: Tree, leaf: Callable[[str], Any]) -> Any:
    if isinstance(tree, str):
        return leaf(tree)
    ((kind, parts),) = tree.items()
    if kind == "dict":
        return {key: rebuilt(part, leaf) for key, part in parts.items()}
    return (tuple if kind == "tuple" else list)(rebuilt(part, leaf) for part in parts)


def leaves_of(tree: Tree) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
        return
    ((kind, parts),) = tree.items()
    for part in parts.values() if kind == "dict" else parts:
        yield from leaves_of(part)
