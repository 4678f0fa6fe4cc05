import pytest

from fusebench.pipeline.dependencies import Dependencies, generation, sources_near
from fusebench.planning.specs import WorkloadSource


def test_a_generation_lasts_until_a_loaded_file_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file, seen = tmp_path / "kernel.cu", []
    for text in ("first", "second", "first"):
        file.write_text(text)
        seen.append(planned := generation("rounds", "w"))
        job = Dependencies(planned, WorkloadSource("w", None, None, tmp_path))
        job.add([str(file)])
        job.remember()
        file.touch()
        assert generation("rounds", "w") == planned
    assert len({planned.digest for planned in seen}) == 3


@pytest.mark.parametrize("name", [".snakemake/scripts/tmp1.job.py", "cache/model.h"])
def test_the_jobs_script_and_a_generated_header_are_no_dependencies(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPIKEFUSE_CACHE", "cache")
    script = tmp_path / name
    script.parent.mkdir(parents=True)
    script.touch()
    job = Dependencies(planned := generation("job"), WorkloadSource("w", None, None, tmp_path))
    job.add([str(script)])
    job.remember()
    script.unlink()
    assert generation("job") == planned


def test_sources_near_a_workload_leave_out_what_tools_made(tmp_path):
    names = ["k.cu", "csrc/sub/k.cu", "a/b/c/k.cu", "results/k.cu", "env/k.cu", "env/pyvenv.cfg"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert sources_near(tmp_path / "w.py", (".cu",)) == [str(tmp_path / x) for x in names[:2]]
