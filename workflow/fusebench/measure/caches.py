"""Give each arm its own caches for the compilers that it starts, and keep those that stay true."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fusebench.api import extensions
from fusebench.measure.data_files import COMPILER_CACHES
from fusebench.paths import INCLUDE_VARIABLES
from fusebench.planning.digests import data_digest

_CUPY = "CUPY_CACHE_DIR"
# Numba's cache misses an edited function in another file.
BY_CONTENT = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", _CUPY)
EXTENSIONS = "TORCH_EXTENSIONS_DIR"  # by name, so only for a folder that no other run is using
_INCLUDE = re.compile(rb"#\s*include\s*(\S*)")
_OF_CUPY_OR_CUDA = re.compile(
    rb'[<"]cupy/.*|<(cuda/std/|cub/|thrust/).*|<(cuda_(fp|bf)\d+\.h|math_constants\.h|type_traits)>'
)


@dataclass(frozen=True)
class KeptCaches:
    folder: Path
    variables: Collection[str]


class ArmCaches:
    def __init__(self, scratch: Path, kept: KeptCaches | None, *identity: object) -> None:
        folders = {name: scratch / name for name in COMPILER_CACHES}
        if kept:
            key = data_digest([*map(str, identity), *map(os.environ.get, INCLUDE_VARIABLES)])
            folders |= {name: kept.folder / key[:16] / name for name in kept.variables}
        self._folders = folders
        self.variables = {name: str(folder) for name, folder in folders.items()}
        self.variables["CUPY_CACHE_SAVE_CUDA_SOURCE"] = "1"
        _keep_cupys_own(folders[_CUPY])
        self.were_filled = self.file_count() > 0  # by an earlier run

    def file_count(self) -> int:
        return sum(len(files) for x in self._folders.values() for *_, files in os.walk(x))

    def revalidate(self) -> None:
        extensions.revalidate(self._folders[EXTENSIONS])


def _keep_cupys_own(folder: Path) -> None:
    """CuPy does not notice an edited header, so only the kernels that it has generated stay."""
    for binary in (x for x in folder.glob("*") if x.suffix in (".cubin", ".ltoir")):
        source = binary.with_name(f"{binary.name}.cu")
        included = _INCLUDE.findall(source.read_bytes()) if source.exists() else []
        is_generated = any(b"cupy/carray.cuh" in name for name in included)
        if not (is_generated and all(map(_OF_CUPY_OR_CUDA.fullmatch, included))):
            binary.unlink(missing_ok=True)
            source.unlink(missing_ok=True)
