"""Stamps from a NumPy file."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spikefuse.dipole.table import COLUMNS
from spikefuse.errors import InputError
from spikefuse.io.errors import naming
from spikefuse.stepping.memory import require_memory

ROLES = ("images", "initial", "mask", "variance")
_ENTRY_SIGNATURE = b"PK\1\2"  # in the directory of a zip archive


@dataclass(frozen=True)
class StampFile:
    arguments: dict[str, Any]  # of `fit`
    columns: dict[str, pa.Array]  # one value for each stamp, such as an id
    unused: list[str]


def read_stamps(path: Path, names: Mapping[str, str], ignored: Collection[str] = ()) -> StampFile:
    """`names` gives the array for some of the ROLES. The others are found by their own name."""
    with naming(path, RuntimeError, ValueError):
        return _sorted_out(_arrays(path, ignored), names)


def _arrays(path: Path, ignored: Collection[str]) -> dict[str, NDArray[Any]]:
    if path.suffix.lower() == ".npy":
        return {"images": np.lib.format.open_memmap(path, "r")}
    if path.suffix.lower() != ".npz":
        raise InputError("stamps are read from .npz or .npy files")
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        entries = archive.zip.infolist()
        # After a wrong length, zipfile takes later entries for part of this one, and says nothing.
        if any(_ENTRY_SIGNATURE in x.extra + x.comment for x in entries):
            raise InputError("its list of arrays is damaged")
        require_memory("unpacking it", sum(x.file_size for x in entries))
        arrays: dict[str, Any] = dict.fromkeys(archive.files)
        for name in ignored:
            _take(arrays, name, required=True)
        for name in arrays:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:
                raise InputError(f"`{name}`: {error}; save it anew, or --ignore it") from None
        return arrays


def _take(arrays: dict[str, Any], name: str, required: bool = False) -> Any:
    """Letter case matters only where it tells two arrays apart."""
    found = [name] if name in arrays else [x for x in arrays if x.lower() == name.lower()]
    if len(found) > 1:
        raise InputError(f"`{name}` could be {' or '.join(found)}; name one with its option")
    if required and not found:
        raise InputError(f"it has no array `{name}`; there is {', '.join(arrays) or 'none'}")
    return arrays.pop(found[0]) if found else None


def _sorted_out(arrays: dict[str, Any], names: Mapping[str, str]) -> StampFile:
    taken = {role: _take(arrays, name, required=True) for role, name in names.items()}
    taken |= {role: _take(arrays, role) for role in ROLES if role not in names}
    images = taken["images"] = _stack(taken["images"], arrays)
    for role in ("mask", "variance"):
        if np.shape(taken[role]) == (len(images),) != images.shape[-1:]:  # or `fit` refuses it
            taken[role] = taken[role].reshape(-1, *[1] * (images.ndim - 1))
    for name, values in arrays.items():
        if values.shape[-2:] == images.shape[-2:]:  # a fit without it would look right
            raise InputError(
                f"`{name}` is shaped as a stamp; give it as --mask or --variance, or --ignore it"
            )
    columns = _columns(arrays, len(images))
    mode = "split" if images.ndim == 4 else "difference"
    return StampFile(taken | {"mode": mode}, columns, list(arrays))


def _stack(images: NDArray[Any] | None, arrays: dict[str, NDArray[Any]]) -> NDArray[Any]:
    if images is None:
        stacks = [name for name, x in arrays.items() if x.ndim > 2]
        stacks = stacks or [name for name, x in arrays.items() if x.ndim == 2]
        if len(stacks) != 1:
            listed = ", ".join(arrays) or "none"
            raise InputError(f"it has no array `images`; choose with --images among: {listed}")
        images = arrays.pop(stacks[0])
    if images.ndim < 2:
        raise InputError(f"`images` has the shape {list(images.shape)}, and so holds no stamp")
    return images[None] if images.ndim == 2 else images


def _columns(arrays: dict[str, NDArray[Any]], stamps: int) -> dict[str, pa.Array]:
    """Takes those that have a value for each stamp, of a type that a table can hold."""
    columns, used = {}, COLUMNS | {*arrays}
    for name, values in [(name, x) for name, x in arrays.items() if x.shape == (stamps,)]:
        title = name
        while name in COLUMNS and title in used:
            title = f"input_{title}"
        with suppress(pa.ArrowNotImplementedError):
            columns[title] = pa.array(values.astype(values.dtype.newbyteorder("=")))
            del arrays[name]
    return columns
