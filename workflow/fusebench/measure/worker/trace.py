"""What one call runs, as Python's profiler sees it."""

import cProfile
import dis
import hashlib
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fusebench.api.definitions import definitions
from fusebench.measure.worker.messages import Trace
from fusebench.measure.worker.timer import Call
from fusebench.paths import HARNESS, installed_package, is_harness, is_standard

_PYTHONS_OWN = re.compile(r"method (\w+)\.|of '(\w+)['.]")
_OF_TORCH = re.compile(r"<built-in method torch\.(\w+)>")
_NOT_THE_ARMS = sys.stdlib_module_names | {"fusebench", "__main__"}
_LAUNCHERS = (str(HARNESS / "api/kernels.py"), "/spikefuse/")


class Tracer:
    """Wraps a call. `stock` holds the functions of the other arms that it might fall back on."""

    def __init__(self, call: Call, stock: Mapping[str, Any]) -> None:
        self._call, self._stock, self._profile = call, stock, cProfile.Profile()

    def __call__(self) -> Any:
        return self._profile.runcall(self._call)

    def trace(self) -> Trace:
        counts = {entry.code: entry.callcount for entry in self._profile.getstats()}
        files = {code.co_filename for code in counts if isinstance(code, CodeType)}
        in_libraries: Counter[str] = Counter()
        operators: Counter[str] = Counter()
        for code, count in counts.items():
            if name := _library_function(code):
                in_libraries[name] += count
            elif isinstance(code, CodeType):
                for symbol in _operators(code):
                    operators[symbol] += count
        digest = hashlib.sha256(repr(sorted((in_libraries + operators).items())).encode())
        return Trace(
            library_calls=digest.hexdigest() if in_libraries else None,
            stock_arms=[x for x, f in self._stock.items() if counts.get(_code_of(f)) == 1],
            files=[file for file in files if not installed_package(Path(file))],
            definitions=definitions(_names(counts)),
        )


def _names(functions: Iterable[CodeType | str]) -> Iterator[str]:
    """Of those that a module defines, apart from Python's own and the harness's."""
    modules = {
        vars(module).get("__file__"): name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name == module.__name__
        if name.partition(".")[0] not in _NOT_THE_ARMS
    }
    for code in functions:
        if isinstance(code, CodeType) and code.co_filename in modules:
            yield f"{modules[code.co_filename]}:{code.co_qualname}"
        elif isinstance(code, str) and (built_in := _OF_TORCH.fullmatch(code)):
            yield f"torch:{built_in[1]}"


def _operators(code: CodeType) -> list[str]:
    """Those of the arm's own code. `x * y` calls a library, but the profiler does not see it."""
    if is_standard(file := Path(code.co_filename)) or is_harness(file):
        return []
    return [x.argrepr for x in dis.get_instructions(code) if x.opname == "BINARY_OP"]


def _code_of(function: Any) -> Any:
    return getattr(getattr(function, "forward", function), "__code__", None)


def _library_function(code: CodeType | str) -> str:
    """Nothing for the arm's own code and Python's, in which a wrapper would differ."""
    if isinstance(code, str):
        owner = _PYTHONS_OWN.search(code)
        name = owner and (owner[1] or owner[2])
        is_pythons = name in sys.stdlib_module_names or hasattr(sys.modules["builtins"], name or "")
        return "" if is_pythons else re.sub(r" at 0x\w+", "", code)
    file = Path(code.co_filename)
    is_library = installed_package(file) and not file.is_relative_to(HARNESS)
    if is_library or any(part in code.co_filename for part in _LAUNCHERS):
        return f"{file.name}:{code.co_qualname}"
    return ""
