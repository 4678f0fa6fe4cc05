"""Time each workload's fused arm at its default size and at ten times that.

    python calibration/tenfold.py [WORKLOAD ...]

There is no gate, since most references would take far too long at these sizes. The sizes are meant
for a GPU of 80 GB. All fixtures are drawn at once, into a temporary folder, so name fewer workloads
where memory or disk is short.
"""

import argparse
import gc
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from fusebench.api.binding import Scope, default_options
from fusebench.api.loading import load_workload
from fusebench.api.stored import Stored, save_arrays
from fusebench.measure.worker.buffers import placer
from fusebench.measure.worker.driver import Driver
from fusebench.measure.worker.inputs import Inputs
from fusebench.measure.worker.timer import Timer
from fusebench.report.formats import duration

Changes = dict[str, Any]

TENFOLD: dict[str, Changes] = {
    "currents": {"neurons": 666_580},
    "connectome": {"neurons": 1_386_390},
    "brunel": {"neurons": 100_000},
    "stdp": {"input_count": 1_000_000},
    "microcircuit": {"scale": 10},
    "brian": {"neurons": 40_000},
    "training": {"neurons": 666_580},
    "dipole": {"batch": 2560},
    "lif": {"neurons": 640 * 65536},
    "layer": {"batch": 640},
    "plasticity": {"pre": 12_952, "post": 12_952},
    "similarity": {"keys": 10**7},
    "sat": {"walkers": 40_960},
    "ternary": {"rows": 138_240},
}


def _parameters(name: str, changes: Changes) -> Changes:
    settings = load_workload(name).parameters
    assert settings is not None
    return dict(settings(**changes).model_dump())


def draw(name: str, changes: Changes, scratch: str) -> Path:
    workload, folder = load_workload(name), Path(tempfile.mkdtemp(dir=scratch), name)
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


def rows(sizes: dict[str, tuple[Changes, Changes]], device: str) -> Iterator[str]:
    """Of a Markdown table: a workload, its time at both sizes, and their ratio."""
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            folders = {
                name: [pool.submit(draw, name, changes, scratch) for changes in both]
                for name, both in sizes.items()
            }
        for name, both in sizes.items():
            times = []
            for changes, folder in zip(both, folders[name], strict=True):
                times.append(seconds(name, changes, folder.result(), device))
                if device == "cuda":
                    _free_gpu_memory()
            small, large = times
            yield f"| `{name}` | {duration(small)} | {duration(large)} | {large / small:.1f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=list(TENFOLD))
    names = parser.parse_args().names
    if unknown := set(names) - set(TENFOLD):
        parser.error(f"no workload is called {min(unknown)}; choose from {', '.join(TENFOLD)}")
    for row in rows({name: ({}, TENFOLD[name]) for name in names}, "cuda"):
        print(row, flush=True)
