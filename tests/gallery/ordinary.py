"""Right arms, written in the many ways that people write them."""

import importlib.util
from pathlib import Path

import numpy as np

from fusebench import Arm, Workload


def fixture():
    random = np.random.default_rng(0)
    spikes = (random.random((3, 5)) < 0.5).astype(np.float32)
    return {"weights": random.random((3, 5), np.float32), "spikes": spikes, "bias": 0.5}


def dense(weights, spikes, bias=0.0, axis=(0, 1)):
    return (weights * spikes).sum(axis=axis) + bias, int(spikes.sum())


def event_driven(weights, spikes, bias):
    return float(weights[spikes > 0].sum() + bias), (spikes > 0).sum()


def like_a_module(bias):
    return lambda *arguments: dense(*arguments, bias)


def generates_code():
    file = Path("generated.py")
    file.write_text("def total(x):\n    return x.sum()\n")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("it", file))
    module.__loader__.exec_module(module)
    return lambda weights, spikes, bias: (module.total(weights * spikes) + bias, int(spikes.sum()))


def garbled():
    raise ValueError(b"\xff\x00".decode(errors="surrogateescape"))


WORKLOAD = Workload(
    fixture=fixture,
    reference=dense,
    arms={
        "dense": Arm("baseline", dense),
        "event_driven": Arm("fused", event_driven),
        "like_a_module": Arm("fused", prepare=like_a_module),
        "generates_code": Arm("fused", prepare=generates_code),
        "garbled": Arm("fused", garbled),
    },
)
