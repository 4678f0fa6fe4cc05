"""What only a GPU can show: its state, its limits, and kernels of other libraries."""

import json
import subprocess
import sys

import pytest
import torch
from tests.support.project import QUICK, Project, toy

import fusebench
from spikefuse.runtime import find_gpu

pytestmark = pytest.mark.gpu
WORKLOAD = """
import numpy as np
import torch
import triton
import triton.language as tl
from fusebench import Arm, Workload

@triton.jit
def square(x, y, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < size)
    tl.store(y + at, values * values, at < size)

def in_triton(x, block=128):
    y = torch.empty_like(x)
    square[(triton.cdiv(len(x), block),)](x, y, len(x), block)
    return y

def in_a_graph(x):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = (x + 0) * x
    return lambda: graph.replay() or y

WORKLOAD = Workload(
    fixture=lambda size=4097: {"x": torch.linspace(1, 2, size, dtype=torch.bfloat16)},
    reference=np.square,
    operations=lambda size: size,
    arms={
        "graph": Arm("baseline", prepare=in_a_graph, data="torch"),
        "triton": Arm("fused", in_triton, data="torch"),
        "hungry": Arm("fused", lambda x: x.new_empty(2**28), data="torch"),
    },
)
"""


def test_triton_graphs_memory_limit_and_machine_state(tmp_path):
    pytest.importorskip("triton")
    project = Project(tmp_path)
    project.write("squares.py", WORKLOAD)
    project.variables["CUDA_VISIBLE_DEVICES"] = find_gpu(0).uuid
    options = {"device": "cuda", "rounds": 2, "memory_limit_gib": 0.25, "min_sample_seconds": 0.01}
    done = project.fusebench({**QUICK, **options, "rtol": 2**-7, "squares": {"file": "squares.py"}})
    assert project.runs(), done.stdout

    summary, samples = (project.table(name).set_index("arm") for name in ("summary", "samples"))
    assert list(summary.gate) == ["pass", "pass", "skipped"], done.stdout
    assert list(samples.status[["hungry"]]) == ["out_of_memory"]
    assert list(samples.compiled["triton"]) == [True, False]
    assert summary.ceiling["triton"] == "bfloat16 arithmetic"
    timed = samples[samples.status == "ok"]
    assert timed.memory_limit_bytes.iloc[0] == pytest.approx(2**28, rel=1e-3)
    assert (timed.sm_clock_mhz > 0).all() and (timed.memory_clock_mhz > 0).all()
    assert timed[["throttle_reasons", "other_processes", "mps"]].notna().all(axis=None)
    assert set(timed.gpu_uuid) == {find_gpu(0).uuid}


def test_waiting_for_a_shared_gpu_is_not_skipping_work():
    code = "import torch; x = torch.ones(4096, 4096, device='cuda'); print(flush=True)\n"
    code += "while True: (x @ x @ x).sum().item()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            result = fusebench.check(torch.tanh, torch.tanh, (torch.randn(4096, device="cuda"),))
        finally:
            other.kill()
    assert result.gate == "pass"


def test_a_busy_gpu_is_refused_unless_allowed(tmp_path):
    project = Project(tmp_path)
    config = toy(["stock"], {"size": 5}, device="cuda", allow_busy_gpu=False)
    code = "import cupy; x = cupy.ones(1); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        refused = project.fusebench(config)
        allowed = project.fusebench(config | {"allow_busy_gpu": True})
        other.kill()
    assert refused.returncode == 2 and "is not free: it is used by process" in refused.stdout
    assert allowed.returncode == 0 and "another process was on the GPU" in allowed.stdout


IN_CUPY = """
import pathlib
import cupy, numpy as np
from fusebench import Arm, Workload

header = pathlib.Path("gain.h").absolute()
with_header = cupy.ElementwiseKernel(
    "T x", "T y", "y = GAIN * x * x", preamble=f'#include "{header}"'
)
WORKLOAD = Workload(
    fixture=lambda: {"x": np.linspace(1, 2, 4097, dtype=np.float32)},
    reference=np.square,
    arms={
        "stock": Arm("baseline", lambda x: x * x + 0 * x.sum(), data="cupy"),
        "fused": Arm("fused", lambda x: with_header(x), data="cupy"),
    },
)
"""


def test_cupys_own_kernels_are_kept_but_an_edited_header_is_compiled(tmp_path):
    project = Project(tmp_path)
    project.write("mine.py", IN_CUPY)
    config = {**QUICK, "device": "cuda", "explain": False, "mine": {"file": "mine.py"}}
    for gain, gate, compiled in ((1, "pass", True), (2, "fail", False)):
        project.write("gain.h", f"#define GAIN {gain}")
        done = project.fusebench(config, "--remeasure")
        assert project.table("summary").set_index("arm").gate["fused"] == gate, done.stdout
        (measured,) = tmp_path.glob("results/rounds/mine/*.json")
        stock = json.loads(measured.read_text())["samples"][0]
        assert (stock["arm"], stock["compiled"]) == ("stock", compiled)
