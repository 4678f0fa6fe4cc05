"""The caller's side of kernel/threads.h."""

import ctypes
import os
from collections.abc import Callable


def default_threads() -> int:
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (wanted.isdecimal() and int(wanted)) or len(os.sched_getaffinity(0))


def call_on_any_threads(
    kernel: Callable[..., None], arguments: Callable[[int], bytes], threads: int
) -> None:
    """For a kernel that also works on fewer, as OMP_THREAD_LIMIT may have it."""
    while (given := call_on_threads(kernel, arguments(threads))) < threads:
        threads = given


def call_on_threads(kernel: Callable[..., None], arguments: bytes) -> int:
    """Returns the threads that OpenMP gave. With fewer than the arguments need, nothing ran."""
    outcome = (ctypes.c_int64 * 2)()
    kernel(arguments, ctypes.addressof(outcome))
    threads, trapped = outcome
    if trapped:
        raise ZeroDivisionError("the model's code divided an integer by zero")
    return int(threads)
