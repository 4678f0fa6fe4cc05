"""The bytes of a file that may be compressed, or lie in a zip archive."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pyarrow as pa

from spikefuse.io.errors import FileError, listed

MAX_BYTES = 8 << 30
_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
}


class Content(NamedTuple):
    suffix: str  # in lower case, without that of the compression
    data: bytes


def read_content(path: Path, member: str | None = None, most_bytes: int | None = None) -> Content:
    require_size(path.stat().st_size, most_bytes)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return _unzipped(path, member, most_bytes)
    if member:
        raise FileError("`member` is for a .zip file")
    if suffix not in _OPENERS:
        return Content(suffix, path.read_bytes())
    with _OPENERS[suffix](path) as stream:
        parts, size = [], 0
        while part := stream.read(1 << 26):
            parts.append(part)
            require_size(size := size + len(part), most_bytes)
    return Content(PurePath(path.stem).suffix.lower(), b"".join(parts))


def require_size(size_bytes: int, most_bytes: int | None = None) -> None:
    if size_bytes > (limit := most_bytes or MAX_BYTES):
        raise FileError(f"it holds more than {limit / 2**30:g} GiB, which is the limit")


def _unzipped(path: Path, member: str | None, most_bytes: int | None) -> Content:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        files = [x for x in archive.infolist() if not x.is_dir() and _base(x)[0] != "."]
        chosen = [x for x in files if member == x.filename] or [
            x for x in files if member in (None, _base(x))
        ]
        if len(chosen) != 1:
            names = [x.filename for x in chosen] if member and chosen else map(_base, files)
            raise FileError(f"set `member` to one of its files: {listed(names) or 'none'}")
        require_size(chosen[0].file_size, most_bytes)
        try:
            return Content(PurePath(chosen[0].filename).suffix.lower(), archive.read(chosen[0]))
        except RuntimeError as error:  # a password, or an unknown compression
            raise FileError(f"cannot be unpacked: {error}") from None


def _base(member: zipfile.ZipInfo) -> str:
    return PurePath(member.filename).name
