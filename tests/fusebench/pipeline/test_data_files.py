"""What a job read makes it run again, and what it wrote does not."""

import json
import pickle
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from tests.support.project import ROOT
from tests.support.workers import answer, workload_with, write

from fusebench.measure.file_log import FileLog
from fusebench.measure.loaded_code import loaded_files, logging_files
from fusebench.paths import own_packages_environment
from fusebench.pipeline import dependencies
from fusebench.pipeline.dependencies import generation
from fusebench.pipeline.job_files import Job


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPIKEFUSE_CACHE", str(tmp_path / "kernel cache"))
    return tmp_path


class Tracked:
    def __init__(self, body):
        self.source = workload_with(body, Path("w.py").absolute(), Path.cwd())

    def run(self):
        self.ran = generation("job")
        job = Job({"generation": self.ran}, {}, {})
        with job.workspace(self.source) as workspace:
            return answer(self.source, workspace)

    @property
    def is_due(self):
        return generation("job") != self.ran

    def notices(self, name):
        """A change to the file, or its creation. It is then put back."""
        file = Path(name)
        before = file.read_bytes() if file.exists() else None
        file.parent.mkdir(exist_ok=True)
        file.write_bytes((before or b"") + b" ")
        due = self.is_due
        file.unlink() if before is None else file.write_bytes(before)
        return due


def test_the_user_s_files_count_also_beside_those_of_a_run():
    names = ["results/drive.txt", "reports/notes.txt", "results/logs/a.log", "reports/index.html"]
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("1")
    job = Tracked(f"[open(name).read() for name in {names}]")
    job.run()
    assert [job.notices(name) for name in names] == [True, True, False, False]


def test_every_output_of_the_rules_is_known_as_a_run_s_own():
    text = "".join(x.read_text() for x in (ROOT / "workflow/rules").glob("*.smk"))
    entries = set(re.findall(r'"results/([a-z][\w.-]*)', text))
    own = dependencies._OWN_ENTRIES[Path("results")]
    assert len(entries) > 8 and [x for x in entries if not own.fullmatch(x)] == []


def test_bytecode_is_no_data_wherever_it_is_kept():
    notes = []
    for name in ("/a/__pycache__/b.pyc", "/prefix/a/b.cpython-312.pyc", "/a/b.cpython-311.pyc.140"):
        FileLog(notes.extend).on_event("open", (name, "r", 0))
    assert notes == []


def test_each_way_of_reading_a_file_counts():
    for name in ("plain.txt", "mapped.bin", "child.txt", "shell.txt", "shards/0.txt", "unread.txt"):
        write(Path(name), "1")
    np.save("table.npy", [1])
    pd.DataFrame({"x": [1]}).to_parquet("table.parquet")
    with h5py.File("table.h5", "w") as file:
        file["x"] = 1
    sqlite3.connect("table.db").execute("create table t (x)").connection.close()
    job = Tracked("""
        import sqlite3, subprocess, h5py
        from pyarrow.parquet import read_table
        open("plain.txt").read(), np.load("table.npy"), np.memmap("mapped.bin", mode="r+")
        read_table("table.parquet"), h5py.File("table.h5").close(), sqlite3.connect("table.db")
        subprocess.run(["cat", "child.txt"]), subprocess.run("cat < shell.txt", shell=True)
        try:
            open("optional.json")
        except FileNotFoundError:
            return [x.read_text() for x in Path("shards").glob("*.txt")]
    """)
    assert job.run() == "['1']"
    read = [*Path().glob("table.*"), "plain.txt", "mapped.bin", "child.txt", "shell.txt"]
    read += ["optional.json", "shards/0.txt", "shards/1.txt"]
    assert [name for name in read if not job.notices(name)] == []
    assert not any(map(job.notices, ["unread.txt", "new.txt", "shards/notes.md"]))
    assert not job.is_due  # the times have changed, and the contents have not


def test_what_a_process_makes_or_nobody_owns_does_not_count(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("jit").absolute()))
    ignored = ["results/passed", "reports/latest", "jit/index", ".triton/cache", "kernel cache/x"]
    made = ["counter", "state", "replaced", "childs"]
    for name in (*ignored, *made):
        write(Path(name), "1")
    job = Tracked(f"""
        import tempfile
        for name in {[*ignored, "/proc/uptime", "counter", "replaced"]}:
            open(name).read()
        open("/dev/urandom", "rb").read(1)
        open("counter", "a").write("1")
        with open("state", "r+") as state:
            state.write(state.read() + "1")
        Path("new").write_text("2"), os.replace("new", "replaced")
        os.system("name=child; date +%N > ${{name}}s"), open("childs").read()
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            Path(scratch, "x").write_text("1"), Path(scratch, "x").read_text()
    """)
    assert job.run() == "None" and not job.is_due
    assert [name for name in (*ignored, *made) if job.notices(name)] == []


def test_an_edit_during_the_job_counts_but_not_one_that_each_run_makes():
    write(Path("table"), "1")
    job = Tracked('open("table").read(); os.system("name=tabl; echo 1 >> ${name}e")')
    job.run()
    assert job.is_due
    job.run()
    assert not job.is_due


def test_the_data_that_crashed_a_worker_counts():
    write(Path("table"), "1")
    job = Tracked('os._exit(int(open("table").read()))')
    assert job.run().error == "the process ended with status 1"
    assert not job.is_due and job.notices("table")


def test_a_header_counts_even_if_it_is_missing_or_wrong(monkeypatch):
    monkeypatch.setenv("CPATH", "first:second")
    write(Path("k.cpp"), '#include <value.inc>\nextern "C" int value() { return VALUE; }')
    job = Tracked("""
        import ctypes
        from spikefuse.runtime import Source, build_cpu
        return ctypes.CDLL(build_cpu(Source(Path("k.cpp"))).path).value()
    """)
    assert "value.inc" in job.run().error and job.notices("second/value.inc")
    write(Path("second/value.inc"), "#define VALUE 7")
    for _ in ("miss", "hit"):
        assert job.run() == "7" and not job.is_due
    assert job.notices("second/value.inc") and job.notices("first/value.inc")
    stamps = json.loads(job.ran.record.read_text())["stamps"]
    assert not any(name.startswith("/usr/include") for name in stamps)


def test_a_fixture_that_reads_a_file_at_import_or_later_runs_again():
    for name in ("early.txt", "late.txt"):
        write(Path(name), "1")
    job = Tracked('return open("late.txt").read()')
    write(Path("w.py"), Path("w.py").read_text() + 'open("early.txt").read()')
    job.ran = generation("job")
    script = (  # a process loads only one workload file
        "import pickle, sys\njob, source = pickle.load(sys.stdin.buffer)\n"
        "with job.workload(source): sys.modules['_fusebench_workload'].body()"
    )
    given = pickle.dumps((Job({"generation": job.ran}, {}, {}), job.source))
    subprocess.run([sys.executable, "-c", script], input=given, env=own_packages_environment())
    assert not job.is_due and job.notices("early.txt") and job.notices("late.txt")


def test_a_read_in_a_timed_call_is_noted_only_afterwards_and_is_no_code(folder):
    table, notes = write(folder / "table.txt", "1"), []
    with logging_files(FileLog(notes.extend)):
        table.read_text()
        assert notes == []
        assert str(table) not in loaded_files()
        assert [(note.use, note.name) for note in notes] == [("read", str(table))]


def test_a_large_file_is_hashed_again_only_after_a_write(monkeypatch):
    monkeypatch.setattr(dependencies, "_LARGE_BYTES", 10**5)
    write(Path("large"), "1" * 10**6)
    job, hashed = Tracked('open("large").read()'), []
    job.run()
    dependencies._large_digest.cache_clear()
    real = dependencies.file_digest
    monkeypatch.setattr(dependencies, "file_digest", lambda x: hashed.append(x.name) or real(x))
    assert not job.is_due and "large" not in hashed
    write(Path("large"), "2" * 10**6)
    assert job.is_due
