import numpy as np
import pandas as pd
import pytest
from tests.support.networks import A, B, C, D, named, read_text, written

from spikefuse.io import FileError, ReadOptions, read_network

EDGES = f"pre,post,weight\n{A},{B},5\n{B},{D},7\n{D},{A},2\n"
SIGNED = {(A, B): 5, (B, D): -7, (D, A): 2}
SHIU = pd.DataFrame(
    {
        "Presynaptic_ID": [A, B, D],
        "Postsynaptic_ID": [B, D, A],
        "Presynaptic_Index": [0, 1, 3],
        "Postsynaptic_Index": [1, 3, 0],
        "Connectivity": [5, 7, 2],
        "Excitatory": [1, -1, 1],
        "Excitatory x Connectivity": [5, -7, 2],
    },
    index=[9, 4, 6],
)


@pytest.mark.parametrize(
    "dropped", [[], ["Presynaptic_ID", "Postsynaptic_ID"], ["Excitatory x Connectivity"]]
)
def test_shius_files_keep_a_neuron_without_connections(tmp_path, dropped):
    SHIU.drop(columns=dropped).to_parquet(tmp_path / "c.parquet", compression="brotli")
    pd.DataFrame({"Completed": True}, index=[A, B, C, D]).to_csv(tmp_path / "completeness.csv")
    network = read_network(
        tmp_path / "c.parquet", ReadOptions(neurons=tmp_path / "completeness.csv")
    )
    assert named(network) == SIGNED
    assert (network.ids.tolist(), network.synapses) == ([A, B, C, D], 14)


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [
        ("nt_type", ["ACH", "GABA", ""], {}),
        ("Neuro Transmitter", ["dopamine", " Glutamate", "unknown"], {}),
        ("sign", ["+1", "-1", "1.0"], {}),
        ("Excitatory", ["True", "False", "TRUE"], {}),
        ("is_inhibitory", ["0", "True", "no"], {"sign": "is_inhibitory"}),
        ("kind", ["E", "I", "E"], {"sign": "kind"}),
        ("nt", ["glut", "histamine", "ach"], {"inhibitory": ["GABA", "hist"]}),
    ],
)
def test_signs_from_a_column_or_from_a_table(tmp_path, column, values, options):
    lines = zip(EDGES.splitlines(), [column, *values], strict=True)
    assert named(read_text(tmp_path, "\n".join(map(",".join, lines)), **options)) == SIGNED
    table = tmp_path / "neurons.csv"
    pd.DataFrame({column: values, "root_id": [A, B, D]})[::-1].to_csv(table)
    for key in ["signs"] if "sign" in options else ["signs", "neurons"]:
        assert named(read_text(tmp_path, EDGES, **options, **{key: table})) == SIGNED


def test_signs_are_never_applied_twice(tmp_path):
    text = "pre,post,weight,nt\n1,2,-3,GABA\n2,1,4,GABA\n"
    assert named(read_text(tmp_path, text)) == {(1, 2): -3, (2, 1): 4}
    assert named(read_text(tmp_path, text, sign="nt")) == {(1, 2): -3, (2, 1): -4}
    assert named(read_text(tmp_path, text.replace("-", ""), sign="none"))[1, 2] == 3


def test_a_neuron_that_the_sign_table_lacks_excites_and_is_counted(tmp_path):
    network = read_text(tmp_path, EDGES, signs=written(tmp_path, "n.csv", f"id,nt\n{B},GABA\n"))
    assert named(network) == SIGNED
    assert "2 neurons are not in that table" in network.notes[-1]


@pytest.mark.parametrize("text", [f"{C}\n{A}\n{B}\n", f"Ids\nroot_id;index\n{A};1\n{B};2\n{C};0\n"])
def test_a_list_names_the_rows_of_a_matrix(tmp_path, text):
    np.save(tmp_path / "m.npy", [[0, 1, 0], [0, 0, 2], [0, 0, 0]])
    options = ReadOptions(neurons=written(tmp_path, "ids.txt", text))
    assert named(read_network(tmp_path / "m.npy", options)) == {(C, A): 1, (A, B): 2}
    np.save(tmp_path / "m.npy", np.eye(2))
    with pytest.raises(FileError, match="lists 3 neurons; the matrix has 2"):
        read_network(tmp_path / "m.npy", options)


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("neurons", f"id\n{A}\n{B}\n", f"lacks ids that the network has: `{D}`"),
        ("neurons", f"id\n{A}\n{B}\n{D}\n{A}\n", f"`{A}` more than once"),
        ("neurons", f"id,index\n{A},0\n{B},1\n{D},3\n", "must hold 0 to 2"),
        ("neurons", "root_id\n", "a header but no rows"),
        ("neurons", "x,y\n1,2\n", "set `id_column`"),
        ("neurons", f",body\n0,{A}\n1,{B}\n2,{D}\n", "set `id_column`"),
        ("signs", f"id,sign\n{A},True\n", "`True`, whose sign is not known"),
        ("signs", f"id,x\n{A},1\n", "set `sign` to one of"),
        ("signs", f"id,sign\n{A},0\n", "`0`, whose sign is not known"),
        ("signs", f"id,nt\n{A},histamine\n", "`histamine`, whose sign is not known"),
        ("signs", f"id,nt\n{A},ACH\n{A},GABA\n", f"both signs to `{A}`"),
        ("signs", "id,nt\n1,ACH\n", "none of the network's"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(tmp_path, key, text, cause):
    with pytest.raises(FileError, match=f"table.csv: .*{cause}"):
        read_text(tmp_path, EDGES, **{key: written(tmp_path, "table.csv", text)})


def test_an_option_for_signs_is_never_ignored(tmp_path):
    with pytest.raises(FileError, match="need a column of signs"):
        read_text(tmp_path, EDGES, inhibitory=["GABA"])
    with pytest.raises(FileError, match="`inhibitory` has `gabba`"):
        read_text(tmp_path, "pre,post,nt\n1,2,GABA\n", inhibitory=["gabba"])
