"""Workers that start ahead, under a stand-in for the driver."""

import json

import psutil
import pytest
from tests.support import stand_in_gpu
from tests.support.project import QUICK, Project, finished

WORKLOAD = """
import json, os, pathlib
import numpy as np, psutil
from fusebench import Arm, Workload

early = "libcuda" in pathlib.Path("/proc/self/maps").read_text()
if "CUDA_VISIBLE_DEVICES" in os.environ and os.environ["CUDA_VISIBLE_DEVICES"] != "0":
    {at_import}

def prepare():
    others = [x.status() for x in psutil.Process().parent().children() if x.pid != os.getpid()]
    with open("notes", "a") as notes:
        print(json.dumps([os.getpid(), early, others]), file=notes)
    {at_set_up}
    return lambda x: x * x

WORKLOAD = Workload(
    fixture=lambda: dict(x=np.linspace(1, 2, 33)),
    reference=np.square,
    arms=dict(only=Arm("baseline", prepare=prepare)),
)
"""
COUNTING = """
import dataclasses, time
from fusebench.measure.locks import device_if_free

def spares():
    family = psutil.Process().parent().children(recursive=True)
    return max(0, sum("fork_server" in " ".join(x.cmdline()) for x in family) - 1)

def fixture():
    if not os.path.exists("counted"):
        while spares() < 4:
            time.sleep(0.1)
        most = spares()
        time.sleep(%d)
        with device_if_free(os.environ["STAND_IN_UUID"]) as is_free:
            json.dump([most, spares(), not is_free], open("counted", "w"))
    return dict(x=np.linspace(1, 2, 33))

WORKLOAD = dataclasses.replace(WORKLOAD, fixture=fixture)
"""
PROGRAM = """
import pathlib, sys
from fusebench.direct.session import measure_workload
print(measure_workload(pathlib.Path("w.py").resolve(), eval(sys.argv[1]), True).table.gate[0])
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return stand_in_gpu.build_libraries(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def notes(tmp_path, libraries):
    """By worker: whether it had the GPU before its file, and the states of the other workers."""

    def run(at_import="pass", at_set_up="pass", rounds=2):
        project = Project(tmp_path)
        stand_in_gpu.install(project, libraries, "A card", 90)
        project.write("w.py", WORKLOAD.format(at_import=at_import, at_set_up=at_set_up))
        options = QUICK | {"device": "cuda", "rounds": rounds, "explain": False}
        done = finished(project.interpret("-c", PROGRAM, repr(options)))
        assert done.stdout.split()[-1] == "pass", done.stdout
        lines = map(json.loads, (tmp_path / "notes").read_text().splitlines())
        by_pid = {pid: rest for pid, *rest in lines}
        assert not any(map(psutil.pid_exists, by_pid))
        return list(by_pid.values())

    return run


def test_each_sample_has_a_process_of_its_own_while_the_later_ones_sleep(notes):
    assert notes(rounds=3) == [[True, ["sleeping"] * count] for count in (2, 1, 0)]


@pytest.mark.parametrize(
    "at_import",
    [
        "os.environ['CUDA_LAUNCH_BLOCKING'] = '1'",
        pytest.param("assert not early, 'already initialized'", marks=pytest.mark.slow),
    ],
)
def test_a_file_that_must_come_before_the_gpus_first_use_does(notes, at_import):
    assert [early for early, _ in notes(at_import)] == [False, False]


def test_an_arm_is_not_blamed_for_the_memory_of_the_spares(notes):
    found = notes(at_set_up="if others: raise MemoryError")
    assert [others for _, others in found] == [["sleeping"], [], []]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "at_the_end"), [(0, 4), (14, 0)])
def test_a_run_starts_its_spares_beside_the_fixture_but_gives_the_gpu_up_after_a_while(
    tmp_path, libraries, seconds, at_the_end
):
    project = Project(tmp_path)
    stand_in_gpu.install(project, libraries, "A card", 90)
    project.write("w.py", WORKLOAD.format(at_import="pass", at_set_up="pass") + COUNTING % seconds)
    config = QUICK | {"device": "cuda", "rounds": 4, "explain": False, "w": {"file": "w.py"}}
    done = project.fusebench(config)
    assert done.returncode == 0, done.stdout
    assert json.loads((tmp_path / "counted").read_text()) == [4, at_the_end, bool(at_the_end)]
    early = [json.loads(x)[1] for x in (tmp_path / "notes").read_text().splitlines()]
    assert all(early[1:]) and (early[0] or not at_the_end)
