"""The places where rounding decides the reference's value, as at a threshold or a near tie.

They are found by running the reference on inputs that are a few roundings away. In those places,
each value that it then gives is right.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import is_continuous, is_discrete, is_numeric
from fusebench.api.blocks import nudge, over_blocks
from fusebench.api.stored import Stored, is_saved, save_arrays
from fusebench.gate.rounding import FLOAT32_UNIT, sizes_of
from fusebench.gate.runner import Runner
from fusebench.planning.specs import Parameters

NUDGE = 64  # in roundings of float32, which is well beyond what a right arm is off by
_PAIRS, _LARGE = 2, 2**20
_JUMP = 0.01  # a change, relative to the values, that such a nudge cannot cause smoothly
_MOST_SHARE, _MOST_PLACES = 0.01, 4  # beyond both, ties are the rule, and need a check function


def nudged_outputs(
    runner: Runner, inputs: Stored, run: int, parameters: Parameters | None = None
) -> dict[str, Any]:
    """Each odd run mirrors the one before, so that one of the two crosses a near threshold."""

    def copy(name: str) -> NDArray[Any]:
        values = inputs.copy(name, "float64")
        if is_continuous(values):
            random = np.random.default_rng([run // 2, list(inputs).index(name)])
            nudge(values, NUDGE * FLOAT32_UNIT, random, mirrored=bool(run % 2))
        return values

    return runner.attempt(inputs, copy, parameters)


def save_undecided(
    runner: Runner,
    inputs: Stored,
    folder: Path,
    parameters: Parameters | None = None,
    first_run: Mapping[str, Any] | None = None,
) -> None:
    """For the reference's outputs in `folder`. The caller may have made the `first_run`."""
    right = dict(Stored(folder))
    worthwhile = runner.is_instant or any(map(is_discrete, right.values()))
    if not (worthwhile and {"float32", "complex64"} & {*inputs.dtypes.values()}):
        return
    found: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {name: [] for name in right}
    jumps = {name: _JUMP * sizes_of([x])[1] for name, x in right.items() if not is_discrete(x)}
    is_large = min((x.size for x in right.values()), default=0) >= _LARGE
    for run in range(2 * _PAIRS):
        if run == 2 and is_large and not any(len(x) for runs in found.values() for x, _ in runs):
            break  # among so many values, a threshold would have shown
        made = None if run else first_run
        for name, values in (made or nudged_outputs(runner, inputs, run, parameters)).items():
            if name in right and is_numeric(values) and values.shape == right[name].shape:
                places = _jumps(values.ravel(), right[name].ravel(), jumps.get(name))
                found[name].append((places, values.ravel()[places]))
    kept = {}
    for name, runs in found.items():
        if not runs:
            continue
        places, values = (np.concatenate(parts) for parts in zip(*runs, strict=True))
        if 0 < len(np.unique(places)) <= max(_MOST_PLACES, _MOST_SHARE * right[name].size):
            kept[name] = places, values
    save_arrays(folder.with_name(f"{folder.name}-undecided"), kept)


class Expected:
    """The reference's outputs in one folder, with its other right values."""

    def __init__(self, folder: Path) -> None:
        self.fields: Mapping[str, NDArray[Any]] = dict(Stored(folder))
        others = folder.with_name(f"{folder.name}-undecided")
        self._others = Stored(others).copies() if is_saved(others) else {}
        self.alternatives: dict[str, NDArray[Any]] = {}  # whole fields that are right too

    def nearest(self, field: str, values: NDArray[Any]) -> NDArray[Any]:
        """In each undecided place, the right value that is nearest to the arm's."""
        expected = self.fields[field]
        if values.shape != expected.shape or not is_numeric(values):
            return expected
        expected = self._nearest_nudged(field, values) if field in self._others else expected
        if (other := self.alternatives.get(field)) is None:
            return expected
        wide = values.astype(np.promote_types(values.dtype, float))
        with np.errstate(all="ignore"):
            return np.where(np.abs(wide - other) < np.abs(wide - expected), other, expected)

    def _nearest_nudged(self, field: str, values: NDArray[Any]) -> NDArray[Any]:
        expected = self.fields[field]
        places, others = self._others[field]
        own, nearest = values.ravel()[places].astype(complex), expected.flatten()
        gaps = np.abs(own - others)
        order = np.argsort(-gaps)  # so that the best of a place's values is written last
        better = order[(gaps < np.abs(own - nearest[places]))[order]]
        nearest[places[better]] = others[better]
        return nearest.reshape(expected.shape)


def _jumps(values: NDArray[Any], right: NDArray[Any], least: float | None) -> NDArray[np.intp]:
    """In a discrete field, which has no `least`, every change is one."""
    if least is None:
        return np.flatnonzero(values != right)
    parts = over_blocks(
        lambda x: x.start + np.flatnonzero(np.abs(values[x] - right[x]) > least), len(right)
    )
    return np.concatenate([np.empty(0, np.intp), *parts])
