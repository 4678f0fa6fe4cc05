"""Named arrays on disk: NumPy's .npz, inside LZ4 if the name ends in .lz4."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Takes NumPy arrays and torch tensors."""
    on_host: dict[str, Any] = {name: _to_numpy(value) for name, value in arrays.items()}
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **on_host)
    with pa.output_stream(path) as file:
        file.write(packed.getbuffer())


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    if path.suffix != ".lz4":
        with np.load(path) as stored:
            return dict(stored)
    with pa.input_stream(path) as file:
        return dict(np.load(io.BytesIO(file.read())))


def _to_numpy(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        in_numpy = str(value.dtype) != "torch.bfloat16"
        value = (value if in_numpy else value.float()).numpy(force=True)
    return np.asarray(value)
