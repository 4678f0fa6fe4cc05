"""Notice when code replaces a library's functions, or turns one of torch's global switches."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from fusebench.paths import installed_package

_OURS = ("fusebench", "spikefuse")
# Under torch.backends. The older names come first, since setting them also sets the newer ones.
_PRECISION = (
    *("cudnn.allow_tf32", "cuda.matmul.allow_fp16_accumulation"),
    *(f"cuda.matmul.allow_{x}_reduced_precision_reduction" for x in ("fp16", "bf16")),
    *(f"{x}fp32_precision" for x in ("", "cuda.matmul.", "cudnn.conv.", "mkldnn.matmul.")),
)
_FULL_PRECISION = (False, "none", "ieee", "highest")
_SPEED = ("cudnn.enabled", "cudnn.deterministic", "mkldnn.enabled")


@dataclass(frozen=True)
class Change:
    name: str
    undo: Callable[[], object]
    is_switch: bool = False


class _Namespace:
    """That of a module or a class."""

    def __init__(self, name: str, owner: Any) -> None:
        self.name, self._owner, self._keys = name, owner, set(vars(owner))
        self.functions = {key: x for key, x in list(vars(owner).items()) if callable(x)}
        if name == "torch":  # it follows the default dtype, which is watched as a switch
            self.functions.pop("Storage", None)

    def replaced(self) -> Iterator[tuple[str, Any, Callable[[], object]]]:
        """Each name, with what it holds now, and a function that undoes that."""
        owner, now, is_class = self._owner, vars(self._owner), isinstance(self._owner, type)
        if not all(map(operator.is_, map(now.get, self.functions), self.functions.values())):
            for key, before in self.functions.items():
                if now.get(key) is not before and (is_class or not key.startswith("_")):
                    yield key, now.get(key), functools.partial(setattr, owner, key, before)
        for key in now.keys() - self._keys if is_class and len(now) > len(self._keys) else ():
            if any(key in vars(base) for base in owner.__mro__[1:]):  # as `Tensor.sum` is
                yield key, now[key], functools.partial(delattr, owner, key)


class Snapshot:
    """The functions of the public modules that are loaded now, and of their classes."""

    def __init__(self, for_all_arms: bool = False) -> None:
        """A change `for_all_arms` also counts if it could only slow the others down."""
        self._for_all_arms = for_all_arms
        self._spaces: list[_Namespace] = []
        self._modules: set[str] = set()
        switches = _switches(speed=for_all_arms)
        self._switches = [(name, get, put, _read(get)) for name, get, put in switches]
        self.add_new_modules()

    def add_new_modules(self) -> None:
        new = sys.modules.keys() - self._modules
        self._modules |= new
        self._spaces += [_Namespace(name, owner) for name, owner in _owners(new)]

    def changes(self) -> list[Change]:
        found = [
            Change(f"{space.name}.{key}", undo)
            for space in self._spaces
            for key, now, undo in space.replaced()
            if not self._is_a_librarys_own(now)
        ]
        return found + [
            Change(name, functools.partial(put, before), is_switch=True)
            for name, get, put, before in self._switches
            if self._is_turned(before, _read(get))
        ]

    def _is_turned(self, before: object, now: object) -> bool:
        if None in (before, now) or now == before or {before, now} == {"none", "ieee"}:
            return False
        return self._for_all_arms or now not in _FULL_PRECISION

    def _is_a_librarys_own(self, value: Any) -> bool:
        """Libraries wrap their own functions, as torch.compile does on its first use."""
        if not callable(value):
            return True
        if any(value is x for space in self._spaces for x in space.functions.values()):
            return False  # as in `np.tanh = np.sin`
        while isinstance(value, functools.partial) or hasattr(value, "cache_info"):
            value = (
                value.func if isinstance(value, functools.partial) else vars(value)["__wrapped__"]
            )
        if isinstance(value, FunctionType):
            return is_library(str(value.__globals__.get("__name__")), value.__code__.co_filename)
        module = (value if isinstance(value, type) else type(value)).__module__
        return is_library(module, getattr(sys.modules.get(module), "__file__", None) or "")


def read_switches() -> dict[str, object]:
    """Those of torch that bear on precision."""
    return {name: _read(get) for name, get, _ in _switches(speed=False)}


def set_switches(values: Mapping[str, object]) -> None:
    for name, get, put in _switches(speed=False):
        if values.get(name) is not None and _read(get) not in (None, values[name]):
            put(values[name])


def is_library(module: str, file: str) -> bool:
    return module.partition(".")[0] in _OURS or installed_package(Path(file)) is not None


def _owners(modules: Iterable[str]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name in sorted(modules, key=len):
        module, root = sys.modules.get(name), name.partition(".")[0]
        public = name.count(".") <= 2 and "._" not in f".{name}"
        # Much of the standard library is made to be replaced, as `sys.excepthook` is.
        watched = root not in sys.stdlib_module_names or root in ("time", "timeit", "math")
        if not (type(module) is ModuleType and watched and (public or root == "fusebench")):
            continue
        yield name, module
        if name.count(".") <= 1 or root == "fusebench":
            for key, value in list(vars(module).items()):
                if issubclass(type(value), type) and id(value) not in seen:
                    seen.add(id(value))
                    if str(value.__module__).partition(".")[0] == root:
                        yield f"{name}.{key}", value


def _switches(speed: bool) -> Iterator[tuple[str, Callable[[], object], Callable[[Any], object]]]:
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "backends"):
        return
    yield (
        "torch's float32 matmul precision (TF32)",
        torch.get_float32_matmul_precision,
        torch.set_float32_matmul_precision,
    )
    yield "torch's default dtype", torch.get_default_dtype, torch.set_default_dtype
    for path in (*_PRECISION, *(_SPEED if speed else ())):
        *parents, key = path.split(".")
        with contextlib.suppress(AttributeError):  # older versions lack some
            owner = functools.reduce(getattr, parents, torch.backends)
            get, put = (functools.partial(f, owner, key) for f in (getattr, setattr))
            yield f"torch.backends.{path}", get, put
    if speed:
        yield "torch's number of threads", torch.get_num_threads, torch.set_num_threads
        yield (
            "torch's deterministic algorithms",
            torch.are_deterministic_algorithms_enabled,
            torch.use_deterministic_algorithms,
        )


def _read(get: Callable[[], object]) -> object:
    """Torch refuses to answer under an older name once a newer one has been set."""
    with contextlib.suppress(AttributeError, RuntimeError):
        return get()
    return None
