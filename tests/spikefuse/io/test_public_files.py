"""The counts were computed from the files without this project's code."""

import json
import shlex

import pandas as pd
import pytest
from tests.support.networks import PUBLIC, needs_public_data

from spikefuse.cli import main
from spikefuse.io import FileError, ReadOptions, read_network

pytestmark = needs_public_data
LARVA = "larva/Supplementary-Data-S1.zip --member"
COUNTS = {
    "flywire/left_synaptic_matrix.npz": (66_778, 1_078_438, 13_166_722),
    "flywire/edges.parquet": (5_749, 49_439, 570_118),
    "flywire/connections.csv": (8, 10, 128),
    "flywire/flywire_all_targets_both_mpn_orn_input_synapses.csv": (114, 117, 276),
    "hemibrain/hemibrain_alpn_upstream_connections.csv": (139, 425, 1_958),
    "hemibrain/DA4m_DA4m_adPN_DA4m_adPN_R_0_glomerular_LN_synapses.csv": (90, 89, 613),
    f"{LARVA} all-all_connectivity_matrix.csv": (2_952, 110_677, 352_611),
    f"{LARVA} Supplementary-Data-S1/da_connectivity_matrix.csv": (2_952, 3_722, 6_438),
    "celegans/herm_full_edgelist.csv": (448, 6_625, 39_702),
    "celegans/herm_full_edgelist.csv --where Type=chemical": (419, 4_681, 27_019),
    "celegans/aconnectome_white_1986_whole.csv": (309, 2_818, 8_914),
    "celegans/aconnectome_white_1986_whole.csv --where TYPE=Chemical": (303, 2_386, 7_943),
    "celegans/NeuronConnect.csv": (283, 4_693, 15_975),
    "celegans/NeuronConnect.csv --where Type=S,Sp": (279, 2_194, 6_394),
}


@pytest.fixture(autouse=True)
def in_the_data_folder(monkeypatch):
    monkeypatch.chdir(PUBLIC / "networks")


@pytest.mark.parametrize("arguments", COUNTS)
def test_inspect_gives_the_known_counts(arguments, capsys):
    assert main(["inspect", "--json", *shlex.split(arguments)]) == 0
    keys = ("neurons", "connections", "synapses")
    assert json.loads(capsys.readouterr().out) == dict(zip(keys, COUNTS[arguments], strict=True))


def test_transmitters_give_the_known_signed_sums():
    signs = "flywire/neurons.csv.gz"
    options = ReadOptions(neurons="flywire/left_root_id_to_index.csv", signs=signs)
    left = read_network("flywire/left_synaptic_matrix.npz", options)
    assert (left.weights.sum(), (left.weights < 0).sum()) == (4_097_844, 364_718)
    assert len(set(left.ids.tolist())) == 66_778
    assert read_network("flywire/edges.parquet", ReadOptions(signs=signs)).weights.sum() == 548_994


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("flywire/pn_to_kc_connectivity.csv", "a header but no rows"),
        ("flywire/neurons.csv.gz", "set `--source` and `--target`"),
        ("larva/Supplementary-Data-S1.zip", "set `--member` to one of"),
    ],
)
def test_a_file_that_is_no_network_gets_one_message(file, cause, capsys):
    assert main(["inspect", file]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert file in line and cause in line


@pytest.mark.parametrize(
    ("file", "chemical"),
    [
        ("NeuronConnect.csv", "Type=S,Sp"),
        ("herm_full_edgelist.csv", "Type=chemical"),
        ("aconnectome_white_1986_whole.csv", "type=chemical"),
    ],
)
def test_the_worm_is_simulated_once_its_kinds_are_chosen(tmp_path, capsys, file, chemical):
    command = ["simulate", f"celegans/{file}", "--sign", "none", "--activate", "ASHL"]
    command += ["--duration", "0.01", "--out", str(tmp_path / "s.parquet")]
    assert main(command) == 2 and f"`--where {chemical}`" in capsys.readouterr().err
    assert main([*command, "--where", chemical]) == 0


def test_real_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    edges = pd.read_parquet("flywire/edges.parquet")
    edges[["source_id", "target_id"]] -= edges[["source_id", "target_id"]] % 1000
    edges.to_csv(tmp_path / "a.csv")
    with pytest.raises(FileError, match="look rounded by a spreadsheet"):
        read_network(tmp_path / "a.csv")
