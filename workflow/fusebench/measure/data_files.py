"""Tell the files that a process took as data from those that it made, or that are nobody's."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fusebench.measure.file_log import ABSENT, SYSTEM_FOLDERS, Note, file_status
from fusebench.paths import is_harness, is_installed, is_standard, real_paths
from spikefuse.runtime import cache_folder

COMPILER_CACHES = (
    *("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"),
    *("CUPY_CACHE_DIR", "NUMBA_CACHE_DIR"),
)
_CACHE_VARIABLES = (
    *COMPILER_CACHES,
    *("SPIKEFUSE_CACHE", "CUDA_CACHE_PATH", "CCACHE_DIR", "CYTHON_CACHE_DIR"),
)
# Compilers' caches in their usual places, and the records of git, installers and Snakemake.
_OF_TOOLS = re.compile(
    r"/(__pycache__|torchinductor_[^/]*|[^/]*\.(dist|egg)-info"
    r"|\.(git|snakemake|triton|cupy|nv|cython|ccache)"
    r"|\.cache/(spikefuse|torch_extensions|torch/kernels|numba|cython|ccache|matplotlib))/"
)


@dataclass(frozen=True)
class DataFiles:
    """Of one process. None of it goes into a report, since the names are this machine's."""

    read: Mapping[str, str]  # each file's status when it was first read, which may be `absent`
    written: Sequence[str]  # with links resolved
    listed: Sequence[tuple[str, str]]  # a folder, and a suffix of the files that were read there


def data_files(notes: Iterable[Note], variables: Mapping[str, str], *scratch: Path) -> DataFiles:
    """Call once the process has ended. `variables` are its environment."""
    caches = [Path(variables[name]) for name in _CACHE_VARIABLES if variables.get(name)]
    ignored = (*SYSTEM_FOLDERS, *(f"{x.resolve()}/" for x in (cache_folder(), *caches, *scratch)))
    read: dict[str, str] = {}
    written, folders = set(), set()
    real_path, holds_code = real_paths(), functools.cache(_holds_our_code)
    for use, name, status in notes:
        real = real_path(name)
        if real.startswith(ignored) or _OF_TOOLS.search(real):
            continue
        if use == "listed":
            folders.add(real)
        elif use == "written" or _changed_by_process(use, name, status):
            written.add(real)
        elif status not in ("", "folder") and not holds_code(real.rpartition("/")[0] or "/"):
            # A link may be pointed elsewhere later, unless it was one of the process's own.
            read.setdefault(real if name.startswith(ignored) else name, status)
    read = {name: x for name, x in read.items() if real_path(name) not in written}
    present = (Path(name) for name, status in read.items() if status != ABSENT)
    listed = {
        (str(path.parent), path.suffix)
        for path in present
        if real_path(str(path.parent)) in folders and not is_installed(path)
    }
    return DataFiles(read, sorted(written), sorted(listed))


def _holds_our_code(folder: str) -> bool:
    return is_standard(Path(folder)) or is_harness(Path(folder))


def _changed_by_process(use: str, name: str, status: str) -> bool:
    """A file that it could only read has been changed by someone else, unless it is new."""
    return (use == "opened" or status == ABSENT) and file_status(name) != status
