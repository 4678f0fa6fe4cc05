"""The fresh process in which one arm is timed: `python -m fusebench.worker TASK.json`.

It appends one JSON line per case to the task's `results` file, and stops at the first failure,
after which the process cannot be trusted.
"""

import gc
import json
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from fusebench.arrays import load_arrays, save_arrays
from fusebench.isolation import read_back
from fusebench.meters import CpuMeter, GpuMeter
from fusebench.workload import load_workload


def work(task: dict[str, Any]) -> None:
    # The default action of SIGALRM ends even a process that is stuck in a kernel.
    signal.setitimer(signal.ITIMER_REAL, task["timeout_seconds"])
    meter: CpuMeter | GpuMeter | None = None
    for case in task["cases"]:
        try:
            meter = meter or _start(task)
            result = {"status": "ok", **_measure(task, case, meter)}
        except Exception as error:
            traceback.print_exc()
            kind = type(error).__name__
            out_of_memory = isinstance(error, MemoryError) or kind == "OutOfMemoryError"
            status = "out_of_memory" if out_of_memory else "crashed"
            result = {"status": status, "error": f"{kind}: {error}"[:2000]}
        result |= read_back() | (meter.describe() if meter else {})
        with Path(task["results"]).open("a") as results:
            print(json.dumps(result), file=results)
        if result["status"] != "ok":
            return
        signal.setitimer(signal.ITIMER_REAL, task["timeout_seconds"])


def _start(task: dict[str, Any]) -> CpuMeter | GpuMeter:
    # Import the arm's libraries now, or the first case would be charged for their memory.
    gc.disable()
    __import__(load_workload(task["workload"]).arms[task["arm"]].prepare.__module__)
    gc.freeze()  # or each collection would walk all of torch's objects
    gc.enable()
    return GpuMeter(task["memory_limit_gib"]) if task["device_type"] == "cuda" else CpuMeter()


def _measure(
    task: dict[str, Any], case: dict[str, Any], meter: CpuMeter | GpuMeter
) -> dict[str, Any]:
    workload = load_workload(task["workload"])
    parameters = workload.parameters(**case["parameters"])
    meter.start_case()
    fixture = load_arrays(Path(case["fixture"]))
    start = time.perf_counter()
    call = workload.arms[task["arm"]].prepare(fixture, parameters, task["device_type"])
    meter.synchronise()
    setup_seconds = time.perf_counter() - start
    del fixture

    meter.reset_peak()
    for _ in range(case["warmups"]):
        call()
    timing = meter.time(call, case["calls"])
    peak_bytes = meter.peak_bytes()
    save_arrays(Path(case["outputs"]), timing.outputs)
    return {
        "seconds": timing.seconds,
        "device_seconds": timing.device_seconds,
        "setup_seconds": setup_seconds,
        "peak_bytes": peak_bytes,
        "measured_at": time.time(),
    }


if __name__ == "__main__":
    work(json.loads(Path(sys.argv[1]).read_text()))
