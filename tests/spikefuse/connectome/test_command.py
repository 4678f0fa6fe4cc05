import shlex
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from tests.support.networks import A, B, C, D

from spikefuse.cli import main
from spikefuse.connectome import read_results
from spikefuse.runtime import find_gpu

SCHEMA = pa.schema({"t": "double", "trial": "int64", "flywire_id": "int64", "exp_name": "string"})


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("chain.csv").write_text(f"pre,post,weight,nt\n{B},{A},10000,ACH\n{A},{C},10000,ACH\n")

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
    find_gpu.cache_clear()  # where an earlier test has found one
    assert "no NVIDIA driver" in simulate("--device cuda", status=1)
    assert [*files()] == ["chain.csv"]
    simulate("")
    assert "on the CPU" in simulate.printed


def test_a_lack_of_memory_is_named_and_nothing_is_written(simulate, monkeypatch):
    monkeypatch.setattr("spikefuse.engine.subsets.launches._SPARE_EVENTS", 2**55)
    assert "not enough memory. Unable to allocate" in simulate("--device cpu", status=1)
    assert [*files()] == ["chain.csv"]


def test_no_spikes_give_valid_empty_files(simulate):
    assert "activates no neuron" in simulate("--raster plot.svg")
    table = parquet.read_table("spikes.parquet")
    assert (table.schema, len(table), len(pd.read_csv("spikes.rates.csv"))) == (SCHEMA, 0, 0)


def test_named_neurons_keep_their_names(simulate):
    Path("chain.csv").write_text("pre,post,weight\nAVAL,AVAR,10000\n")
    simulate("--sign none --activate AVAL --rate 10000 --set delay_ms=0.5")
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
        (
            f"--activate {A},{D},7 --silence x --activate2 7.2e17",
            f"network: {D}, 7, 7.2e17, x. Its ids look like",
        ),
        (f"--activate '{A} {B}'", "Separate ids by commas"),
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


def test_a_file_without_signs_runs_only_on_request(simulate):
    Path("chain.csv").write_text("pre,post,weight\n1,2,200\n")
    assert "`--signs FILE`, or add `--sign none`" in simulate("--activate 1", status=2)
    assert [*files()] == ["chain.csv"]
    simulate("--activate 1 --sign none")


@pytest.mark.parametrize(
    ("label", "flags", "fires"),
    [
        ("GABA", "", False),
        ("histamine", "", False),
        ("GLUT", "--transmitter hist=1", False),
        ("GLUT", "--transmitter hist=-1,glutamate=+1", True),
        ("DA", "--transmitter DA=0", False),
        ("", "", True),
        ("", "--unlabelled -1", False),
    ],
)
def test_the_label_of_a_neuron_decides_whether_its_target_fires(simulate, label, flags, fires):
    Path("chain.csv").write_text("pre,post,weight,nt_type\n1,2,9000,\n2,3,9000,\n")
    Path("n.csv").write_text(f"Root ID,Predicted NT type\n1,{label}\n2,ACH\n3,ACH\n")
    simulate(f"--neurons n.csv --activate 1 --rate 10000 {flags}")
    assert (2 in set(pd.read_parquet("spikes.parquet").flywire_id)) == fires


@pytest.mark.parametrize(
    ("delay", "flags", "expected"),
    [
        (0.5, "", 7e-4),
        (0.5, "--set delay_ms=0.5 --set rest_mv=-51", 7e-4),
        (0.25, "--set dt_ms=0.05", 3.5e-4),
        (0.5, "--delay none", 2e-3),
        (0.5, "--set delay_ms=1", "the file's delay is 0.5 ms, but `delay_ms` is 1"),
        (0.002, "", "the file's delay does not fit"),
    ],
)
def test_the_delay_of_a_file_is_that_of_the_model(simulate, delay, flags, expected):
    Path("chain.csv").write_text(f"pre,post,weight,sign,delay\n1,2,20000,1,{delay}\n")
    rate = 20_000 if "dt_ms" in flags else 10_000
    errors = simulate(f"--activate 1 --rate {rate} {flags}", 2 * isinstance(expected, str))
    if isinstance(expected, str):
        assert expected in errors and "`--delay none`" in errors
    else:
        spikes = pd.read_parquet("spikes.parquet")
        assert spikes[spikes.flywire_id == 2].t.min() == pytest.approx(expected)


def test_fractional_weights_and_delays_of_a_file_are_simulated(simulate):
    rows = "1,2,20000.5,1,0.5\n1,3,20000.5,1,3.04\n1,3,0.25,1,0\n"
    Path("chain.csv").write_text(f"pre,post,weight,sign,delay\n{rows}")
    assert "range from 0 to 3.04 ms" in simulate("--activate 1 --rate 10000")
    spikes, metadata = read_results("spikes.parquet")
    first = spikes.to_pandas().groupby("flywire_id").t.min()
    assert first.tolist() == pytest.approx([1e-4, 7e-4, 32e-4])
    assert metadata["model"]["delay_ms"] is None
    assert "delays of its own" in simulate("--set delay_ms=1 --overwrite", status=2)
    simulate("--activate 1 --set dt_ms=0.25 --set refractory_ms=2 --overwrite")


def test_several_rates_files_of_ids_and_columns(simulate):
    Path("types.csv").write_text(f"root_id,Cell Type,name\n{A},MN,=one\n{B},GRN,two\n")
    Path("ids.txt").write_text(f"{A}\n")
    simulate("--labels types.csv --activate cell_type=GRN --silence @ids.txt --rate 5000,10000")
    rates = read_results("spikes.rates.csv").table.to_pylist()
    assert [(x["exp_name"], x["flywire_id"], x["name"], x["cell_type"]) for x in rates] == [
        (f"spikes, {rate} Hz", *neuron)
        for rate in (5000, 10000)
        for neuron in ((B, "two", "GRN"), (A, "=one", "MN"))
    ]
    assert set(pd.read_parquet("spikes.parquet").cell_type) == {"GRN", "MN"}
    simulate(f"--labels types.csv --activate {B} --raster a.svg --show name=two --overwrite")
    assert f"two, GRN ({B})" in Path("a.svg").read_text()
    Path("ids.csv").write_text(f"{A}\n")
    assert "an input" in simulate("--silence @ids.csv --rates ids.csv --overwrite", status=2)
