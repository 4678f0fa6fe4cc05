"""Time each workload's fused arm at its default size and at ten times that.

    python calibration/tenfold.py [WORKLOAD ...]

There is no gate, since most references would take far too long at these sizes. It needs a GPU of
80 GB, and 100 GB each of memory and temporary disk.
"""

import gc
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fusebench.arrays import Stored, save_arrays
from fusebench.binding import Scope, default_options
from fusebench.loading import load_workload
from fusebench.report.formats import duration
from fusebench.worker.buffers import placer
from fusebench.worker.driver import Driver
from fusebench.worker.inputs import Inputs
from fusebench.worker.timer import Timer

Changes = dict[str, Any]

TENFOLD: dict[str, Changes] = {
    "currents": {"neurons": 666_580},
    "connectome": {"neurons": 1_386_390},
    "brunel": {"neurons": 100_000},
    "stdp": {"input_count": 1_000_000},
    "training": {"neurons": 666_580},
    "dipole": {"batch": 2560},
    "lif": {"neurons": 640 * 65536},
    "plasticity": {"pre": 12_952, "post": 12_952},
    "similarity": {"keys": 10**7},
    "sat": {"walkers": 40_960},
    "ternary": {"rows": 138_240},
}


def _parameters(name: str, changes: Changes) -> Changes:
    settings = load_workload(name).parameters
    assert settings is not None
    return dict(settings(**changes).model_dump())


def draw(name: str, changes: Changes, folder: Path) -> Path:
    workload = load_workload(name)
    scope = Scope(workload, _parameters(name, changes), files={})
    save_arrays(folder, scope.evaluate(workload.fixture), scope.evaluate(workload.dtypes))
    return folder


def seconds(name: str, changes: Changes, folder: Path, device: str) -> float:
    """The median of five samples."""
    workload, parameters = load_workload(name), _parameters(name, changes)
    arm = workload.arms["fused"]
    inputs = Inputs(Stored(folder), placer(arm.data, device))
    timer = Timer(Driver() if device == "cuda" else None)
    options = default_options(arm, parameters)
    scope = Scope(workload, parameters, inputs, options, device=device, inputs=inputs, forced=None)
    call = scope.bind(scope.evaluate(arm.prepare) if arm.prepare else arm.function)
    restore = [inputs.restorer(workload.in_place)] if workload.in_place else []
    timer.sample(call, 2, 0, restore)
    return statistics.median(timer.sample(call, 1, 0.02, restore).seconds for _ in range(5))


def _free_gpu_memory() -> None:
    import cupy
    import torch

    gc.collect()
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def main(names: list[str]) -> None:
    cases = [(name, changes) for name in names for changes in ({}, TENFOLD[name])]
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor() as pool:
            folders = [Path(scratch, str(number)) for number in range(len(cases))]
            list(pool.map(draw, *zip(*cases, strict=True), folders))
        times = []
        for case, folder in zip(cases, folders, strict=True):
            times.append(seconds(*case, folder, "cuda"))
            _free_gpu_memory()
    for name, default, tenfold in zip(names, times[::2], times[1::2], strict=True):
        print(f"| `{name}` | {duration(default)} | {duration(tenfold)} | {tenfold / default:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(TENFOLD))
