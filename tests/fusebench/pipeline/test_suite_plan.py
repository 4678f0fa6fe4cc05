"""What makes a problem's job run again, where it runs, and what is refused beforehand."""

from types import SimpleNamespace

import pytest
from tests.support.kernelbench import problem, solution, write_files

from fusebench.cli import main
from fusebench.errors import InputError
from fusebench.measure import sampler
from fusebench.pipeline import suite_command, suite_job, suite_plan
from fusebench.pipeline.job_files import to_json
from fusebench.planning.config_file import checked_options
from fusebench.planning.devices import CPU
from fusebench.planning.pairing import pair_folders
from fusebench.planning.specs import Device

GPUS = [Device(f"gpu{x}", "cuda", "H100", f"GPU-{x}", 90, "580") for x in range(2)]
FILES = {
    "p/relu.py": problem(),
    "p/tanh.py": problem("x.tanh()"),
    "s/relu.py": solution(first="from parts import fast"),
    "s/parts/fast.py": "load(sources=[f'{HERE}/my kernel.cu'])",
    "s/parts/my kernel.cu": '#include "../common/cell.cuh"',
    "s/common/cell.cuh": "",
    "s/tanh.py": solution("x.relu()"),
    "s/tanh.cpp": "",
    "s/notes.txt": "",
}


def hashes(folder, devices=(CPU,), compiled=True, **given):
    arguments = suite_plan.command_arguments(given, devices[0], True, compiled)
    pairing, slots = pair_folders([folder / "p", folder / "s"]), [suite_job.Slot(None, [0])]
    jobs = suite_plan.plan_jobs(pairing, arguments, checked_options(given), devices, slots)
    return {name: key for name, (key, _) in jobs.items()}


@pytest.fixture(autouse=True)
def few_versions(monkeypatch):
    monkeypatch.setattr(suite_plan, "versions", lambda device: {})


@pytest.mark.parametrize("edited", FILES)
def test_an_edit_redoes_only_the_problem_that_uses_the_file(tmp_path, edited):
    write_files(tmp_path, FILES)
    before = hashes(tmp_path)
    write_files(tmp_path, {edited: FILES[edited] + "\n"})
    redone = [name for name, key in hashes(tmp_path).items() if key != before[name]]
    assert redone == ([] if "notes" in edited else ["tanh.py" if "tanh" in edited else "relu.py"])


@pytest.mark.parametrize(
    ("first", "helper"),
    [
        ("import sys; sys.path.insert(0, HERE + '/lib'); import near", "s/lib/near.py"),
        ("import far", "p/on/the/path/far.py"),
        ("import importlib; importlib.import_module('near')", "s/near.py"),
    ],
)
def test_a_module_counts_however_it_is_imported(tmp_path, first, helper):
    write_files(tmp_path, FILES | {"s/relu.py": solution(first=first), "s/near.py": "", helper: ""})
    before = hashes(tmp_path)
    write_files(tmp_path, {helper: "K = 2"})
    assert [name for name, key in hashes(tmp_path).items() if key != before[name]] == ["relu.py"]


def test_options_and_the_harness_count_but_not_the_choice_among_like_gpus(tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    assert hashes(tmp_path, GPUS, gpus=["0", "1"]) == hashes(tmp_path, GPUS[1:], gpus=["1"])
    changes = [{}, {"devices": GPUS}, {"compiled": False}, {"rounds": "8"}, {"strict": True}]
    keys = [hashes(tmp_path, **x)["relu.py"] for x in changes]
    monkeypatch.setattr(suite_plan, "harness_digests", lambda *layers: {})
    assert len({*keys, hashes(tmp_path)["relu.py"]}) == len(changes) + 1


def test_each_gpu_gets_cpus_of_its_own(monkeypatch):
    monkeypatch.setattr(suite_plan, "choose_cpus", lambda count: [3, 4, 5, 6, 7][:count])
    slots = suite_plan.local_slots(GPUS, threads=4)
    assert [(x.gpu_uuid, x.cpus) for x in slots] == [("GPU-0", [3, 4]), ("GPU-1", [5, 6])]
    with pytest.raises(InputError, match="each GPU needs a CPU"):
        suite_plan.local_slots(GPUS * 3, threads=4)


def test_a_busy_gpu_is_not_held_against_the_problem(monkeypatch):
    busy = SimpleNamespace(why_busy=lambda *_: "it is 90% busy")
    monkeypatch.setattr(sampler, "GpuMonitor", lambda *_: busy)
    launcher = SimpleNamespace(device=GPUS[0], idle_gpu_processes=lambda: 0)
    stand_in = SimpleNamespace(_launcher=launcher, _spec=SimpleNamespace(allow_busy_gpu=False))
    with pytest.raises(InputError) as refusal:
        sampler.Sampler.require_free_gpu(stand_in, by_load=True)
    assert not suite_job._without_archive(2, f"fusebench: {refusal.value}").is_final
    assert suite_job._without_archive(2, "fusebench: relu.py raised KeyError").is_final


@pytest.mark.parametrize("edits", [False, True])
def test_a_job_keeps_its_status_unless_a_file_was_edited(tmp_path, monkeypatch, edits):
    def command(job, archive, log):
        archive.mkdir()
        job.problem.write_text(problem() + "\n" * edits)
        return 3, b"[]"

    write_files(tmp_path, FILES)
    pairing = pair_folders([tmp_path / "p", tmp_path / "s"])
    _, job = suite_plan.plan_jobs(pairing, ["bench"], checked_options({}), [CPU], [])["relu.py"]
    (tmp_path / suite_job.JOB).write_text(to_json(job))
    monkeypatch.setattr(suite_job, "_command", command)
    suite_job.run_problem(tmp_path)
    outcome = suite_job.read_outcome(tmp_path)
    assert (outcome.status, outcome.is_final) == ((1, False) if edits else (3, True))


def test_lost_and_damaged_results_run_again_and_a_remeasurement_resumes(tmp_path):
    refused = to_json(suite_job.Outcome(2, "it is bad"))
    texts = {"refused": refused, "damaged": "{", "no archive": to_json(suite_job.Outcome(0))}
    texts["busy"] = to_json(suite_job.Outcome(2, "the GPU is busy", is_final=False))
    write_files(tmp_path, {f"{x}/outcome.json": text for x, text in texts.items()})
    (tmp_path / ".snakemake").mkdir()
    places = {x: tmp_path / x for x in texts}
    assert places.keys() - suite_command._pending(places, tmp_path, False).keys() == {"refused"}
    assert suite_command._pending(places, tmp_path, True) == places
    (tmp_path / "refused/outcome.json").write_text(refused)
    assert "refused" not in suite_command._pending(places, tmp_path, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["p", "absent"], "absent does not exist"),
        (["p", "s/relu.py"], "only files or only folders"),
        (["p/relu.py", "--gpus", "0"], "are for a folder"),
        (["p", "s", "--out", "s"], "is neither empty nor"),
        (["p", "s", "--out", "s/notes.txt"], "Not a directory"),
        (["p", "s", "--junit", "p/relu.py"], "is no JUnit report"),
        (["p", "s", "--rounds", "many"], "rounds"),
        (["p", "s", "--gpus", "0,0"], "listed twice"),
        (["p", "s", "--gpus", "0", "--device", "cpu"], "exclude each other"),
        (["p", "s", "--profile", "slurm"], "set `device` to cuda or cpu"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, FILES)
    before = set(tmp_path.rglob("*"))
    assert main(["bench", *arguments]) == 2 and message in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == before
