"""Named arrays in a folder of .npy files, with their dtypes, layouts and nesting."""

import contextlib
import io
import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import (
    NONE,
    PLAIN,
    converted,
    differs,
    dtype_name,
    is_on_gpu_with_bits_of,
    memory_order,
    sparse_strides,
    to_host,
)
from fusebench.api.binding import LazyMapping
from fusebench.api.blocks import copied
from fusebench.api.nesting import Tree, flatten, leaves_of, rebuilt
from fusebench.errors import located

_INDEX = "index.json"
# NumPy parses a header with `ast`, which some Pythons cannot do in two threads at once.
_LOADING = threading.Lock()
_PIECE_BYTES = 1 << 16


@dataclass(frozen=True)
class Layout:
    """All that an array is besides its values."""

    dtype: str
    shape: list[int]
    order: list[int]  # of its axes in memory, outermost first
    strides: list[int] | None  # in elements, if it has gaps, or runs backwards, or repeats values
    requires_grad: bool


def save_arrays(
    folder: Path,
    arrays: Mapping[str, Any],
    dtypes: Mapping[str, str] | None = None,
    differentiated: Collection[str] = (),
    like: Path | None = None,
) -> None:
    """Those named in `dtypes` are converted first. A name stands for all that is nested in it.

    An array that has the same bits in the folder `like` takes no more room.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (leaves, trees), dtypes, layouts = flatten(arrays), dtypes or {}, {}
    roots = {leaf: name for name, tree in trees.items() for leaf in leaves_of(tree)}
    for place, (name, value) in enumerate(leaves.items()):
        file, earlier = folder / f"{place}.npy", _mapped(like / f"{place}.npy") if like else None
        with located(f"`{name}`"):
            is_known = earlier is not None and is_on_gpu_with_bits_of(value, earlier)
            array = earlier if earlier is not None and is_known else to_host(value)
        dtype = NONE if value is None else dtypes.get(name, dtypes.get(roots[name]))
        if dtype and dtype != dtype_name(value):
            array = converted(array, dtype)
        marked = bool({name, roots[name]} & {*differentiated}) and array.dtype.kind in "fc"
        layouts[name] = layout = Layout(
            dtype=dtype or dtype_name(value),
            shape=list(array.shape),
            order=memory_order(array),
            strides=sparse_strides(value),
            requires_grad=marked or bool(getattr(value, "requires_grad", False)),
        )
        is_same = array is earlier or _has_same_bits(array.transpose(layout.order), earlier)
        if not (like and is_same and _linked(file, like / file.name)):
            np.save(file, array.transpose(layout.order))
    (folder / _INDEX).write_text(json.dumps([layouts, trees], default=vars))


def _loaded(source: Path | io.BytesIO) -> NDArray[Any]:
    with _LOADING:
        return np.asarray(np.load(source, mmap_mode="r" if isinstance(source, Path) else None))


def _mapped(file: Path) -> NDArray[Any] | None:
    """Unless it is too small for a link to matter."""
    is_large = file.exists() and file.stat().st_size > _PIECE_BYTES
    return _loaded(file) if is_large else None


def _has_same_bits(array: NDArray[Any], saved: NDArray[Any] | None) -> bool:
    if saved is None or (saved.dtype, saved.shape) != (array.dtype, array.shape):
        return False
    return not differs(*(x.ravel().view(np.uint8) for x in (saved, array)))


def _linked(file: Path, earlier: Path) -> bool:
    with contextlib.suppress(OSError):  # the file system may have no links
        file.hardlink_to(earlier)
        return True
    return False


def is_saved(folder: Path) -> bool:
    return (folder / _INDEX).exists()


def compress(file: Path) -> None:
    """Replace one .npy file of a stored folder by its LZ4 form, if that is much smaller.

    Dense floating values hardly shrink, and a plain file can be read without a copy.
    """
    import pyarrow as pa

    with pa.memory_map(str(file)) as plain:
        starts = range(0, plain.size(), max(_PIECE_BYTES, plain.size() // 16))
        pieces = b"".join(plain.read_at(_PIECE_BYTES, start) for start in starts)
        if len(pa.compress(pieces, "lz4")) > 0.7 * len(pieces):
            return
        with pa.output_stream(f"{file}.lz4") as packed:
            packed.write(plain.read_buffer())
    file.unlink()


class Stored(LazyMapping):
    """The read-only arrays of a folder, by their flat names.

    With a `base`, the folder holds other values for some of the arrays of that one. `draw` says
    which upstream gradient goes with them in a backward pass.
    """

    def __init__(self, folder: Path, base: "Stored | None" = None, draw: int = 0) -> None:
        layouts, trees = json.loads((folder / _INDEX).read_bytes())
        self._folder, self._base, self.draw = folder, base, draw
        self.own = {name: Layout(**layout) for name, layout in layouts.items()}
        self.layouts: Mapping[str, Layout] = self.own if base is None else base.layouts
        self.trees: Mapping[str, Tree] = trees if base is None else base.trees
        self.dtypes = {name: layout.dtype for name, layout in self.layouts.items()}
        super().__init__(self.dtypes, self._read)

    def leaves(self, names: Iterable[str]) -> list[str]:
        """The flat names of all that is nested in these."""
        return [leaf for name in names for leaf in leaves_of(self.trees.get(name, name))]

    def is_array(self, name: str) -> bool:
        return self.dtypes[name] not in (PLAIN, NONE)

    def nested(self, array: Callable[[str], Any]) -> Mapping[str, Any]:
        """As they were given, with numbers as numbers. `array` makes an array from its name."""

        def leaf(name: str) -> Any:
            if self.is_array(name):
                return array(name)
            return None if self.dtypes[name] == NONE else self[name].tolist()

        return LazyMapping(self.trees, lambda name: rebuilt(self.trees[name], leaf))

    def copies(self, at_least: str | None = None) -> Mapping[str, Any]:
        """For a workload's functions on the host. Floating ones are widened to `at_least`."""
        return self.nested(lambda name: self.copy(name, at_least))

    def copy(self, name: str, at_least: str | None = None) -> NDArray[Any]:
        array = self[name]
        widen = at_least and array.dtype.kind in "fc"
        dtype = np.promote_types(array.dtype, at_least) if widen else array.dtype
        return copied(array, dtype)

    def identity(self, name: str) -> tuple[object, ...]:
        """The same for arrays of several folders that share a file, and so their values."""
        file = self._file(name)
        return file.stat().st_ino if file.exists() else file, *self.own[name].order

    def _file(self, name: str) -> Path:
        return self._folder / f"{list(self.own).index(name)}.npy"

    def _read(self, name: str) -> NDArray[Any]:
        if self._base is not None and name not in self.own:
            return np.asarray(self._base[name])
        return self._in_memory_order(name).transpose(np.argsort(self.own[name].order))

    def _in_memory_order(self, name: str) -> NDArray[Any]:
        if (file := self._file(name)).exists():
            return _loaded(file)
        import pyarrow as pa

        with pa.input_stream(f"{file}.lz4") as packed:
            return _loaded(io.BytesIO(packed.read()))
