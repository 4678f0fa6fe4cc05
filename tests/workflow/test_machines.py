"""GPUs that we do not have, against stand-ins for the driver and NVML."""

import math

import pytest
from tests.support import stand_in_gpu
from tests.support.project import QUICK, Project, finished
from tests.support.stand_in_gpu import CARD, SLICE

T4, GB10 = ("Tesla T4", 75, CARD), ("NVIDIA GB10", 121, CARD)
A100_SLICE = ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 80, SLICE)
PLAN_AND_START = """
import os
from fusebench.measure.isolation import worker_environment
from fusebench.measure.nvml import GpuMonitor
from fusebench.measure.worker.driver import Driver
from fusebench.planning.devices import select_devices

(device,), _ = select_devices("auto", [0])
os.environ.update(worker_environment(1, device.uuid))
state = GpuMonitor(Driver().uuid).state(1, 8)
print(device.capability, device.uuid, device.driver, state.gpu_uuid, state.sm_clock_mhz)
"""
WORKLOAD = """
import numpy as np
from fusebench import Arm, Workload
from spikefuse import runtime

def shipped(x):
    runtime.load_cuda(next(source for source in runtime.library_sources() if source.is_cuda))

WORKLOAD = Workload(
    fixture=lambda: {"x": np.linspace(1, 2, 33, dtype=np.float32)},
    reference=np.square,
    operations=lambda: 33,
    arms={
        "stock": Arm("baseline", np.square),
        "own": Arm("fused", lambda x: x * x),
        "shipped": Arm("fused", shipped),
    },
)
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return stand_in_gpu.build_libraries(tmp_path_factory.mktemp("driver"))


@pytest.mark.parametrize(
    "gpu", [T4, ("Tesla V100", 70, CARD), GB10, A100_SLICE, ("A slice by its UUID", 90, SLICE)]
)
def test_the_plan_the_worker_and_nvml_mean_the_same_device(tmp_path, libraries, gpu):
    project, (_, capability, uuid) = Project(tmp_path), gpu
    stand_in_gpu.install(project, libraries, *gpu)
    done = finished(project.interpret("-c", PLAN_AND_START))
    assert done.stdout.split() == [str(capability), uuid, "580.1", uuid, "1410"], done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("gpu", [T4, GB10, A100_SLICE])
def test_a_whole_run_loses_only_the_floor_and_the_kernels_that_need_sm_80(tmp_path, libraries, gpu):
    project, (name, capability, uuid) = Project(tmp_path), gpu
    stand_in_gpu.install(project, libraries, *gpu)
    project.write("square.py", WORKLOAD)
    arms = ["stock", "own", *["shipped"] * (capability < 80)]
    options = QUICK | {"device": "cuda", "allow_busy_gpu": False, "l2": "warm"}
    done = project.fusebench(options | {"square": {"file": "square.py", "arms": arms}})
    assert done.returncode == (capability < 80), done.stdout
    assert ("sm_75; spikefuse's own kernels need sm_80" in done.stdout) == (capability < 80)

    summary, samples = project.table("summary").set_index("arm"), project.table("samples")
    assert summary.gate["own"] == "pass" and summary.ceiling.isna().all()
    assert set(samples.gpu_uuid) == {uuid} and set(samples.device) == {name}
    assert project.provenance()["comparisons"][0]["device"]["uuid"] == uuid
    assert uuid in project.text("index.html")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "watts", "reason"),
    [(GB10, "200", ""), (GB10, "", "no energy counter"), (A100_SLICE, "200", "a slice shares")],
)
def test_the_report_has_the_energy_or_says_why_not(tmp_path, libraries, gpu, watts, reason):
    project = Project(tmp_path)
    stand_in_gpu.install(project, libraries, *gpu)
    project.variables["STAND_IN_WATTS"] = watts
    project.write("square.py", WORKLOAD.replace("operations=", "synaptic_events="))
    section = {"file": "square.py", "arms": ["own"], "energy_seconds": 1}
    done = project.fusebench(QUICK | {"device": "cuda", "square": section})
    assert done.returncode == 0, done.stdout
    (row,) = project.table("summary").itertuples()
    if reason:
        assert reason in row.no_energy and math.isnan(row.joules)
    else:
        assert row.joules_per_event == pytest.approx(row.joules / 33) and row.joules > 0
    for page in ("index.html", "summary.md"):
        assert (reason or "Energy per synaptic event") in project.text(page)
