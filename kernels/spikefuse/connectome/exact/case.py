"""Read a diagnostic case, and refuse one that breaks a rule of the format."""

import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikefuse.arguments import require_integer, require_real
from spikefuse.connectome.model import Model
from spikefuse.errors import InputError
from spikefuse.io.errors import naming

FILES = ("spec.json", "arrays.npz")
DELAY_STEPS, REFRACTORY_STEPS, SYNAPSE_MV = 18, 22, 0.275
MAX_CELLS = 511
_MAX_BYTES = {"spec.json": 1 << 20, "arrays.npz": 1 << 30}  # the second unpacked
_ARRAYS = {  # dtype, and axes: steps, cells, edges
    "nodes": ("int32", "n"),
    "edge_id": ("int64", "e"),
    "src": ("int32", "e"),
    "dst": ("int32", "e"),
    "signed_raw": ("int64", "e"),
    "requests": ("uint8", "Tn"),
    "external_mv": ("float64", "Tn"),
    "initial_v_mv": ("float64", "n"),
    "initial_g_mv": ("float64", "n"),
}


@dataclass(frozen=True)
class Case:
    model: Model
    steps: int
    arrays: dict[str, NDArray[Any]]


def read_case(folder: Path) -> Case:
    with naming(path := folder / "spec.json", RuntimeError, ValueError):
        _require_size(path, path.stat().st_size)
        model, steps = _spec(json.loads(path.read_bytes()))
    with naming(path := folder / "arrays.npz", RuntimeError, ValueError):
        arrays = _load(path)
        _check(arrays, steps)
    return Case(model, steps, arrays)


def _spec(spec: Any) -> tuple[Model, int]:
    def entry(within: Any, name: str) -> Any:
        if not isinstance(within, dict) or name not in within:
            raise InputError(f"`{name}` is missing")
        return within[name]

    def constant(name: str) -> float:
        return require_real(name, entry(entry(spec, "model"), name))

    if (dt_ms := require_real("dt_ms", entry(spec, "dt_ms"))) <= 0:
        raise InputError("`dt_ms` must be above 0")
    steps = require_integer("steps", entry(spec, "steps"), 1, 2**31 - 2)
    for name, milliseconds, expected in (
        ("duration_ms", require_real("duration_ms", entry(spec, "duration_ms")), steps),
        ("synaptic_delay_ms", constant("synaptic_delay_ms"), DELAY_STEPS),
        ("refractory_ms", constant("refractory_ms"), REFRACTORY_STEPS),
    ):
        if not math.isfinite(found := milliseconds / dt_ms) or round(found) != expected:
            raise InputError(f"`{name}` must be {expected:,} steps, not {found:g}")
    if constant("w_syn_mv_per_anatomical_synapse") != SYNAPSE_MV:
        raise InputError(f"`w_syn_mv_per_anatomical_synapse` must be {SYNAPSE_MV}")
    model = Model(
        rest_mv=constant("resting_potential_mv"),
        reset_mv=constant("reset_potential_mv"),
        threshold_mv=constant("threshold_mv"),
        delay_ms=DELAY_STEPS * dt_ms,
        refractory_ms=REFRACTORY_STEPS * dt_ms,
        dt_ms=dt_ms,
    )
    return model, steps


def _load(path: Path) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(path) as archive:
        if missing := [name for name in _ARRAYS if f"{name}.npy" not in archive.namelist()]:
            raise InputError(f"it lacks {', '.join(missing)}")
        _require_size(path, sum(archive.getinfo(f"{name}.npy").file_size for name in _ARRAYS))
    with np.load(path, allow_pickle=False) as stored:
        return {name: np.asarray(stored[name]) for name in _ARRAYS}


def _require_size(path: Path, size_bytes: int) -> None:
    if size_bytes > (limit := _MAX_BYTES[path.name]):
        raise InputError(f"it holds more than {limit >> 20:,} MiB, which is the limit")


def _check(arrays: dict[str, NDArray[Any]], steps: int) -> None:
    sizes = {"T": steps, "n": arrays["nodes"].size, "e": arrays["edge_id"].size}
    for name, (dtype, axes) in _ARRAYS.items():
        array, shape = arrays[name], tuple(sizes[axis] for axis in axes)
        if array.dtype != dtype or array.shape != shape:
            raise InputError(f"`{name}` must be {dtype} {shape}, not {array.dtype} {array.shape}")
    if not 0 < sizes["n"] <= MAX_CELLS:
        raise InputError(f"a case has from 1 to {MAX_CELLS} cells, not {sizes['n']:,}")
    for name in ("nodes", "edge_id"):
        if len(np.unique(arrays[name])) < len(arrays[name]):
            raise InputError(f"`{name}` has a value twice")
    for name, stop in (("src", sizes["n"]), ("dst", sizes["n"]), ("requests", 2)):
        if ((arrays[name] < 0) | (arrays[name] >= stop)).any():
            raise InputError(f"`{name}` must lie from 0 to {stop - 1}")
    if (np.diff(np.lexsort((arrays["edge_id"], arrays["src"]))) < 0).any():
        raise InputError("the edges must be sorted by `src` and then `edge_id`")
