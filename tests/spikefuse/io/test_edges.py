import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.networks import A, B, C, named, read_text, written

from spikefuse.cli import main
from spikefuse.io import FileError, ReadOptions, files, read_network

ROWS = f"{A},{B},5\n{B},{C},7\n{C},{A},2\n{A},{B},1\n"
CLEAN = "pre,post,weight\n" + ROWS
EXPECTED = {(A, B): 6, (B, C): 7, (C, A): 2}
FRAME = pd.DataFrame({"pre": [A, B, C, A], "post": [B, C, A, B], "weight": [5, 7, 2, 1]})
SAVED = {
    "clean": CLEAN,
    "no header": ROWS,
    "no header, spare separator": ROWS.replace("\n", ",\n"),
    "no header, title": "My wiring\n\n" + ROWS,
    "no header, mark": "\ufeff" + ROWS,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": "pre;post;weight\n" + ROWS.replace(",", ";").replace("\n", ",0\n"),
    "tabs, CRLF": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \r\n  "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "upper case, mark": "\ufeff" + CLEAN.upper(),
    "titles": "Wiring, from A to B\nExported,,\n,,\n" + CLEAN,
    "title, spaces": "From A to B\n" + CLEAN.replace(",", " "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "comments": "# one\n" + CLEAN + "# two\n",
    "joined": CLEAN.replace(",7\n", ",7\npre,post,weight\n"),
    "spare separator in rows": "pre,post,weight\n" + ROWS.replace("\n", ",\n"),
    "spare separator in header": "pre,post,weight,\n" + ROWS,
    "header as comment": f"# post pre weight\n{B} {A} 6\n{C} {B} 7\n{A} {C} 2\n",
    "R": '"from" "to" "weight"\n' + FRAME.to_csv(sep=" ", header=False, quoting=1),
    "index": FRAME.to_csv(),
    "reordered": FRAME[["weight", "post", "pre"]].to_csv(index=False),
    "other cells": FRAME.assign(note='a;b,"c"\nd').to_csv(index=False),
    "synapses": FRAME.loc[FRAME.index.repeat(FRAME.weight), ["pre", "post"]].to_csv(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_list_gives_the_same_network_however_it_was_saved(tmp_path, how):
    network = read_text(tmp_path, SAVED[how])
    assert named(network) == EXPECTED
    assert (network.neurons, network.synapses) == (3, 15)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.CSV.BZ2", "a.csv.xz", "a.zip"])
def test_compressed_text(tmp_path, name):
    FRAME.to_csv(tmp_path / name)
    assert named(read_network(tmp_path / name)) == EXPECTED
    whole = (tmp_path / name).read_bytes()
    with pytest.raises(FileError, match=name):
        read_network(written(tmp_path, name, whole[: len(whole) // 2]))


@pytest.mark.parametrize("kind", ["int64", "uint64", "Int64", "string", "category"])
@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_typed_columns(tmp_path, suffix, kind):
    getattr(FRAME.astype({"pre": kind}), f"to_{suffix}")(tmp_path / f"a.{suffix}")
    assert named(read_network(tmp_path / f"a.{suffix}")) == EXPECTED


ids = st.sampled_from([0, 7, -3, A, B]) | st.integers(0, 2**63 - 1)


@given(st.lists(st.tuples(ids, ids, st.integers(-9, 9)), min_size=1), st.sampled_from(",;\t| "))
def test_any_list_is_summed_by_pair(tmp_path_factory, rows, separator):
    text = "\n".join(separator.join(map(str, row)) for row in [("From", "To", "Count"), *rows])
    network, sums = read_text(tmp_path_factory.mktemp("list"), text), Counter()
    for source, target, weight in rows:
        sums[source, target] += weight
    assert named(network) == dict(sums)
    assert (network.rows, network.synapses) == (len(rows), sum(abs(row[2]) for row in rows))
    assert list(named(network)) == sorted(sums, key=lambda pair: pair[::-1])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("pre,post\n1.0,2e+05\n", {}, {(1, 200_000): 1}),
        ("pre,post\n007,7\n", {}, {("007", "7"): 1}),
        ("pre,post\n10.000,1000.000\n", {}, {(10, 1000): 1}),
        ('pre, post\n"A", "B"\n"B", "A"\n', {}, {("A", "B"): 1, ("B", "A"): 1}),
        ("pre,post,x,y\n1,2,7,8\n1,2,9,9\n", {}, {(1, 2): 2}),
        ("0,1,2\n1,2,2\n2,3,2\n3,0,2\n", {}, {(0, 1): 2, (1, 2): 2, (2, 3): 2, (3, 0): 2}),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 5\n", {}, {(0, 1): 5}),
        ("a,b,3\nb,c,4\n", {}, {("a", "b"): 3, ("b", "c"): 4}),
        ("a,b\nb,c\n", {}, {("a", "b"): 1, ("b", "c"): 1}),
        ("a,b\nc,d\n", {"source": "1", "target": "2"}, {("a", "b"): 1, ("c", "d"): 1}),
        ("1,2,3,4\n", {"source": "2", "target": "1", "weight": "4"}, {(2, 1): 4}),
        ("x,Y,n\n1,2,3\n", {"source": "X", "target": "y", "weight": "n"}, {(1, 2): 3}),
        ("pre,post,size\n1,2,3\n", {"weight": "none"}, {(1, 2): 1}),
        ("pre;post;w\n1;2;0,5\n2;3;1,250\n", {}, {(1, 2): 0.5, (2, 3): 1.25}),
        (CLEAN, {"min_synapses": 6}, {(A, B): 6, (B, C): 7}),
        (CLEAN, {"where": {"pre": [A, C], "post": [B]}}, {(A, B): 6}),
    ],
)
def test_ids_and_options(tmp_path, text, options, expected):
    assert named(read_text(tmp_path, text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "it is empty"),
        ("pre,post,weight\n,,\n", {}, "a header but no rows"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        ("a,b,c\n1,2,3\n", {}, "set `source` and `target`"),
        ("a,b\nc,d\n", {}, "if that row is data"),
        ("1,2,3,4\n", {}, "4 column.* no header"),
        ("pre,post,from,to\n1,2,3,4\n", {}, "ambiguous: set `source` to `pre` .* or `from`"),
        ("pre,post,weight,count\n1,2,3,4\n", {}, "ambiguous: set `weight` to `weight`"),
        ("pre,post,strength\n1,2,3\n1,2,4\n", {}, "ambiguous: set `weight` to one of `strength`"),
        ("pre,post,roi,n\n1,2,AL,3\n", {}, "ambiguous: set `weight` to one of `n`"),
        ("pre,post,weight\n0,1,2,3\n", {}, "over rows of 4 columns"),
        ("pre,post,roi,n\n1,2,AL,10\n1,2,MB,5\n", {}, "ambiguous: set `weight` to one of `n`"),
        ("0,1,2\n10,20,3\n20,30,4\n30,10,5\n", {}, "may be the numbers of the columns"),
        ("0,10,20\n1,20,30\n2,30,40\n3,10,40\n", {}, "may be the numbers of the rows"),
        ('"V1" "V2"\n"1" 10 20\n"2" 20 30\n', {}, "not recognised among ``, `V1`, `V2`"),
        ('pre,post,w,note\n1,2,3,"x\n2,3,4,y\n', {}, "a quote in data row 1 is never closed"),
        ("pre;post;w\n1;2;5\n2;3;1.207\n", {}, "`1.207` in column `w` is ambiguous"),
        ("pre;post\n5;2\n1.000;3\n", {}, "the id 1.000 is ambiguous"),
        ("pre,post\nAVAL,NA\n", {}, "an id is missing: it reads `NA`"),
        (CLEAN + "1,2,1,000\n", {}, "the row `1,2,1,000` has 4 columns"),
        ("1,2\n" + ROWS, {}, "the line `1,2` does not fit"),
        (CLEAN + "1,2,many\n", {}, "`many` is not a plain, finite number .*data row 5"),
        (CLEAN + "1,2,inf\n", {}, "`inf` is not a plain, finite"),
        (CLEAN + "1,2,\n", {}, "a value is missing .column `weight`"),
        ("pre;post;w\n1;2;1,250\n", {}, "`1,250` is not a plain"),
        (CLEAN + "Total,,15\n", {}, "an id is missing .column `post`, data row 5"),
        (CLEAN + "NaN,1,1\n", {}, "an id is missing: it reads `NaN`"),
        (CLEAN + "#N/A,1,1\n", {}, "an id is missing"),
        (CLEAN + "7.20575940600000E+17,1,1\n", {}, "has lost digits"),
        (CLEAN + f"{A}.0,1,1\n", {}, "has lost digits"),
        (CLEAN + "1.54745e+09,1,1\n", {}, "has lost digits"),
        (CLEAN + "1.5,1,1\n", {}, "not a whole number"),
        (CLEAN, {"weight": "wieght"}, "`weight` is `wieght`, but the columns are `pre`"),
        (CLEAN, {"source": "post"}, "both `post`"),
        (CLEAN, {"where": {"weight": ["5", "9"]}}, "no row has `9` in `weight`"),
        (CLEAN, {"where": {"weight": ["5"], "pre": [B]}}, "no row meets"),
        (CLEAN, {"min_synapses": 8}, "no pair has 8"),
        (CLEAN, {"member": "a"}, "for a .zip"),
    ],
)
def test_a_bad_list_is_named_with_the_cause(tmp_path, text, options, cause):
    with pytest.raises(FileError, match=f"my edges.csv: .*{cause}"):
        read_text(tmp_path, text, **options)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float64, 53), (np.float32, 24)])
def test_float_ids_are_refused_from_where_they_collide(tmp_path, dtype, bits):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"pre": np.array([2**bits - 1], dtype), "post": [1]}).to_parquet(path)
    assert named(read_network(path)) == {(2**bits - 1, 1): 1}
    pd.DataFrame({"pre": np.array([2**bits + 1], dtype), "post": [1]}).to_parquet(path)
    with pytest.raises(FileError, match="has lost digits"):
        read_network(path)


def test_a_frame_without_names_or_without_columns(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame(FRAME.to_numpy()).rename(columns=str).to_parquet(path)
    assert named(read_network(path, ReadOptions(source="1", target="2"))) == EXPECTED
    pd.DataFrame().to_parquet(path)
    with pytest.raises(FileError, match="it is empty"):
        read_network(path)


def test_a_zip_needs_a_member_only_if_it_has_several(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/edges.csv", CLEAN)
        archive.writestr("__MACOSX/data/._edges.csv", "x")
    assert named(read_network(path)) == EXPECTED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data/other.csv", "pre,post\n1,2\n")
    with pytest.raises(FileError, match=r"`edges\.csv`, `other\.csv`"):
        read_network(path)
    assert named(read_network(path, ReadOptions(member="other.csv"))) == {(1, 2): 1}


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip"])
def test_the_size_limit_holds_for_the_unpacked_file(tmp_path, monkeypatch, name):
    pd.concat([FRAME] * 100).to_csv(tmp_path / name)
    monkeypatch.setattr(files, "MAX_BYTES", 5000)
    with pytest.raises(FileError, match="which is the limit"):
        read_network(tmp_path / name)


@pytest.mark.parametrize(
    ("second", "weight", "meaning"),
    [
        ("GABA", -7, "negative for `GABA`"),
        ("DA", 7, "all of them positive"),
        ("", 7, "all of them positive; 1 of its 2 rows have no value"),
    ],
)
def test_a_note_says_which_transmitters_inhibit(tmp_path, second, weight, meaning):
    network = read_text(tmp_path, f"pre,post,weight,nt_type\n{A},{B},5,ACH\n{B},{C},7,{second}\n")
    assert named(network) == {(A, B): 5, (B, C): weight}
    assert network.notes[-1] == f"signs from `nt_type`, {meaning}"


def test_inspect_counts_by_name(tmp_path, capsys):
    assert main(["inspect", str(written(tmp_path, "a.csv", CLEAN + f"{C},{C},-4\n"))]) == 0
    out, err = capsys.readouterr()
    assert dict(line.rsplit(maxsplit=1) for line in out.splitlines()) == {
        "neurons": "3",
        "connections": "4",
        "synapses": "19",
        "rows": "5",
        "rows that repeat a pair": "1",
        "self-connections": "1",
        "inhibitory connections": "1",
        "sum of signed weights": "11",
    }
    assert "source `pre`, target `post`, weight `weight`" in err
