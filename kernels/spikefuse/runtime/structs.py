"""Fill a kernel's arguments by name.

The layout is read from the C++ source, so Python has no copy of it that could drift. Each field
must be a pointer, a 64-bit integer, a double or a struct of those, which leaves no padding.

A CUDA kernel's parameters lie in memory as a struct's fields do, and can be filled in the same way.
That matters for tuned kernels: NVRTC ignores `__restrict__` inside a struct, and optimises less
around the fields of a struct that is larger than 128 bytes.
"""

import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spikefuse.runtime.errors import CompileError
from spikefuse.runtime.source import Source

POINTER = "P"
# The format code of each type, as the `struct` module has them.
_SCALARS = {"unsigned long long": "Q", "double": "d"}
_SCALARS |= dict.fromkeys(("long long", "Long", "Int", "i64"), "q")

_IGNORED = re.compile(r"//[^\n]*|/\*.*?\*/|\\\n|\b__restrict__\b", re.DOTALL)
_METHOD = re.compile(r"[^=]*\w(\(\)|\[\])?\([^*]")
_DECLARATION = re.compile(r"(?:const )?(\w[\w :<>]*?) ?(\*? ?\b\w+(?:, \*?\w+)*)")


def struct_packer(path: Path, name: str) -> Callable[..., bytes]:
    """A function that takes each field by keyword, and returns the packed bytes.

    `name` is a struct or a CUDA kernel, in `path` or in one of its headers.
    A pointer is an address, a tensor or None. The bytes keep no tensor alive, so the caller must.
    A nested struct is the result of its own packer.
    """
    fields = struct_fields(path, name)
    values = ", ".join(_conversion(field, code) for field, code in fields.items())
    scope: dict[str, Any] = {"_pack": _format(fields).pack, "_wrong_struct": _wrong_struct}
    # Generated, as a dataclass's methods are: a loop over the fields would outlast a short kernel.
    exec(f"def {name}(*, {', '.join(fields)}): return _pack({values})", scope)
    packer: Callable[..., bytes] = scope[name]
    return packer


def struct_fields(path: Path, name: str) -> dict[str, str]:
    """The format code of each field, in order."""
    fields = {}
    for statement in (" ".join(x.split()) for x in _statements(path, name) if x.strip()):
        if _METHOD.match(statement):
            continue
        refusal = CompileError(
            f"{name} of {path.name} cannot be packed: `{statement}` does not declare "
            "pointers, 64-bit integers, doubles or structs of those"
        )
        if not (declaration := _DECLARATION.fullmatch(statement)):
            raise refusal
        kind, declarators = declaration.groups()
        for declarator in declarators.split(", "):
            if declarator.startswith("*"):
                code = POINTER
            elif kind in _SCALARS:
                code = _SCALARS[kind]
            else:
                try:
                    code = f"{_format(struct_fields(path, kind.partition('<')[0])).size}s"
                except CompileError as cause:
                    raise refusal from cause
            fields[declarator.lstrip("* ")] = code
    return fields


def _statements(path: Path, name: str) -> list[str]:
    """A struct's members, or the parameters of a kernel, whose name a macro may extend."""
    for file in Source(path).files():
        text = _IGNORED.sub(" ", file.read_text("utf-8"))
        if opening := re.search(rf"\bstruct {name}\s*{{", text):
            return _without_method_bodies(text[opening.end() :]).split(";")
        if kernel := re.search(rf"__global__[^;{{]*?\b{name}(?:##\w+)?\((.*?)\)", text, re.DOTALL):
            return kernel[1].split(",")
    raise CompileError(f"{path.name} and its headers have no struct or kernel {name}")


def _without_method_bodies(text: str) -> str:
    """Up to the brace that closes the struct, with a semicolon in place of each body."""
    kept, depth = [], 1
    for part in re.split(r"([{}])", text):
        depth += (part == "{") - (part == "}")
        if depth == 0:
            break
        if depth == 1:
            kept.append(";" if part == "}" else part)
    return "".join(kept)


def _format(fields: dict[str, str]) -> struct.Struct:
    return struct.Struct("".join(fields.values()))


def _conversion(field: str, code: str) -> str:
    if code == POINTER:
        return f"{field} if type({field}) is int else 0 if {field} is None else {field}.data_ptr()"
    if code.endswith("s"):  # `struct` would pad or cut it without a word
        return f"{field} if len({field}) == {code[:-1]} else _wrong_struct({field!r})"
    return field


def _wrong_struct(field: str) -> None:
    raise TypeError(f"`{field}` was given a struct of another size")
