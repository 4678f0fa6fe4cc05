import csv
import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from tests.support.networks import A, B, C
from tests.support.project import ROOT

from spikefuse.connectome import Experiment, Model, Simulation, read_results, simulate
from spikefuse.connectome.files import FORMAT_VERSION, write_results
from spikefuse.io import FileError, Network

EXPERIMENTS = [
    Experiment(name="sugar", activate=[A]),
    Experiment(name="=cut", activate=[A], silence=[A]),
]


def chain(ids=(A, B, C), weight=200):
    return Network(3, np.array([0, 1]), np.array([1, 2]), np.full(2, weight), np.array(ids))


def spikes():
    """As in the stored samples."""
    return simulate(chain(), EXPERIMENTS, 0.05, trials=2, seed=7)


def test_a_neuron_that_one_experiment_silences_has_a_rate_of_zero():
    rates = spikes().rates().to_pandas().pivot(index="flywire_id", columns="exp_name")
    assert rates.spikes["sugar"].all() and rates.spikes["=cut"].tolist()[1:] == [0, 0]
    assert rates.notna().all(axis=None) and rates.rate_sd_hz["=cut"][B] == 0


def test_both_tables_say_how_they_were_made(tmp_path):
    simulation = Simulation(chain(), EXPERIMENTS, trials=3, seed=2**64 - 1, model=Model(kick_mv=9))
    later = [simulation.run(x) for x in (0.01, 0.03)][1]
    for table in (later.table(), later.rates()):
        write_results(table, tmp_path / "a.parquet")
        found = read_results(tmp_path / "a.parquet").metadata
        assert (found["seed"], found["trials"], found["precision"]) == (2**64 - 1, 3, "float32")
        assert (found["start_s"], found["duration_s"], found["format_version"]) == (0.01, 0.03, 1)
        assert Model(**found["model"]) == Model(kick_mv=9)
        assert [Experiment(**x) for x in found["experiments"]] == EXPERIMENTS


def test_the_hash_follows_ids_and_weights():
    networks = [chain(), chain(), chain(weight=-200), chain((A, C, B))]
    hashes = [simulate(x, EXPERIMENTS, 0.001).origin.network_sha256 for x in networks]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


@pytest.mark.parametrize("version", range(FORMAT_VERSION + 1))
def test_the_files_of_every_release_open_whole(version):
    folder, expected = ROOT / f"tests/archives/spikes-{version}", spikes()
    table, metadata = read_results(folder / "spikes.parquet")
    assert table.equals(expected.table())
    assert metadata.get("network_sha256") == (expected.origin.network_sha256 if version else None)
    rates = [x for x in expected.rates().to_pylist() if x["spikes"] or version]
    assert read_results(folder / "spikes.rates.csv").table.to_pylist() == rates


def test_a_later_format_and_another_table_are_refused(tmp_path):
    table = spikes().table().replace_schema_metadata({"format_version": "99"})
    parquet.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(FileError, match="needs a later spikefuse"):
        read_results(tmp_path / "a.parquet")
    pd.DataFrame({"pre": [1]}).to_csv(tmp_path / "a.csv")
    with pytest.raises(FileError, match="neither spikes nor rates"):
        read_results(tmp_path / "a.csv")


def test_ids_that_are_text_stay_text(tmp_path):
    write_results(dataclasses.replace(spikes(), ids=np.array([*"123"])).rates(), tmp_path / "a.csv")
    assert set(read_results(tmp_path / "a.csv").table["flywire_id"].to_pylist()) == {*"123"}


@given(st.text("=+-@'\t\r\n\", a1", min_size=1))
def test_no_text_becomes_a_formula_and_all_comes_back(tmp_path_factory, text):
    named = dataclasses.replace(spikes(), names=(text, "b"), ids=np.array([text, "x", "=1+1"]))
    write_results(named.rates(), path := tmp_path_factory.mktemp("rates") / "a.csv")
    with path.open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not any(x.lstrip().startswith(tuple("=+-@")) or x[0] in "\t\r" for x in cells)
    assert read_results(path).table.equals(named.rates())
