"""A digest of the code that a worker loaded. It depends on contents, never on where they lie."""

import functools
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from fusebench.digests import data_digest, file_digest
from fusebench.errors import InputError
from fusebench.loaded import KERNEL_FILES
from fusebench.places import REVISIONS, installed_package

_SOURCES = (".py", *KERNEL_FILES)
_LARGE_BYTES = 2**26  # an installed library beyond this is known by its name and size


class Fingerprints:
    def __init__(self, derived: Sequence[Path], started: float) -> None:
        """Files under `derived` are made from other code, as a compiler's cache is.

        `started` is the time before the first worker.
        """
        self._derived, self._started = derived, started
        self.own: dict[Path, str] = {}  # the digest of each file that is not installed

    def originals(self, files: Iterable[str]) -> list[str]:
        prefixes = tuple(f"{folder}/" for folder in self._derived)
        return [name for name in files if not name.startswith(prefixes)]

    def digest(self, files: Iterable[str]) -> str:
        """An installed package counts whole, so that lazy imports do not change the digest."""
        packages, parts = set(), set()
        for path in map(Path, self.originals(files)):
            if package := installed_package(path):
                packages.add(package)
            elif path.is_file():
                parts.add(self._own_digest(path))
        return data_digest(sorted(parts | set(map(_package_digest, packages))))[:16]

    def require_unchanged(self) -> None:
        """Each process loads the code anew, so an edit would mix two versions in one arm."""
        for path, digest in self.own.items():
            if path.suffix in _SOURCES and path.is_file() and file_digest(path) != digest:
                raise InputError(
                    f"{path.name} changed during the run, so its samples are void; run again"
                )

    def _own_digest(self, path: Path) -> str:
        if path not in self.own:
            # A module that was edited before its first hash may not be what was loaded.
            late = path.suffix == ".py" and self._started < path.stat().st_mtime <= time.time()
            late &= not path.is_relative_to(REVISIONS.resolve())  # written then, but never edited
            self.own[path] = "" if late else file_digest(path)
        return self.own[path]


@functools.cache
def _package_digest(package: Path) -> str:
    parts = {}
    for path in package.rglob("*") if package.is_dir() else [package]:
        if (path.suffix in (".py", ".cu", ".cuh") or ".so" in path.suffixes) and path.is_file():
            size = path.stat().st_size
            name = str(path.relative_to(package.parent))
            parts[name] = str(size) if size > _LARGE_BYTES else file_digest(path)
    return data_digest(parts)
