"""Confine a timed process, and read back what really took effect."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from threadpoolctl import threadpool_info

from fusebench.measure.worker.messages import Confinement

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_PR_SET_PDEATHSIG, _PR_SET_THP_DISABLE, _PR_GET_THP_DISABLE = 1, 41, 42
_libc = ctypes.CDLL(None)


def choose_cpus(count: int) -> list[int]:
    """Up to `count` allowed CPUs: on separate cores if possible, far from CPU 0's interrupts."""
    allowed = sorted(os.sched_getaffinity(0), reverse=True)
    one_per_core = {_core(cpu): cpu for cpu in reversed(allowed)}.values()
    return sorted(sorted(allowed, key=lambda cpu: cpu not in one_per_core)[:count])


def worker_environment(threads: int, gpu_uuid: str | None) -> dict[str, str]:
    return {
        **os.environ,
        **dict.fromkeys(THREAD_VARIABLES, str(threads)),
        "CUDA_VISIBLE_DEVICES": gpu_uuid or "",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",  # NVIDIA's containers turn TF32 on with this
    }


def confine(cpus: Sequence[int]) -> None:
    """Call between fork and exec, so that every thread the libraries start inherits this."""
    os.sched_setaffinity(0, cpus)
    _prctl(_PR_SET_THP_DISABLE, 1)


@contextmanager
def with_huge_pages() -> Iterator[None]:
    """Lifts that part of the confinement for a while."""
    before = _prctl(_PR_GET_THP_DISABLE, 0)
    _prctl(_PR_SET_THP_DISABLE, 0)
    try:
        yield
    finally:
        _prctl(_PR_SET_THP_DISABLE, before)


def end_with_parent(ending: signal.Signals) -> None:
    """Call between fork and exec. The process gets that signal even if its parent is killed."""
    _prctl(_PR_SET_PDEATHSIG, ending)


def read_back() -> Confinement:
    pools = {pool["prefix"]: pool["num_threads"] for pool in threadpool_info()}
    if torch := sys.modules.get("torch"):
        pools["torch"] = torch.get_num_threads()
    huge_pages_disabled = _prctl(_PR_GET_THP_DISABLE, 0) == 1
    cpus = sorted(os.sched_getaffinity(0))
    return Confinement(cpus, dict(sorted(pools.items())), huge_pages_disabled)


def _core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


def _prctl(option: int, value: int) -> int:
    return int(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))
