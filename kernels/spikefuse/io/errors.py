"""Say which file is wrong, and why."""

import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from spikefuse.errors import InputError


class NetworkFileError(InputError):
    """The file is not a network that can be read; the message says why."""


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except NetworkFileError as error:
        raise NetworkFileError(f"{path}: {error}") from None
    except OSError as error:
        raise NetworkFileError(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise NetworkFileError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from None
    except (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise NetworkFileError(f"{path}: cannot be read: {error}") from None


def listed(values: Iterable[object], most: int = 16) -> str:
    shown = [f"`{value!s:.60}`" for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")
