"""Enlarge the second inputs if the reference hardly follows them.

A deep network with new weights lets through only a trace of its input, which no tolerance notices.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusebench.api.arrays import differs, is_discrete, thinned
from fusebench.api.stored import Stored, save_arrays
from fusebench.gate.redraw import is_scalable, varying, within
from fusebench.gate.runner import Runner

_FACTORS = [16.0**power for power in range(1, 7)]
# Beyond the second, the new outputs would be so large that they widened the tolerance.
_HARDLY, _TOO_FAR = 0.005, 0.5
_SAMPLED = 4096  # values of a field


def amplify_second(
    runner: Runner, first: Stored, right: Stored, inputs: Path, outputs: Path
) -> None:
    """Replaces what `draw_second` has saved, by the least factor that is enough."""
    workload, second = runner.workload, Stored(inputs, first, draw=1)
    if workload.redraw or workload.gate.checks or not (runner.is_quick and second.own):
        return
    if not _largest_change(Stored(outputs), right) < _HARDLY:
        return
    kept, trial = {name: second.copy(name) for name in second.own}, inputs.with_name("trial")
    scalable = [x for x in varying(workload, first) if x in kept and is_scalable(x, kept[x])]
    for factor in _FACTORS if scalable else ():
        with np.errstate(over="ignore"):
            values = kept | {name: factor * kept[name] for name in scalable}
        save_arrays(trial, within(values, workload, first), first.dtypes)
        change = _largest_change(runner.in_float64(Stored(trial, first, draw=1)), right)
        if _HARDLY <= change < _TOO_FAR:
            for folder in (inputs, outputs):
                shutil.rmtree(folder)
            save_arrays(outputs, runner.right(Stored(trial, first, draw=1)))
            trial.rename(inputs)
        shutil.rmtree(trial, ignore_errors=True)
        if not change < _HARDLY:
            return


def _largest_change(found: Mapping[str, NDArray[Any]], right: Stored) -> float:
    if found.keys() != right.keys():
        return np.inf
    return max((_change(found[name], x) for name, x in right.items()), default=np.inf)


def _change(new: NDArray[Any], old: NDArray[Any]) -> float:
    """The median among the values that changed, as a share of each one's own size."""
    if new.shape != old.shape or is_discrete(old):
        return np.inf if differs(new, old) else 0
    new, old = (thinned(x.flat, _SAMPLED) for x in (new, old))
    if (np.isfinite(new) != np.isfinite(old)).any():
        return np.inf
    changed = np.isfinite(old) & (new != old)
    with np.errstate(all="ignore"):
        return float(np.median(np.abs(new / old - 1)[changed])) if changed.any() else 0
