"""Which files of code this process has really loaded."""

import builtins
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from fusebench.places import HARNESS, is_harness, is_standard

KERNEL_FILES = (".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp", ".ptx", ".cubin", ".fatbin")
_SYSTEM = ("/usr/", "/lib")
_kernel_files: set[str] = set()


@contextmanager
def watching_kernel_files() -> Iterator[None]:
    """Note the kernel sources that are opened inside.

    An audit hook could do this too, but it cannot be removed and would slow the timed calls.
    """
    plain = builtins.open

    def noting(file: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(file, str | os.PathLike) and str(file).endswith(KERNEL_FILES):
            _kernel_files.add(str(Path(file).absolute()))
        return plain(file, *arguments, **keywords)

    builtins.open = io.open = noting
    try:
        yield
    finally:
        builtins.open = io.open = plain


def loaded_files() -> set[str]:
    """Modules, shared libraries and kernel sources, without Python's, the system's and ours."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    names = {file for module in modules if isinstance(file := vars(module).get("__file__"), str)}
    mapped = re.findall(r" (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    names |= {file for file in mapped if not file.startswith(_SYSTEM)} | _kernel_files
    return {name for name in names if is_foreign_code(name)}


@functools.cache
def is_foreign_code(name: str) -> bool:
    path = Path(name)
    if "-packages/" in name:  # most of them, and not worth a system call each
        return not path.is_relative_to(HARNESS)
    return path.is_absolute() and path.is_file() and not (is_standard(path) or is_harness(path))
