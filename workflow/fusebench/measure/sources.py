"""Hash the code that the workers loaded. A hash depends on contents, never on where they lie."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from fusebench.errors import InputError
from fusebench.measure.file_log import file_status
from fusebench.measure.records import Process
from fusebench.paths import HARNESS, installed_package
from fusebench.planning.digests import by_name, data_digest, file_digest
from fusebench.planning.specs import WorkloadSource
from spikefuse.runtime import cache_folder

_INSTALLED = re.compile(r"\.(py|cu|cuh|so(\.[^/]*)?)$")
_LARGE_BYTES = 2**26  # an installed library beyond this is known by its name and size


class LoadedSources:
    def __init__(self, workload: WorkloadSource, generated: Sequence[Path]) -> None:
        """Files in the `generated` folders do not count."""
        self._generated = tuple(f"{folder}/" for folder in generated)
        self.digests: dict[Path, str] = {}  # the first hash of each file that is not installed
        if workload.file and workload.file_digest:  # as it was when the run was planned
            self.digests[Path(workload.file)] = workload.file_digest

    def digest(self, process: Process, builder: Process | None) -> str | None:
        """An installed package counts whole, so that lazy imports do not change the digest."""
        if process.files is None:
            return None
        packages, parts = set(), set()
        for name, digest in {**process.files, **((builder and builder.files) or {})}.items():
            if name.startswith(self._generated):
                continue
            if package := _package_of(name):
                packages.add(package)
            elif (path := Path(name)).is_file():
                if path not in self.digests:
                    self.digests[path] = digest or file_digest(path)
                parts.add(digest or self.digests[path])
        return data_digest(sorted(parts | set(map(_package_digest, packages))))[:16]

    def require_unchanged(self) -> None:
        """Each process loads the code anew, so an edit would mix two versions in one arm."""
        for path, digest in self.digests.items():
            if ".so" not in path.suffixes and path.is_file() and file_digest(path) != digest:
                raise InputError(
                    f"{path.name} changed during the run, so its samples are void; run again"
                )


def named_sources(
    harness: Mapping[str, str], loaded: Mapping[Path, str], revisions: Path, *folders: Path
) -> dict[str, str]:
    """Every file's hash, under a name that says nothing of this machine."""
    roots = (revisions, HARNESS.parent, HARNESS.parents[1] / "kernels", *folders)
    named = ((_name(path, roots), digest) for path, digest in loaded.items())
    return by_name([*harness.items(), *named])


def _name(path: Path, roots: Iterable[Path]) -> str:
    """From the first root that holds it, else from its outermost package, else from its folder."""
    for root in roots:
        if path.is_relative_to(root):
            return str(path.relative_to(root))
    packages = takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)
    return str(path.relative_to([path.parent, *packages][-1].parent))


@functools.cache
def _package_of(file: str) -> Path | None:
    """Each worker names a thousand files of torch."""
    return installed_package(Path(file))


@functools.cache
def _package_digest(package: Path) -> str:
    below = (f"{folder}/{name}" for folder, _, names in os.walk(package) for name in names)
    code = filter(_INSTALLED.search, below if package.is_dir() else [str(package)])
    statuses = {name: x for name in code if (x := file_status(name))[:1].isdigit()}
    known = cache_folder() / "packages" / data_digest(statuses)  # torch takes seconds to hash
    with suppress(OSError):
        if len(digest := known.read_text()) == len(known.name):
            return digest
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:  # a GPU's libraries are large
        digests = pool.map(_installed_digest, map(Path, statuses))
    names = (name.removeprefix(f"{package.parent}/") for name in statuses)
    digest = data_digest(dict(zip(names, digests, strict=True)))
    with suppress(OSError):
        known.parent.mkdir(parents=True, exist_ok=True)
        known.write_text(digest)
    return digest


def _installed_digest(path: Path) -> str:
    size = path.stat().st_size
    return str(size) if size > _LARGE_BYTES else file_digest(path)
