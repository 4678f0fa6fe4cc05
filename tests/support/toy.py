"""A workload without torch, so that its processes start fast. Most of its arms are faulty."""

import os
import time
from pathlib import Path

import numpy as np

from fusebench.settings import PositiveCount, Settings
from fusebench.workload import Arm, Workload


class Parameters(Settings):
    size: PositiveCount = 33


def make_fixture(parameters, files):
    if parameters.size == 13:
        raise RuntimeError("an unlucky fixture")
    return {"x": np.arange(parameters.size, dtype=np.float32)}


def arm(role, square):
    def prepare(fixture, parameters, device):
        return lambda: {"y": square(fixture["x"])}

    return Arm(role, "Squares <i>x</i>.", prepare)


def exhaust(x):
    raise MemoryError("no room")


def edit_own_source(x):
    with Path(__file__).open("a") as source:
        source.write("# edited\n")
    return x * x


WORKLOAD = Workload(
    description="Squares.",
    parameters=Parameters,
    fixture=make_fixture,
    reference=lambda fixture, parameters: {"y": fixture["x"].astype(np.float64) ** 2},
    fields=["y"],
    arms={
        "stock": arm("baseline", np.square),
        "right": arm("fused", lambda x: x * x),
        "drops_tail": arm("fused", lambda x: np.append((x * x)[:-1], 0)),
        "dies_on_33": arm("fused", lambda x: os._exit(7) if len(x) == 33 else x * x),
        "hangs_on_33": arm("fused", lambda x: time.sleep(600) if len(x) == 33 else x * x),
        "edits": arm("fused", edit_own_source),
        "exhausts": arm("fused", exhaust),
    },
)
