import shlex
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from tests.support.networks import A, B, C, D

from spikefuse.cli import main

SCHEMA = pa.schema({"t": "double", "trial": "int64", "flywire_id": "int64", "exp_name": "string"})


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("chain.csv").write_text(f"pre,post,weight\n{B},{A},10000\n{A},{C},10000\n")

    def run(arguments, status=0):
        common = ["simulate", "chain.csv", "--duration", "0.005", "--trials", "2"]
        assert main([*common, *shlex.split(arguments)]) == status
        run.printed, errors = capsys.readouterr()
        return errors

    return run


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_the_file_has_shius_columns_in_his_order_with_exact_ids(simulate):
    simulate(f"--activate {B},{B} --rate 10000 --out 'new/a $x_.parquet' --raster new/plot.png")
    table = parquet.read_table("new/a $x_.parquet")
    assert table.schema == SCHEMA
    steps = {A: [20, 44], B: range(1, 50, 2), C: [39]}
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        (step * 1e-4, trial, neuron, "a $x_")
        for trial in (0, 1)
        for neuron in steps
        for step in steps[neuron]
    ]
    rates = pd.read_csv("new/a $x_.rates.csv")
    assert dict(zip(rates.flywire_id, rates.rate_hz, strict=True)) == {B: 5000, A: 400, C: 200}
    assert Path("new/plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_gpu_writes_the_cpus_files(simulate, gpu):
    simulate(f"--activate {B} --rate 3000 --device cpu")
    expected = files()
    simulate(f"--activate {B} --rate 3000 --overwrite")
    assert "on the GPU" in simulate.printed
    assert files() == expected and len(pd.read_parquet("spikes.parquet")) > 10


def test_an_absent_gpu_is_named_and_nothing_is_written(simulate, monkeypatch):
    monkeypatch.setattr("cupy.cuda.runtime.driverGetVersion", lambda: 0)
    assert "no NVIDIA driver" in simulate("--device cuda", status=1)
    assert [*files()] == ["chain.csv"]
    simulate("")
    assert "on the CPU" in simulate.printed


def test_a_lack_of_memory_is_named_and_nothing_is_written(simulate, monkeypatch):
    monkeypatch.setattr("spikefuse.connectome.cpu._SPARE_EVENTS", 2**55)
    assert "not enough memory. Unable to allocate" in simulate("--device cpu", status=1)
    assert [*files()] == ["chain.csv"]


def test_no_spikes_give_valid_empty_files(simulate):
    assert "activates no neuron" in simulate("--raster plot.svg")
    table = parquet.read_table("spikes.parquet")
    assert (table.schema, len(table), len(pd.read_csv("spikes.rates.csv"))) == (SCHEMA, 0, 0)


def test_named_neurons_keep_their_names(simulate):
    Path("chain.csv").write_text("pre,post,weight\nAVAL,AVAR,10000\n")
    simulate("--activate AVAL --rate 10000 --set delay_ms=0.5")
    first = pd.read_parquet("spikes.parquet").groupby("flywire_id").t.min()
    assert first.to_dict() == pytest.approx({"AVAL": 1e-4, "AVAR": 7e-4})


def test_a_file_of_experiments_takes_the_flags_as_defaults(simulate):
    Path("many.toml").write_text(f"[whole]\n[cut]\nsilence = [{A}]\n[late]\nactivate = ['{C}']\n")
    simulate(f"--experiments many.toml --activate {B} --rate 10000")
    fired = pd.read_parquet("spikes.parquet").groupby("exp_name").flywire_id.agg(set)
    assert fired.to_dict() == {"whole": {A, B, C}, "cut": {A, B}, "late": {C}}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"--activate {A},{D},7 --silence x --activate2 7.2e17", f"network: {D}, 7, 7.2e17, x"),
        ("--set delay=2", "`delay` is none of rest_mv"),
        ("--set delay_ms", "NAME=NUMBER"),
        ("--duration 0.00015", "whole number of steps"),
        ("--trials 0", "`trials`"),
        ("--out spikes.csv", "must end in .parquet"),
        ("--rates chain.csv --overwrite", "an input"),
        ("--out chain.csv/a.parquet", "cannot be written"),
        ("--experiments absent.toml", "absent.toml: No such file"),
        ("--experiments chain.csv", "chain.csv: Expected"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(simulate, arguments, cause):
    before = files()
    assert cause in simulate(arguments, status=2).splitlines()[-1]
    assert files() == before


def test_an_output_is_replaced_only_on_request(simulate):
    Path("spikes.rates.csv").write_text("mine")
    before = files()
    assert "spikes.rates.csv exists" in simulate("", status=2)
    assert files() == before
    simulate("--overwrite")
    assert set(files()) == {"chain.csv", "spikes.parquet", "spikes.rates.csv"}
