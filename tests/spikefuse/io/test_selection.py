import pandas as pd
import pytest
from tests.support.networks import A, B, C, written

from spikefuse.io import FileError, ReadOptions, read_network, select_neurons


@pytest.fixture
def network(tmp_path):
    edges = written(tmp_path, "e.csv", f"pre,post,weight\n{A},{B},5\n{B},{C},-5\n")
    listed = written(
        tmp_path, "n.csv", f"root_id,side,layer\n{C},left,4\n{B},Left,4\n{A},right,5\n"
    )
    rows = f'{A};"x,y";\n{A};z;first\n{B};x;\n{C};y;\n12;x;stranger\n'
    labels = written(tmp_path, "l.csv", f"My cells\n\nRoot ID;Primary Type;Label\n{rows}")
    return read_network(edges, ReadOptions(neurons=listed, labels=labels))


def test_outputs_show_each_neurons_first_name_and_type(network):
    shown = {key: values.to_pylist() for key, values in network.labels.shown.items()}
    assert shown == {"name": [None, None, "first"], "cell_type": ["y", "x", "x,y"]}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (f" {B},\n{A},{B},", [B, A]),
        ("side=left", [C]),
        ("SIDE = LEFT", [C, B]),
        ("layer=5", [A]),
        ("primary_type=x,y", [A]),
        ("primary_type=y, z", [C, A]),
    ],
)
def test_a_choice_by_ids_or_by_a_column(network, choice, expected):
    assert select_neurons(network, choice) == list(map(str, expected))


@pytest.mark.parametrize(
    "text",
    [
        f"{B}\n{A}",
        f"\ufeff{B}\r\n\r\n{A}\r\n{B}\r\n",
        f"# sugar\n{B}, {A},\n",
        f"{B} {A}",
        f"{B}  # left\n{A}",
        f",0\n0,{B}\n1,{A}\n",
        f"['{B}', '{A}']",
        f"root_id\n{B}\n{A}\n",
        f"Sugar neurons\n\nname;Root ID\nb;{B}\n;\na;{A}\n",
        f",root_id\n0,{B}\n1,{A}\n",
    ],
)
def test_a_file_of_ids_as_people_save_it(network, tmp_path, text):
    assert select_neurons(network, f"@{written(tmp_path, 'ids.txt', text)}") == [str(B), str(A)]


@pytest.mark.parametrize(
    ("line", "cause"), [("#REF!", "reads `#REF!`"), (f"{A}.0", "lost digits"), ("Sugar", "a title")]
)
def test_no_line_of_a_file_of_ids_is_dropped_in_silence(network, tmp_path, line, cause):
    path = written(tmp_path, "ids.txt", f"{line}\n{B}\n")
    with pytest.raises(FileError, match=cause):
        select_neurons(network, f"@{path}")


def test_a_parquet_file_of_ids(network, tmp_path):
    pd.DataFrame({"flywire_id": [C], "rate_hz": 1}).to_parquet(tmp_path / "ids.parquet")
    assert select_neurons(network, f"@{tmp_path}/ids.parquet") == [str(C)]


def test_labels_in_another_letter_case_are_not_dropped(tmp_path):
    edges = written(tmp_path, "e.csv", "pre,post\nASHL,ASHR\n")
    labels = written(tmp_path, "l.csv", "id,type\nASHL,s\nashr,s\n")
    with pytest.raises(FileError, match="`ASHR` in another letter case"):
        read_network(edges, ReadOptions(labels=labels))


def test_an_id_that_looks_like_a_choice_is_that_id(tmp_path):
    network = read_network(written(tmp_path, "e.csv", "pre,post\na=b,@c\n"))
    assert select_neurons(network, "a=b,@c") == ["a=b", "@c"]


def test_bad_choices_and_tables_name_the_cause(network, tmp_path):
    empty = written(tmp_path, "none.txt", "\n# nothing\n")
    for choice, cause in {f"@{empty}": "lists no neuron", "side=left,up": "`up` in `side`"}.items():
        with pytest.raises(FileError, match=cause):
            select_neurons(network, choice)
    strangers = written(tmp_path, "s.csv", "id,type\n1,a\n")
    with pytest.raises(FileError, match=r"s\.csv: it has none of the network's"):
        read_network(tmp_path / "e.csv", ReadOptions(labels=[strangers]))
    with pytest.raises(FileError, match="a column `kind`; they have `side`, `layer`"):
        read_network(
            tmp_path / "e.csv", ReadOptions(neurons=tmp_path / "n.csv", type_column="kind")
        )
