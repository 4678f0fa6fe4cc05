"""The kernel's one argument: a struct with a field for each array, table and constant.

Values are no part of the generated text, so a model is compiled once for all of them.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.engine.memory import Block
from spikefuse.runtime import struct_packer

KERNEL = Path(__file__).with_name("kernel")
_C_TYPES = {
    **{f"{kind}{bits}": f"{kind}{bits}_t" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{"bool": "bool", "float32": "float", "float64": "double"},
}


def c_type(dtype: Any) -> str:
    return _C_TYPES[np.dtype(dtype).name]


def stored_type(dtype: Any) -> str:
    """Compilers vectorise no loads of `bool`."""
    return "uint8_t" if np.dtype(dtype) == bool else c_type(dtype)


class Struct:
    """One of arguments.h. A field is a number, a Block, a Struct, or a function that gives one."""

    def __init__(self, declared: str, /, **fields: Any) -> None:
        self.declared, self.fields = declared, fields

    def packed(self) -> bytes:
        values = {name: _resolved(value) for name, value in self.fields.items()}
        return _packer(self.declared.partition("<")[0])(**values)


@functools.cache
def _packer(name: str) -> Callable[..., bytes]:
    return struct_packer(KERNEL / "arguments.h", name)


def _resolved(value: Any) -> Any:
    value = value() if callable(value) else value
    if isinstance(value, Block):
        return value.address
    return value.packed() if isinstance(value, Struct) else value


class Arguments:
    """Each method adds a field, and returns how the code spells it.

    A field that is `live` is packed anew for each launch.
    """

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self._packers: list[Callable[[], bytes]] = []
        self._live: list[int] = []
        self._scalars: list[int] = []
        self._parts: list[bytes] = []

    def struct(self, value: Struct, live: bool = False, name: str = "") -> str:
        return self._field(value.declared, value.packed, live, name)

    def number(self, dtype: Any, value: Any, live: bool = False) -> str:
        def packed() -> bytes:
            return np.array(_resolved(value), dtype).tobytes().ljust(8, b"\0")

        return self._field(f"alignas(8) {c_type(dtype)}", packed, live)

    def changing(self, dtype: Any, value: Callable[[], Any]) -> str:
        """A number that the host may change; see `renew_scalars`."""
        self._scalars.append(len(self._packers))
        return self.number(dtype, value)

    def scalar(self, values: NDArray[Any]) -> str:
        """The first of `values`, which the host may change."""
        return self.changing(values.dtype, lambda: values[:1])

    def renew_scalars(self) -> None:
        for at in self._scalars:
            self._parts[at] = self._packers[at]()

    def pointer(self, to: str, value: Any, live: bool = False) -> str:
        return self._field(f"{to}*", lambda: int(_resolved(value)).to_bytes(8, "little"), live)

    def packed(self) -> bytes:
        if not self._parts:
            self._parts = [pack() for pack in self._packers]
        for at in self._live:
            self._parts[at] = self._packers[at]()
        return b"".join(self._parts)

    def _field(self, declared: str, pack: Callable[[], bytes], live: bool, name: str = "") -> str:
        name = name or f"x{len(self._packers)}"
        self._live += [len(self._packers)] * live
        self.declarations.append(f"{declared} {name};")
        self._packers.append(pack)
        return f"_a.{name}"
