import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikefuse.cli import main
from spikefuse.io import FileError, dimacs
from spikefuse.sat import read_dimacs

SATLIB = Path(__file__).parents[4] / "shared/data/cnf"
CLEAN = b"p cnf 4 2\n1 -2 0\n3 4 -1 0\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    def write(data, name="f.cnf"):
        (path := folder / name).write_bytes(data)
        return path

    folder = tmp_path_factory.mktemp("cnf")
    return write


@pytest.mark.parametrize(
    "data",
    [
        b"c a title\nc\np cnf 4  2 \n 1 -2 0\n3 4 -1 0\n%\n0\n\n",
        b"p cnf 4 2\n1\nc between\n\n-2 0 3\n4 -1 0",
        b"\xef\xbb\xbfC caf\xe9\r\nP CNF\t4\t2\r\n+1\t-2\t0\r\n3 4 -1\r\n",
        CLEAN.replace(b"\n", b"\r"),
    ],
)
def test_files_as_they_are_published(file, data):
    for path in (file(data), file(gzip.compress(data), "f.CNF.GZ")):
        formula = read_dimacs(path)
        assert (formula.variables, formula.clauses()) == (4, [[1, -2], [3, 4, -1]])


@given(st.lists(st.lists(st.integers(-9, 9).filter(bool), max_size=5)), st.randoms())
def test_line_breaks_mean_nothing(file, clauses, draw):
    words = [
        f"{x}{draw.choice([' ', chr(9), chr(10)])}" for clause in clauses for x in (*clause, 0)
    ]
    assert (
        read_dimacs(file(f"p cnf 9 {len(clauses)}\n{''.join(words)}".encode())).clauses() == clauses
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.replace(b"3 4", b"3 5"), "line 3: the literal 5 is beyond the header's 4"),
        (CLEAN.replace(b"-2", b"x2"), "line 2: 'x2' is not a literal"),
        (CLEAN.replace(b"-2", b"-0"), "line 2: '-0' is not a literal"),
        (CLEAN.replace(b"1 -2 0", b"1,-2,0"), "line 2: '1,-2,0' is not a literal"),
        (CLEAN.replace(b"-2", b"9" * 5000), "line 2: '9999"),
        (CLEAN + b"p cnf 4 2\n", "line 4: 'p' is not a literal"),
        (b"My formula\n" + CLEAN, "line 1: expected `p cnf"),
        (CLEAN.replace(b"cnf", b"wcnf"), "line 1: expected `p cnf"),
        (CLEAN[:17], "promises 2 clauses, but there are 1"),
        (CLEAN + b"0\n", "promises 2 clauses, but there are 3"),
        (b"p cnf 99999999999 1\n1 0", "above the limit"),
        (b"c nothing\n", "there is no line `p cnf"),
        (CLEAN.decode().encode("utf-16"), "neither ASCII or UTF-8 text"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_bad_file_names_its_fault(file, capsys, data, cause):
    assert main(["sat", str(file(data))]) == 2
    said = capsys.readouterr()
    assert cause in said.err and "f.cnf" in said.err and not said.out


def test_a_file_that_unpacks_beyond_the_limit_is_refused(file, monkeypatch):
    monkeypatch.setattr(dimacs, "MOST_BYTES", 100)
    with pytest.raises(FileError, match="which is the limit"):
        read_dimacs(file(gzip.compress(CLEAN + b"\n" * 200), "f.cnf.gz"))


def answer(capsys, *arguments):
    assert main(["sat", *map(str, arguments)]) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if not line.startswith("c ")]
    assert all(line.startswith("v ") for line in lines[1:])
    return lines[0], [int(word) for line in lines[1:] for word in line.split()[1:]]


@pytest.mark.skipif(not SATLIB.is_dir(), reason="SATLIB's formulas are not ours to ship")
@pytest.mark.parametrize("rule", ["probsat", "WalkSAT"])
def test_satlib(capsys, device, rule):
    options = ("--device", device, "--rule", rule)
    for name, variables, clauses in (("uf20", 20, 91), ("uf100", 100, 430), ("uf250", 250, 1065)):
        status, model = answer(
            capsys, path := SATLIB / f"{name}-01.cnf", *options, "--seconds", 300
        )
        assert status == "s SATISFIABLE" and list(map(abs, model)) == [*range(1, variables + 1), 0]
        assert sum(bool({*x} & {*model}) for x in read_dimacs(path).clauses()) == clauses
    assert answer(capsys, SATLIB / "uuf50-01.cnf", *options, "--seconds", 0.1) == ("s UNKNOWN", [])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"p cnf 2 2\n-1 0 2 0", ("s SATISFIABLE", [-1, 2, 0])),
        (b"p cnf 0 0", ("s SATISFIABLE", [0])),
        (b"p cnf 1 2\n1 0 -1 0", ("s UNKNOWN", [])),
        (b"p cnf 1 2\n1 0 0", ("s UNKNOWN", [])),
    ],
)
def test_the_command_never_says_unsatisfiable(file, capsys, data, expected):
    assert answer(capsys, file(data), "--flips", 100) == expected


def test_a_member_chooses_among_zipped_formulas(tmp_path, capsys):
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        archive.writestr("set/yes.cnf", "p cnf 1 1\n1 0")
        archive.writestr("set/no.cnf", "p cnf 1 1\n-1 0")
    assert main(["sat", str(path)]) == 2
    assert "set `--member` to one of its files: `yes.cnf`, `no.cnf`" in capsys.readouterr().err
    assert answer(capsys, path, "--member", "no.cnf") == ("s SATISFIABLE", [-1, 0])


def test_a_reader_that_stops_early_gets_no_traceback(tmp_path):
    (tmp_path / "wide.cnf").write_text("p cnf 100000 1\n1 0\n")
    code = "import sys, spikefuse.cli; sys.exit(spikefuse.cli.main())"
    with subprocess.Popen(
        [sys.executable, "-c", code, "sat", str(tmp_path / "wide.cnf"), "--device", "cpu"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as command:
        command.stdout.readline()
        command.stdout.close()
        assert (command.stderr.read(), command.wait()) == (b"", 141)
