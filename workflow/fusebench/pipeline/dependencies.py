"""Make a job run again when a file that it loaded or read has changed.

Which files a workload needs is known only once it has run. So the job keeps a list of them with
a *generation*, which is one of its parameters and stays the same until one of them changes.
"""

import functools
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusebench.api.loading import workload_file
from fusebench.measure.data_files import DataFiles
from fusebench.measure.file_log import ABSENT, file_status
from fusebench.measure.loaded_code import KERNEL_FILES
from fusebench.paths import is_installed, real_paths
from fusebench.planning.digests import data_digest, file_digest
from fusebench.planning.specs import WorkloadSource
from spikefuse.runtime import cache_folder

_FOLDER = Path("results/loaded")
# What runs write into these folders. Anything else there is the user's, and may be data.
_OWN_ENTRIES = {
    Path("results"): re.compile(
        r"build|caches|criteria|fixture|gate|loaded|logs|passed|program|reference|revisions"
        r"|rounds|tables|archived-\w+\.txt"
    ),
    Path("reports"): re.compile(r"latest|index\.html|\.partial-.*|(before-)?\d{8}T\d{6}Z.*"),
}
_SCRIPTS = Path(".snakemake")  # a job's temporary script, which code that walks the stack reads
_LARGE_BYTES = 2**22  # beyond this, a file is hashed again only if its status has changed


@dataclass(frozen=True)
class Generation:
    record: Path  # the job's list of files
    digest: str


def generation(*job: str) -> Generation:
    record = _FOLDER.joinpath(*job).with_suffix(".json")
    if not (kept := _read(record)):
        return Generation(record, "")
    same = {name for name, status in kept.get("large", {}).items() if file_status(name) == status}
    now = {name: x if name in same else _stamp(name) for name, x in kept["stamps"].items()}
    changed = now != kept["stamps"]
    return Generation(
        record, data_digest([kept["generation"], now]) if changed else kept["generation"]
    )


class Dependencies:
    def __init__(self, planned: Generation, source: WorkloadSource, ignored: Sequence[Path] = ()):
        self._record, self._generation = planned.record.absolute(), planned.digest
        self._source = source
        generated = (_SCRIPTS.absolute(), cache_folder().absolute(), cache_folder().resolve())
        self._ignored = tuple(f"{folder}/" for folder in (*ignored, *generated))
        self._not_data = tuple(f"{folder.resolve()}/" for folder in ignored)
        self._own_entries = {f"{folder.resolve()}/": x for folder, x in _OWN_ENTRIES.items()}
        self._stamps: dict[str, str] = {}
        self._data: dict[str, str] = {}  # each file's status when it was first read
        self._written: set[str] = set()
        self._listed: set[tuple[str, str]] = set()

    def add(self, files: Iterable[str] | None) -> None:
        """Stamps are taken now, so that an edit later in the job counts as a change."""
        if files is None:  # a worker died without a word, so any code nearby may be the cause
            file = workload_file(self._source.name, self._source.file)
            files = sources_near(file, (".py", *KERNEL_FILES))
        new = (x for x in files if x not in self._stamps and not x.startswith(self._ignored))
        self._stamps |= {name: _stamp(name) for name in new}

    def add_data(self, files: DataFiles) -> None:
        """Data is hashed only at the end, so as not to empty the caches between two samples."""
        self._data = {**files.read, **self._data}
        self._written.update(files.written)
        self._listed.update(files.listed)

    def remember(self) -> None:
        stamps, large, unsteady = {}, {}, []
        # What changes in each run of the job is the job's own doing, though no write was seen.
        unsteady_before = _read(self._record).get("unsteady", [])
        real_path = real_paths()
        for name, status in self._data.items():
            real = real_path(name)
            if real in self._written or self._is_own(real):
                continue
            stamps[name] = _stamp(name)
            if stamps[name] == ABSENT:  # if it was there before, it was a temporary file
                continue
            if file_status(name) != status:
                unsteady.append(name)
                stamps[name] = stamps[name] if name in unsteady_before else "edited meanwhile"
            elif _is_large(status):
                large[name] = status
        for folder, suffix in self._listed:
            if not self._is_own(os.path.realpath(folder)):
                stamps[f"{folder}/*{suffix}"] = _stamp(f"{folder}/*{suffix}")
        record = {
            "generation": self._generation,
            "stamps": stamps | self._stamps,
            "large": large,
            "unsteady": unsteady,
        }
        self._record.parent.mkdir(parents=True, exist_ok=True)
        partial = self._record.with_suffix(".partial")
        partial.write_text(json.dumps(record))
        partial.replace(self._record)

    def _is_own(self, real: str) -> bool:
        return f"{real}/".startswith(self._not_data) or any(
            entries.fullmatch(real.removeprefix(folder).partition("/")[0])
            for folder, entries in self._own_entries.items()
            if real.startswith(folder)
        )


def sources_near(file: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Those beside `file`, or up to two folders below it."""
    found: list[str] = []
    for folder, below, names in os.walk(file.parent):
        found += [str(Path(folder, name)) for name in names if name.endswith(suffixes)]
        deep = len(Path(folder).parts) - len(file.parent.parts) >= 2
        below[:] = [] if deep else [name for name in below if _holds_sources(Path(folder, name))]
    return found


def _holds_sources(folder: Path) -> bool:
    made = folder.name.startswith(".") or folder.name in ("results", "reports", "build")
    return not (made or os.access(folder / "pyvenv.cfg", os.F_OK))


def _read(record: Path) -> dict[str, Any]:
    return dict(json.loads(record.read_bytes())) if record.exists() else {}


def _stamp(name: str) -> str:
    """Installed files are too many to hash on each run, and an installer changes their times."""
    path, status = Path(name), file_status(name)
    try:
        if status == ABSENT and path.name.startswith("*"):  # a folder's files of one suffix
            suffix = path.name[1:]
            found = [x for x in path.parent.iterdir() if x.suffix == suffix and x.is_file()]
            return data_digest(sorted(x.name for x in found))
        if status == "folder":
            # Names that could be imported, which a run's own folders and logs are not.
            found = [*path.glob("*.py"), *path.glob("*.so"), *path.glob("*/__init__.py")]
            return data_digest(sorted(map(str, [*found, *path.glob("*.dist-info")])))
        if status in (ABSENT, ""):
            return ABSENT
        if is_installed(path):
            return " ".join(status.split()[:2])
        return _large_digest(path, status) if _is_large(status) else file_digest(path)
    except OSError:
        return ABSENT


def _is_large(status: str) -> bool:
    return status != ABSENT and int(status.split()[0]) > _LARGE_BYTES


@functools.cache
def _large_digest(path: Path, status: str) -> str:
    """Once for each status, since every case may read the same file."""
    return file_digest(path)
