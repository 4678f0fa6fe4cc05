"""Real arms with planted causes, and arms that break under the profiler."""

import gzip
import json
import os
import sys
from pathlib import Path

import pytest
import torch
from tests.support.project import QUICK, Project, finished

import fusebench
from fusebench.archive.integrity import read_whole_run

OPTIONS = {**QUICK, "rounds": 2}
KERNELS = r"""
extern "C" __global__ void by_columns(const float* x, float* y, int side) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int at = i % side * side + i / side;  // neighbouring threads are a row apart
    y[at] = 2 * x[at];
}

// 128 live values in each thread, and a bound that leaves room for 32.
extern "C" __global__ void __launch_bounds__(1024, 2) crowded(const float* x, float* y, int side) {
    int first = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    float held[128];
    #pragma unroll
    for (int k = 0; k < 128; ++k) held[k] = ((const volatile float*)x)[first + k * threads];
    #pragma unroll
    for (int k = 127; k >= 0; --k) ((volatile float*)y)[first + k * threads] = 2 * held[k];
}
"""
ON_GPU = """
import numpy as np
import torch
from fusebench import Arm, Workload

def by_columns(x, kernels):
    y = torch.empty_like(x)
    kernels.by_columns(x.numel() // 256, 256, x, y, np.int32(len(x)))
    return y

def crowded(x, kernels):
    y = torch.empty_like(x)
    kernels.crowded(x.numel() // (128 * 1024), 1024, x, y, np.int32(len(x)))
    return y

def waits(x):
    for _ in range(8):
        x[0, 0].item()
    return 2 * x

def launches(x):
    y = torch.empty_like(x)
    for row in range(0, len(x), 8):
        torch.mul(x[row : row + 8], 2, out=y[row : row + 8])
    return y

WORKLOAD = Workload(
    fixture=lambda seed=0: {"x": np.random.default_rng(seed).random((4096, 4096), np.float32)},
    reference=lambda x: 2 * x,
    arms={
        "stock": Arm("baseline", lambda x: 2 * x, data="torch"),
        "passes": Arm("fused", lambda x: (2 * x).neg().neg().neg().neg(), data="torch"),
        "layout": Arm("fused", by_columns, data="torch", sources=["planted.cu"]),
        "spills": Arm("fused", crowded, data="torch", sources=["planted.cu"]),
        "waits": Arm("fused", waits, data="torch"),
        "launches": Arm("fused", launches, data="torch"),
        "cupy": Arm("fused", lambda x: x + x, data="cupy"),
    },
)
"""


def double(x):
    return 2 * x


def drawn():
    return (torch.randn(64, 64),)


def under_the_profiler(fault):
    def arm(x):
        if torch.autograd._profiler_enabled():
            fault()
        return x + x

    return arm


def calls_of(run):
    return run.calls.merge(run.samples[["measurement_id", "label", "arm", "round"]])


@pytest.mark.slow
def test_a_sweep_is_profiled_once_and_archived_without_paths(tmp_path):
    def passes(x):
        assert "torch._inductor" not in sys.modules
        return (x + x).neg().neg()

    def tiny(x):
        return torch.stack([row + row for row in x])

    sweep = {"square": drawn, "a/../wide": lambda: (torch.randn(32, 256),)}
    result = fusebench.bench([passes, tiny], double, sweep, **OPTIONS | {"control": True})
    run = read_whole_run(result.save(tmp_path / "run"))
    calls = calls_of(run).set_index(["arm", "label"])
    assert len(calls) == 6 and set(calls["round"]) == {0} and set(calls.missing) == {""}
    assert list(calls.passes["passes"]) == [3, 3] and list(calls.passes["baseline"]) == [1, 1]
    assert calls.operators["tiny", "square"] == 66
    assert calls.input_bytes["tiny", "square"] == calls.output_bytes["tiny", "square"] == 4 * 64**2
    assert result.why in list(result.table.why) and not result.table.host_limited.any()
    assert "| passes | aten::neg | 2 |" in (tmp_path / "run/summary.md").read_text()
    files = result.save_traces(tmp_path / "traces")
    assert len(files) == 6 and {file.parent for file in files} == {tmp_path / "traces"}
    assert json.loads(gzip.decompress(files[0].read_bytes()))["traceEvents"]
    with pytest.raises(fusebench.InputError, match="not an empty folder"):
        result.save_traces(tmp_path / "traces")


@pytest.mark.slow
def test_a_fault_under_the_profiler_loses_only_the_explanation(tmp_path):
    def raises():
        raise PermissionError("/srv/nobody/counters is locked")

    def hangs():
        sys.modules["signal"].alarm(1)  # only shortens the limit that is set
        sys.modules["time"].sleep(60)

    faults = {"raises": raises, "crashes": os.abort, "hangs": hangs}
    arms = {name: under_the_profiler(fault) for name, fault in faults.items()}
    result = fusebench.bench(arms, double, drawn, **OPTIONS, strict=True)
    assert set(result.table.gate) == {"pass"} and result.table.speedup.notna().all()
    assert set(result.table.findings) == {""} and result.why == ""
    missing = calls_of(read_whole_run(result.save(tmp_path / "run"))).set_index("arm").missing
    assert "PermissionError" in missing["raises"] and "/srv" not in missing["raises"]
    assert "crashed" in missing["crashes"] and "crashed" in missing["hangs"]


@pytest.mark.slow
def test_check_does_not_profile():
    result = fusebench.check(lambda x: x + x, double, drawn)
    assert result.run.calls.empty and result.why == ""


@pytest.mark.slow
def test_a_worker_without_torch_does_not_import_it_and_the_command_prints_why(tmp_path):
    project = Project(tmp_path)
    project.write(
        "plain.py",
        """
        import numpy as np
        from fusebench import Arm, Workload

        WORKLOAD = Workload(
            fixture=lambda seed=0: {"x": np.random.default_rng(seed).random(100)},
            reference=lambda x: 2 * x,
            arms={
                "stock": Arm("baseline", lambda x: 2 * x),
                "mine": Arm("fused", lambda x: (x + x).neg().neg(), data="torch"),
            },
        )
        """,
    )
    done = project.fusebench({**QUICK, "device": "cpu", "plain": {"file": "plain.py"}})
    assert done.returncode == 0, done.stdout
    assert list(project.table("calls").missing) == ["it does not use torch", ""]
    assert len(list(Path(tmp_path, "results/rounds").rglob("trace.json.gz"))) == 1
    arguments = "--json", "--device", "cpu", "--rounds", "2", "--traces", "traces"
    output, _ = project.module("fusebench", "bench", "plain.py", *arguments).communicate()
    (row,) = json.loads(output[output.index("[\n") :])
    assert isinstance(row["why"], str) and row["host_limited"] is False
    assert len(list((tmp_path / "traces").iterdir())) == 2


@pytest.mark.gpu
@pytest.mark.free_gpu
@pytest.mark.slow
def test_the_five_causes_on_a_gpu(tmp_path):
    project = Project(tmp_path)
    project.write("planted.cu", KERNELS)
    project.write("planted.py", ON_GPU)
    arguments = "planted.py", "--device", "cuda", "--rounds", "2", "--out", "reports/latest"
    done = finished(project.module("fusebench", "bench", *arguments))
    assert done.returncode == 0, done.stdout
    assert set(project.table("calls").missing) == {""}
    lines = {x.split()[1]: x for x in done.stdout.splitlines() if x.startswith("Why ")}
    assert "5 kernels where stock runs 1" in lines["passes"]
    assert "uncoalesced" in lines["layout"] and "register spills" in lines["spills"]
    assert "8 times, most often in aten::item" in lines["waits"]
    assert "512 launches" in lines["launches"] and "the host limits" in lines["launches"]
    assert "cupy_add" in project.text("index.html")
    assert "--kernel-name by_columns" in project.text("summary.md")


@pytest.mark.gpu
def test_a_triton_kernel_is_seen_with_its_local_memory():
    triton = pytest.importorskip("triton")
    global tl
    import triton.language as tl

    @triton.jit
    def twice(x, y, size, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, 2 * tl.load(x + at, at < size), at < size)

    def mine(x):
        y = torch.empty_like(x)
        twice[(triton.cdiv(len(x), 256),)](x, y, len(x), 256)
        return y

    result = fusebench.bench(mine, double, (torch.randn(4096, device="cuda"),), **OPTIONS)
    (kernel,) = result.run.kernels.query("kernel == 'twice'").itertuples()
    assert (kernel.runs, kernel.local_bytes) == (1, 0) and kernel.registers > 0
    assert result.table.host_limited.all()
