import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite
from tests.support.networks import named, read_text

from spikefuse.io import FileError, read_network

MATRIX = np.array([[0, 5, 0], [0, 0, 7], [2, 3, 0]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my network.npz"


def edges(network):
    return list(zip(network.sources, network.targets, network.weights, strict=True))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia"])
def test_every_way_to_save_gives_the_same_network(path, layout, kind, dtype, compressed):
    sparse.save_npz(path, kind(MATRIX.astype(dtype)).asformat(layout), compressed)
    assert edges(read_network(path)) == [(2, 0, 2), (0, 1, 5), (2, 1, 3), (1, 2, 7)]


def test_repeats_add_without_wrapping_and_zeros_are_dropped(path):
    counts = np.array([200, 200, 0], np.uint8)
    sparse.save_npz(path, sparse.coo_array((counts, ([0, 0, 1], [1, 1, 0])), shape=(2, 2)))
    assert edges(read_network(path)) == [(0, 1, 400)]


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("pre,post\n1,2\n"), "not a matrix written by"),
        (lambda path: np.savez(path, weights=MATRIX), "not a matrix written by"),
        (lambda path: sparse.save_npz(path, sparse.coo_array(MATRIX[:2])), "square"),
        (lambda path: sparse.save_npz(path, sparse.coo_array(MATRIX * 1j)), "real numbers"),
        (lambda path: sparse.save_npz(path, sparse.coo_array(MATRIX * np.nan)), "NaN"),
        (lambda path: sparse.save_npz(path, sparse.coo_array((10**9, 10**9))), "the limits are"),
        (
            lambda path: np.savez(
                path, format="csr", shape=(2, 2), data=[1], indices=[9], indptr=[0, 1, 1]
            ),
            "indices must be < 2",
        ),
    ],
)
def test_a_bad_file_is_named_with_the_cause(path, write, cause):
    write(path)
    with pytest.raises(FileError, match=f"my network.npz: .*{cause}"):
        read_network(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    sparse.save_npz(path, sparse.coo_array(MATRIX))
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(FileError):
            read_network(path)


@pytest.mark.parametrize("kind", ["lil", 3])
def test_an_unknown_format_is_a_file_error(path, kind):
    np.savez(path, format=kind, shape=[1, 1], data=[1])
    with pytest.raises(FileError, match="not a matrix written by"):
        read_network(path)


WIDE = np.array([[0, 5, 0, 0], [0, 0, 7, 0], [2, 3, 0, 0], [0, 0, 0, 0]])
WRITERS = {
    "m.npy": np.save,
    "m.mtx": lambda path, x: mmwrite(path, sparse.coo_array(x)),
    "dense.mtx": mmwrite,
    "unsigned.mtx": lambda path, x: mmwrite(path, sparse.coo_array(x.astype(np.uint32))),
    "R.csv": lambda path, x: pd.DataFrame(x).add_prefix("X").to_csv(path, quoting=2),
    "m.txt": np.savetxt,
    "m.csv.gz": lambda path, x: np.savetxt(path, x, "%d", ","),
    "frame.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "frame.tsv": lambda path, x: pd.DataFrame(x).replace(0, np.nan).to_csv(path, sep="\t"),
    "no index.csv": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "named.parquet": lambda path, x: (
        pd.DataFrame(x).rename(columns=str).rename_axis("bodyId_pre").to_parquet(path, index=True)
    ),
    "corner.csv": lambda path, x: pd.DataFrame(x).rename_axis("pre").to_csv(path),
    "shuffled.csv": lambda path, x: pd.DataFrame(x).iloc[[2, 0, 3, 1]].to_csv(path),
    "frame.parquet": lambda path, x: (
        pd.DataFrame(x).rename(columns=str).to_parquet(path, index=True)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_matrix_file_gives_the_same_network(tmp_path, name):
    WRITERS[name](tmp_path / name, WIDE)
    network = read_network(tmp_path / name)
    assert edges(network) == [(2, 0, 2), (0, 1, 5), (2, 1, 3), (1, 2, 7)]
    assert network.ids.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("end", ["", ","])
def test_labels_are_matched_by_name(tmp_path, end):
    text = f"Wiring\n,b,a{end}\na,1,0{end}\nb,,4{end}\n"
    assert named(read_text(tmp_path, text)) == {("a", "b"): 1, ("b", "a"): 4}


def test_a_matrix_with_other_rows_than_columns_must_be_declared(tmp_path):
    text = ",x,y\na,1,0\nb,2,4\nc,0,0\n"
    with pytest.raises(FileError, match="different ids, set `--layout`"):
        read_text(tmp_path, text)
    network = read_text(tmp_path, text, layout="matrix")
    assert named(network) == {("a", "x"): 1, ("b", "x"): 2, ("b", "y"): 4}
    assert "5 of its 5 ids are on only one axis" in network.notes


def test_three_rows_of_three_numbers_are_ambiguous(tmp_path):
    text = "0,1,5\n1,2,7\n2,0,2\n"
    with pytest.raises(FileError, match="ambiguous: set `--layout`"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, layout="edges").synapses == 14
    assert read_text(tmp_path, text, layout="matrix").synapses == 20


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",a,b\na,1,0\nb,2,4\na,0,1\n", "label `a` twice"),
        (",a,All\na,1,1\nAll,1,1\n", "`All` holds totals"),
        (",a,b\na,1,0\nc,2,4\n", "`b`, `c` on only one axis"),
        (",A,B\na,1,0\nb,2,4\n", "in another letter case on each axis"),
        ("0,10,20,30\n10,0,1,0\n20,1,0,0\n30,0,0,1\n", "first row and column may be ids"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, text, cause):
    with pytest.raises(FileError, match=cause):
        read_text(tmp_path, text)


def market(field, *lines, symmetry="general"):
    return "\n".join([f"%%MatrixMarket matrix coordinate {field} {symmetry}", *lines])


@pytest.mark.parametrize(
    "text",
    [
        market("integer", "2 2 1", "1 2 5 "),
        market("integer", "% a", "", " 2 2 1 ", "% b", "1\t2\t+5.0\t", ""),
        market("REAL", "2 2 1", "1 2 .5e+1\r").replace("\n", "\r\n"),
        market("real", "2 2 1", "1 2 5").replace("\n", "\r"),
        market("real", "2 2 1", "1 2 5").encode("utf-16"),
    ],
)
def test_matrix_market_as_it_is_typed(tmp_path, text):
    assert named(read_text(tmp_path, text)) == {(0, 1): 5}


@pytest.mark.parametrize(
    ("field", "line"),
    [
        *[("real", f"1 2 {x}") for x in ("2,5", "1.0D+01", "5x", "0x10", "nan", "5 6", "")],
        *[("integer", x) for x in ("1 2 5.7", "1 2 1e3", "1.5 2 5", "1 2,5")],
        ("pattern", "1 2 5"),
    ],
)
def test_no_number_of_matrix_market_is_read_in_part(tmp_path, field, line):
    with pytest.raises(FileError, match=f"the line `{re.escape(line.strip())}` must hold"):
        read_text(tmp_path, market(field, "2 2 1", line))


def test_a_symmetric_matrix_lists_each_pair_once(tmp_path):
    text = market("real", "2 2 1", "2 1 5", symmetry="symmetric")
    assert named(read_text(tmp_path, text)) == {(0, 1): 5, (1, 0): 5}
    with pytest.raises(FileError, match="lists a pair twice"):
        read_text(tmp_path, market("real", "2 2 2", "2 1 5", "1 2 5", symmetry="symmetric"))
