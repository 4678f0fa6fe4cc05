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
        ("neurons", f"id\n{A}\n{B}\n", f"lacks ids that the network has: `{D}`.*`--only-listed`"),
        ("neurons", f"id\n{A}\n{B}\n{D}\n{A}\n", f"`{A}` more than once"),
        ("neurons", f"id,index\n{A},0\n{B},1\n{D},3\n", "must hold 0 to 2"),
        ("neurons", "root_id\n", "a header but no rows"),
        ("neurons", "x,y\n1,2\n", "set `--id-column`"),
        ("neurons", f",key\n0,{A}\n1,{B}\n2,{D}\n", "set `--id-column`"),
        ("signs", f"id,x\n{A},1\n", "set `--sign` to one of"),
        ("signs", f"id,nt\n{A},ACH\n{A},GABA\n", f"both signs to `{A}`"),
        ("signs", "id,nt\n1,ACH\n", "none of the network's"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(tmp_path, key, text, cause):
    with pytest.raises(FileError, match=f"table.csv: .*{cause}"):
        read_text(tmp_path, EDGES, **{key: written(tmp_path, "table.csv", text)})


def test_a_row_of_totals_is_no_neuron(tmp_path):
    table = written(tmp_path, "n.csv", f"id,size\n{A},1\n{B},1\n{D},1\nTotal,3\n")
    assert read_text(tmp_path, EDGES, neurons=table).ids.tolist() == [A, B, D]


def test_only_the_listed_neurons_are_kept_on_request(tmp_path):
    options = {"neurons": written(tmp_path, "n.csv", f"id\n{B}\n{A}\n"), "only_listed": True}
    for text in (EDGES, f",{A},{B},{D}\n{A},0,5,0\n{B},0,0,7\n{D},2,0,0\n"):
        assert named(read_text(tmp_path, text, **options)) == {(A, B): 5}
    with pytest.raises(FileError, match="no row connects two neurons"):
        read_text(tmp_path, f"pre,post\n{A},{D}\n", **options)
    with pytest.raises(FileError, match="needs the list"):
        read_text(tmp_path, EDGES, only_listed=True)


@pytest.mark.parametrize("suffix", ["feather", "parquet", "csv"])
def test_the_male_cns_release_loses_its_fragments_batch_by_batch(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("spikefuse.io.tables._BATCH_ROWS", 64)
    pre, post = np.random.default_rng(0).integers(10_000, 10_060, (2, 1000))
    edges = pd.DataFrame({"body_pre": pre, "body_post": post, "weight": 3})
    chunks = {"chunksize": 50} if suffix == "feather" else {}
    getattr(edges, f"to_{suffix}")(path := tmp_path / f"weights.{suffix}", **chunks)
    bodies = np.arange(10_000, 10_030)
    annotations = {"bodyId": bodies, "somaLocation": [[1, 2, 3]] * 30, "somaSide": ["L", "R"] * 15}
    pd.DataFrame(annotations).to_feather(tmp_path / "annotations.feather")
    labels = ["histamine", "acetylcholine", "unclear"] * 20
    pd.DataFrame(
        {"body": np.arange(10_000, 10_060), "predicted_nt": labels, "consensus_nt": labels}
    ).to_feather(tmp_path / "transmitters.feather")

    tables = {
        "neurons": tmp_path / "annotations.feather",
        "signs": tmp_path / "transmitters.feather",
    }
    network = read_network(path, ReadOptions(**tables))
    kept = edges[(pre < 10_030) & (post < 10_030)].groupby(["body_pre", "body_post"]).weight.sum()
    assert named(network) == {pair: -x if pair[0] % 3 == 1 else x for pair, x in kept.items()}
    assert network.ids.tolist() == bodies.tolist() and not network.unsettled
