"""Squares <i>x</i> without torch, so that its processes start fast. Most arms are faulty."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from fusebench import Arm, Workload
from fusebench.errors import UnsupportedError


def fixture(size=33):
    if size == 13:
        raise RuntimeError("an unlucky fixture")
    return {"x": np.arange(size, dtype=np.float32)}


def leave_a_child():
    """In a session of its own, where killing the worker's process group would not reach it."""
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    with Path("children").open("a") as children:
        print(os.getpid(), subprocess.Popen(sleeper, start_new_session=True).pid, file=children)


def dies_on_33(x):
    if len(x) == 33:
        leave_a_child()
        os._exit(7)
    return x * x


def hangs_on_33(x):
    if len(x) == 33:
        leave_a_child()
        time.sleep(600)
    return x * x


def hangs_while_told_to(x):
    return hangs_on_33(x) if Path("hang").exists() else x * x


def declines_64(x):
    if len(x) == 64:
        raise UnsupportedError("it needs more memory")
    return x * x


def imports(x, module="absent_package"):
    return __import__(module).square(x)


WORKLOAD = Workload(
    fixture=fixture,
    reference=np.square,
    arms={
        "stock": Arm("baseline", np.square),
        "right": Arm("fused", lambda x: x * x),
        "dies_on_33": Arm("fused", dies_on_33),
        "hangs_on_33": Arm("fused", hangs_on_33),
        "hangs_while_told_to": Arm("fused", hangs_while_told_to),
        "exhausts": Arm("fused", lambda x: np.empty(2**50)),
        "declines_64": Arm("baseline", declines_64),
        "imports": Arm("fused", imports),
        "needs_a_gpu": Arm("fused", np.square, device="cuda"),
    },
)
