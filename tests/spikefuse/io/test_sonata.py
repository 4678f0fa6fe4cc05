"""SONATA as weighted connections, for the commands and the workloads."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from pyarrow import parquet
from tests.support.networks import A, B, named, needs_public_data
from tests.support.sonata import EDGE_TYPES, SAMPLE, Files, h5py, small

from spikefuse.cli import main
from spikefuse.io import ReadOptions, read_network

PAIRS = [("v1:20", "v1:10"), ("v1:10", "v1:30"), ("v1:30", "v1:10")]
PAIRS += [("lgn:5", "v1:20"), ("lgn:10", "v1:10")]
WEIGHTS = dict(zip(PAIRS, [5, -12, 7, 10, 2.5], strict=True))
EDGES = ("net/edges.h5", "edges/v1_v1")


@pytest.fixture
def files(tmp_path):
    return small(tmp_path / "my $net")


@needs_public_data
@pytest.mark.parametrize("config", ["config.circuit.json", "config.simulation.json"])
def test_the_public_sample_has_the_known_counts(config, capsys):
    assert main(["inspect", str(SAMPLE / config), "--json"]) == 0
    counts = {"neurons": 550, "connections": 64_590, "synapses": 161_678}
    assert json.loads(capsys.readouterr().out) == counts
    network = read_network(SAMPLE / config)
    assert network.weights.sum() == 1_156_816 and (network.sources != network.targets).all()


@pytest.mark.parametrize(
    ("weight", "weights"),
    [
        (None, list(WEIGHTS.values())),
        ("nsyns", [2, -3, 1, 4, 1]),
        ("syn_weight", [2.5, -4, 7, 2.5, 2.5]),
        ("none", [1, -1, 1, 1, 1]),
    ],
)
def test_weights_are_signed_and_synapses_are_counted_apart(files, weight, weights):
    network = read_network(files.circuit, ReadOptions(weight=weight))
    assert named(network) == dict(zip(PAIRS, weights, strict=True))
    assert (network.neurons, network.synapses) == (5, 11)


def test_min_synapses_counts_nsyns(files):
    network = read_network(files.circuit, ReadOptions(min_synapses=3))
    assert (named(network), network.synapses) == ({PAIRS[1]: -12, PAIRS[3]: 10}, 7)


@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_equal_a_sum_over_their_edges(tmp_path, seed):
    random, files, expected = np.random.default_rng(seed), Files(tmp_path), Counter()
    ids = {name: (A + random.permutation(50)[: random.integers(1, 9)]).tolist() for name in "abc"}
    for name, own in ids.items():
        files.nodes(name, own, [1] * len(own), file=f"nodes{random.integers(2)}.h5")
    for source, target in ("ab", "ba", "cc", "ac"):
        size = random.integers(0, 30)
        sources, targets = (random.choice(ids[x], size) for x in (source, target))
        types, own = random.integers(1, 3, size), []
        for pre, post, kind in zip(sources, targets, types, strict=True):
            drawn = {"nsyns": random.integers(9), "syn_weight": random.integers(-9, 9) / 4}
            own.append(x := {key: value for key, value in drawn.items() if random.random() < 0.5})
            weight = x.get("nsyns", 1) * x.get("syn_weight", {1: 2.5, 2: -4}[kind])
            expected[f"{source}:{pre}", f"{target}:{post}"] += weight
        files.edges(source, target, sources, targets, types, own, f"edges{random.integers(2)}.h5")
    assert named(read_network(files.circuit)) == dict(expected)


def test_a_top_level_config_leads_to_the_circuit_and_disabled_files_are_left_out(files):
    networks = json.loads(files.circuit.read_text())["networks"]
    networks["nodes"][1] |= {"enabled": False, "nodes_file": "gone.h5"}
    networks["edges"][1]["enabled"] = False
    files.edit("circuit.json", networks=networks, manifest={"$NET": "${configdir}\\net"})
    files.inputs()
    top = {"manifest": {"$NET": "other"}, "simulation": "../simulation.json"}
    network = read_network(files.write("top/config.json", "\ufeff" + json.dumps(top)))
    assert named(network) == {(20, 10): 5, (10, 30): -12, (30, 10): 7}


def test_an_entry_may_select_populations_and_declare_their_kind(files):
    files.nodes("other", [0], [1])
    networks = json.loads(files.circuit.read_text())["networks"]
    networks["nodes"][0]["population"] = "v1"
    networks["edges"][0]["populations"] = {"v1_v1": {"type": "electrical"}}
    files.edit("circuit.json", networks=networks)
    network = read_network(files.circuit)
    assert network.neurons == 5 and [x[1:3] for x in network.kinds] == [
        ("chemical", 2),
        ("electrical", 3),
    ]
    assert "`--where kind=chemical`" in network.unsettled[0]
    chemical = read_network(files.circuit, ReadOptions(where={"Kind": ["chemical"]}))
    assert (chemical.connections, chemical.unsettled) == (2, ())


def test_delays_are_kept_unless_they_are_ignored_on_request(files):
    assert {1, 3} <= set(read_network(files.circuit).delayed.delays_ms)
    assert read_network(files.circuit, ReadOptions(delay="none")).delayed is None
    files.write("net/edge_types.csv", EDGE_TYPES.replace("1.0", "2").replace("3.0", "2"))
    network = read_network(files.circuit)
    assert (network.delay_ms, network.unsettled) == (2, ())


def test_conductances_take_the_sign_of_their_source(files):
    def read(**options):
        return read_network(files.circuit, ReadOptions(delay="none", **options))

    files.write("net/edge_types.csv", EDGE_TYPES.replace("-4", "4"))
    assert not read().unsettled  # a positive current excites
    table = "node_type_id model_type ei\n1 biophysical e\n2 biophysical i\n9 virtual e\n"
    files.write("net/node_types.csv", table)
    assert [pair for pair, x in named(read()).items() if x < 0] == [("v1:10", "v1:30")]
    files.write("net/node_types.csv", table.replace(" i\n", " NULL\n"))
    assert "1 edges have no sign" in read().unsettled[0] and not read(sign="none").unsettled


def test_a_circuit_may_lack_type_tables_ids_groups_and_weights(tmp_path):
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["nodes/a/node_type_id"] = file["nodes/unlisted/node_type_id"] = [-1] * 3
        edges = {"edge_type_id": [-1, -1], "source_node_id": [0, 2], "target_node_id": [1, 0]}
        file.create_group("edges/e").update(edges | {"0/nsyns": [4, 6]})
    networks = {
        "nodes": [{"nodes_file": "all.h5", "populations": {"a": {}}}],
        "edges": [{"edges_file": "all.h5"}],
    }
    network = read_network(Files(tmp_path).write("c.json", {"networks": networks}))
    assert named(network) == {(0, 1): 4, (2, 0): 6}
    assert "2 edges have no sign" in network.unsettled[0]


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + EDGE_TYPES.replace(" ", ",").replace("\n", "\r\n"),
        "Edge types;;;\n\n" + EDGE_TYPES.replace(" ", ";").replace(".0", ",0").replace(".5", ",5"),
        EDGE_TYPES.replace(" ", "\t").upper(),
        "# by hand\nedge_type_id  syn_weight\n  2           -4\n  1           2.5  \n\n",
        'edge_type_id syn_weight where query\n1 2.5 "[0, 150]" a|b\n2 -4 "[0, 50]" c|d\n',
        '# by hand\n\nedge_type_id  syn_weight where\n1 2.5 "[0, 150]"\n2  -4 "[0, 50]"\n',
        " edge_type_id delay syn_weight note\n0 1.0  2.5 \n1 2.0 3 -4 x\n",
        "edge_type_id population syn_weight\n1 v1_v1 2.5\n1 other 9\n1 lgn_v1 2.5\n2 any -4\n",
    ],
)
def test_a_type_table_as_users_save_it(files, table):
    files.write("net/edge_types.csv", table)
    assert named(read_network(files.circuit)) == WEIGHTS


def refusal(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("circuit.json", '{"networks": {},}', "not valid JSON"),
        ("circuit.json", "[]", "one JSON object"),
        ("circuit.json", {"network": "circuit.json"}, "lists no `networks.nodes`"),
        ("circuit.json", {"networks": {"nodes": ["a.h5"]}}, "`networks.nodes.0` must be an object"),
        ("circuit.json", {"networks": {"nodes": [{}]}}, "nodes_file` is missing"),
        ("circuit.json", {"network": "$X/c.json"}, "uses $X, which"),
        ("circuit.json", {"network": "$X", "manifest": {"$X": "$X/$X"}}, "refers to itself"),
        ("net/edges.h5", "version https://example.org/lfs", "not an HDF5 file"),
        ("net/edge_types.csv", "", "it is empty"),
        ("net/edge_types.csv", "id syn_weight\n1 2\n", "no column `edge_type_id`"),
        ("net/edge_types.csv", "edge_type_id syn_weight\n", "lacks `edge_type_id` `1`, `2`"),
        ("net/edge_types.csv", EDGE_TYPES + "2 1 1 x\n", "`edge_type_id` `2` twice"),
        ("net/edge_types.csv", EDGE_TYPES.replace("2.5", "2.5nS"), "`2.5nS` is not a plain"),
        ("net/edge_types.csv", EDGE_TYPES.replace("-4.0", "NULL"), "`2`, have no `syn_weight`"),
    ],
)
def test_a_bad_file_is_named(files, capsys, name, content, cause):
    path = files.write(name, content)
    line = refusal(capsys, files.circuit)
    assert path.name in line and cause in line


@pytest.mark.parametrize(
    ("dataset", "values", "cause"),
    [
        ("source_node_id", [20, 10, 5], "population `v1` lacks: `5`"),
        ("source_node_id", [20, 10], "has 2 rows, and the others 3"),
        ("source_node_id", np.array([20, 10, 2**64 - 1], np.uint64), "below 2^63"),
        ("source_node_id", [20, 10, float(B)], "exact whole numbers"),
        ("target_node_id", None, "no dataset `target_node_id`"),
        ("edge_group_index", [0, 2, 0], "points beyond the 2 rows"),
        ("edge_group_id", [0, 0, 7], "no group 7"),
        ("0/nsyns", [1, -2], "`nsyns` of -2"),
        ("0/nsyns", ["1", "2"], "must hold numbers"),
        ("1/syn_weight", [np.inf], "infinite"),
        ("1/syn_weight", 1.0, "points beyond the 0 rows"),
    ],
)
def test_a_bad_dataset_is_named(files, capsys, dataset, values, cause):
    files.replace(EDGES[0], f"{EDGES[1]}/{dataset}", values)
    line = refusal(capsys, files.circuit)
    assert "edges.h5: " in line and cause in line


def test_other_mistakes_get_one_message(files, capsys):
    assert "takes no `--source`" in refusal(capsys, files.circuit, "--source", "1")
    assert "`--weight` is one of" in refusal(capsys, files.circuit, "--weight", "delay")
    assert "name the config" in refusal(capsys, files.folder / EDGES[0])
    files.edges("tc", "v1", [0], [10], [1])
    assert "needs the nodes `tc`" in refusal(capsys, files.circuit)
    files.replace("net/nodes.h5", "nodes/v1/node_id", [1, 2, 1])
    assert "`node_id` `1` twice" in refusal(capsys, files.circuit)
    with h5py.File(files.folder / "net/nodes.h5", "a") as file:
        file.create_dataset("nodes/vast/node_type_id", (2 * 10**8,), np.uint64, chunks=True)
    assert "the limits are" in refusal(capsys, files.circuit)
    (path := files.folder / EDGES[0]).write_bytes(path.read_bytes()[:2000])
    assert "edges.h5: " in refusal(capsys, files.circuit)
    path.unlink()
    assert "edges.h5: No such file" in refusal(capsys, files.circuit)


def test_h5py_is_needed_only_for_sonata_and_torch_never(files):
    code = (
        "import sys; sys.modules.update(h5py=None, torch=None); from spikefuse.cli import main; "
        "print([main(['inspect', '--json', name]) for name in sys.argv[1:]])"
    )
    table = files.write("edges.csv", "pre,post\n1,2\n")
    command = [sys.executable, "-c", code, table, files.circuit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("[0, 2]\n") and "needs h5py" in done.stderr


def test_simulate_takes_synapse_counts_and_overwrites_no_table(files, capsys):
    files.replace("net/inputs.h5", "edges/lgn_v1/0/nsyns", [1, 500])
    command = ["simulate", str(files.circuit), "--activate", "lgn:5", "--device", "cpu"]
    command += ["--trials", "1", "--duration", "0.1", "--out", str(files.folder / "s.parquet")]
    assert main(command) == 0
    fired = parquet.read_table(files.folder / "s.parquet")["flywire_id"].to_pylist()
    assert set(fired) == {"lgn:5", "v1:20"}
    assert main([*command, "--overwrite", "--rates", str(files.folder / "net/edge_types.csv")]) == 2
    assert "an input" in capsys.readouterr().err
