"""A kernel source file with the macros that specialise it."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from spikefuse.runtime.cache import cached
from spikefuse.runtime.errors import CompileError

_LOCAL_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Source:
    """A `.cu` or `.cpp` file. Each set of `defines` is compiled and cached on its own."""

    path: Path
    defines: tuple[tuple[str, str | int], ...] = ()
    strict: bool = False  # round each operation on its own, as NumPy does: no fused multiply-add
    options: tuple[str, ...] = ()  # more flags for its compiler
    generated: str = field(default="", repr=False)  # a header, which `#include GENERATED` reads
    exclusive: bool = False  # may use instructions that later GPUs lack: sm_90a in place of sm_90

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def is_cuda(self) -> bool:
        return self.path.suffix == ".cu"

    @property
    def is_shipped(self) -> bool:
        """Whether it is one of the library's own."""
        return self.path.resolve().is_relative_to(_PACKAGE.resolve())

    def specialised(self, **defines: str | int) -> "Source":
        return replace(self, defines=tuple(sorted({**dict(self.defines), **defines}.items())))

    def flags(self) -> list[str]:
        unfused = "--fmad=false" if self.is_cuda else "-ffp-contract=off"
        macros = [f"-D{name}={value}" for name, value in self.defines]
        if self.generated:
            macros.append(f"-DGENERATED=<{self._generated_file().name}>")
        return [*[unfused] * self.strict, *macros, *self.options]

    def local_flags(self) -> list[str]:
        """Those with paths of this machine, which change no binary and belong in no report."""
        return [f"-I{self._generated_file().parent}"] if self.generated else []

    def _generated_file(self) -> Path:
        def write(path: Path) -> None:
            path.write_text(self.generated, "utf-8")

        return cached([self.generated], ".h", write)

    def files(self) -> list[Path]:
        """The source, then every header that it reaches through `#include "..."`."""
        if not self.path.is_file():
            raise CompileError(f"kernel source {self.path} does not exist")
        found = [self.path.resolve()]
        for file in found:
            for name in _LOCAL_INCLUDE.findall(file.read_bytes()):
                header = (file.parent / name.decode()).resolve()
                if header.is_file() and header not in found:
                    found.append(header)
        return found

    def digest(self) -> str:
        """A hash of the text of `files()`, whatever folder they lie in."""
        parts = (hashlib.sha256(file.read_bytes()).digest() for file in self.files())
        return hashlib.sha256(b"".join(parts)).hexdigest()


def library_sources() -> list[Source]:
    """Every kernel module that spikefuse ships, with its default macros."""
    return [Source(path) for path in sorted([*_PACKAGE.rglob("*.cu"), *_PACKAGE.rglob("*.cpp")])]
