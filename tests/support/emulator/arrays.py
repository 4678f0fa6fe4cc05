"""A stand-in for CuPy over NumPy. It refuses what CuPy lacks, and host arrays among its own."""

import contextlib
from types import SimpleNamespace

import cupy
import numpy as np

MEMORY_BYTES = 1 << 30
MEMORY = SimpleNamespace(mem_info=(MEMORY_BYTES, MEMORY_BYTES))  # free, and total


def _inside(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array cannot be an operand on the GPU")
    if isinstance(value, list | tuple):
        return type(value)(map(_inside, value))
    return value._values if isinstance(value, DeviceArray) else value


def _outside(value):
    if isinstance(value, tuple):
        return tuple(map(_outside, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _forwarded(value):
    if isinstance(value, type) or not callable(value):
        return _outside(value)
    return lambda *arguments, **keywords: _outside(value(*_inside(arguments), **keywords))


class DeviceArray:
    """As with CuPy's, values leave only through `get`."""

    __array_ufunc__ = None
    device = SimpleNamespace(id=0)

    def __init__(self, values):
        self._values = values
        self.data = SimpleNamespace(ptr=values.ctypes.data)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(cupy.ndarray, name):
            raise AttributeError(name)
        return _forwarded(getattr(self._values, name))

    def __array__(self, *arguments, **keywords):
        raise TypeError("use get() to bring an array to the host")

    def get(self, out=None):
        if out is None:
            return self._values.copy()
        np.copyto(out, self._values, "no")
        return out

    def set(self, values):
        np.copyto(self._values, values, "no")


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or")
for _name in (
    *(form + operator for form in ("", "r", "i") for operator in _ARITHMETIC),
    *("lt", "le", "eq", "ne", "ge", "gt", "neg", "invert", "bool", "len", "getitem", "setitem"),
):
    setattr(DeviceArray, f"__{_name}__", _forwarded(getattr(np.ndarray, f"__{_name}__")))


class _Namespace:
    def __init__(self, real, stand_in, **own):
        self._real, self._stand_in = real, stand_in
        vars(self).update(own)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(self._real, name):
            raise AttributeError(name)
        return _forwarded(getattr(self._stand_in, name))


def _uploaded(values, dtype=None, order="K"):
    if isinstance(values, DeviceArray):
        return DeviceArray(np.asarray(values._values, dtype, order))
    return DeviceArray(np.array(values, dtype, order=order))


def _stale(shape, dtype):
    values = np.empty(shape, dtype)
    values.view(np.uint8).fill(0xAB)
    return DeviceArray(values)


def _solve(matrices, right):
    """A singular matrix raises nothing."""
    solutions = np.full_like(right, np.nan)
    regular = np.linalg.slogdet(matrices).sign != 0
    solutions[regular] = np.linalg.solve(matrices[regular], right[regular])
    return solutions


CUPY = _Namespace(
    cupy,
    np,
    ndarray=DeviceArray,
    asarray=_uploaded,
    empty=_stale,
    linalg=_Namespace(cupy.linalg, np.linalg, solve=_forwarded(_solve)),
    get_default_memory_pool=lambda: SimpleNamespace(
        total_bytes=lambda: MEMORY_BYTES, free_all_blocks=lambda: None
    ),
    cuda=SimpleNamespace(
        Device=lambda index: contextlib.nullcontext(MEMORY),
        get_current_stream=lambda: SimpleNamespace(ptr=0, synchronize=lambda: None),
        alloc_pinned_memory=bytearray,
    ),
)
