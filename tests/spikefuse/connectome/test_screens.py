import dataclasses
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tests.support.brains import random_network, wired
from tests.support.networks import A, B, C, D
from tests.support.project import ROOT

from spikefuse.cli import main
from spikefuse.connectome import Experiment, Model, Simulation, read_results, runner
from spikefuse.connectome.screens import Screen, ScreenResults, screen
from spikefuse.errors import InputError

COLUMNS = ["exp_name", "perturbed", "stimulus_hz", "flywire_id", "spikes", "rate_hz", "rate_sd_hz"]
NETWORK, BASE = random_network(600, 6, 2), Experiment(activate=[1, 2, 3], silence=[9])
SHORT = {"trials": 3, "duration_s": 0.05}


def whole_rates(experiment, **options):
    whole = Simulation(NETWORK, experiment, trials=3, device="cpu", **options)
    return whole.run(0.05).rates().to_pandas().set_index("flywire_id")[COLUMNS[4:]].sort_index()


@pytest.mark.parametrize("kind", ["silence", "activate"])
def test_every_condition_has_the_rates_of_the_whole_network(device, monkeypatch, kind):
    monkeypatch.setattr(runner, "_LEAST_GPU_CELLS", 0)
    monkeypatch.setattr(runner, "_LEAST_MEMBERS", 100)
    each = {f"{kind}_each": [2, 9, 500, *whole_rates(BASE).index[-2:]], "rates_hz": [200, 900]}
    each |= {"each_rate_hz": 200} if kind == "activate" else {}
    found = Screen(
        NETWORK, BASE, constants={"synapse_mv": [0.275, 0.6]}, device=device, **each, **SHORT
    )
    table = found.table().to_pandas()
    assert list(table) == [*COLUMNS, "synapse_mv"] and table.exp_name.nunique() == len(found) == 24
    assert 0 < found.whole_trials < found.simulated_trials
    for (neuron, rate, synapse), rows in table.groupby(
        ["perturbed", "stimulus_hz", "synapse_mv"], dropna=False
    ):
        control = experiment = dataclasses.replace(BASE, rate_hz=rate)
        if kind == "silence" and neuron is not pd.NA:
            experiment = dataclasses.replace(control, silence=[9, neuron])
        elif neuron is not pd.NA:
            others = {"activate": {1, 2, 3} - {neuron}, "activate2": [neuron], "rate2_hz": 200}
            experiment = dataclasses.replace(control, **others)
        expected, usual = (
            whole_rates(x, model=Model(synapse_mv=synapse)) for x in (experiment, control)
        )
        listed = expected.index.union(usual.index).union([] if neuron is pd.NA else [neuron])
        expected = expected.reindex(listed.astype(int), fill_value=0)
        assert rows.set_index("flywire_id")[COLUMNS[4:]].equals(expected)


def test_active_neurons_come_by_rate_and_silent_ones_need_no_run():
    control = whole_rates(BASE).sort_values("spikes", ascending=False, kind="stable")
    top = Screen(NETWORK, BASE, silence_each="active", top=4, device="cpu", **SHORT).table()
    assert top["perturbed"].unique().to_pylist() == [None, *control.index[:4]]
    everyone = Screen(NETWORK, BASE, silence_each="all", keep=[1], device="cpu", **SHORT)
    assert len(everyone.table()) == 2 * 600 and everyone.simulated_trials == 3 * (1 + len(control))


def test_the_plain_stepper_and_the_parts_give_the_same_rows():
    def rows(**options):
        table = Screen(NETWORK, BASE, silence_each=range(5), **options, **SHORT).table()
        return table.to_pylist()

    whole, parts = rows(device="cpu"), [x for k in range(1, 8) for x in rows(part=(k, 7))]
    assert whole == parts == rows(fused=False)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """B drives A and the inhibitory D, and both of those reach C."""
    monkeypatch.chdir(tmp_path)
    edges = f"{B},{A},300,ACH\n{B},{D},300,ACH\n{A},{C},150,ACH\n{D},{C},60,GABA\n"
    Path("net.csv").write_text(f"pre,post,weight,nt\n{edges}")
    labels = f"{A},=A1,relay\n{B},$sugar,GRN\n{C},MN9,motor\n{D},,relay\n"
    Path("cells.csv").write_text(f"root_id,name,cell_type\n{labels}")

    def run(text, status=0):
        name, *arguments = shlex.split(text)
        common = "net.csv --labels cells.csv --activate name=$sugar --duration 0.2 --device cpu"
        given = [name, *(common.split() if name == "screen" else ()), *arguments]
        assert main(given) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


def test_the_command_from_files_to_figures(command):
    printed = command("screen --silence-each cell_type=relay --rate 100,200 --spikes all.parquet")
    assert "6 of 6 conditions" in printed and "0 of the" in printed
    assert sorted(x.name for x in Path().glob("*.parquet*")) == ["all.parquet", "rates.parquet"]
    rates, spikes = pd.read_parquet("rates.parquet"), pd.read_parquet("all.parquet")
    assert list(rates)[:7] == COLUMNS and set(rates.perturbed.dropna()) == {A, D}
    assert set(rates[rates.flywire_id == C].name) == {"MN9"}
    counted = spikes.groupby(["exp_name", "flywire_id"]).size()
    assert (
        counted.to_dict()
        == rates.query("spikes > 0").set_index(counted.index.names).spikes.to_dict()
    )

    outputs = "--out e.parquet --matrix m.csv --dose-response d.svg --heat-map h.svg"
    printed = command(f"effects rates.parquet --readout cell_type=motor {outputs}")
    assert f"silence =A1, relay ({A})" in printed and f"MN9, motor ({C}) fires at" in printed
    effects = pd.read_parquet("e.parquet").query("stimulus_hz == 200").set_index("perturbed")
    assert effects["rank"].to_dict() == {A: 1, D: 2} and effects.rate_hz[A] == 0
    in_trial = spikes.query(f"flywire_id == {C}").groupby(["exp_name", "trial"]).size() / 0.2
    welch = stats.ttest_ind(
        in_trial[f"silence {D}, 200 Hz"], in_trial["control, 200 Hz"], equal_var=False
    )
    interval = effects.loc[D, ["effect_low_hz", "effect_high_hz"]].tolist()
    assert interval == pytest.approx(list(welch.confidence_interval())) and interval[0] > 0
    matrix = pd.read_csv("m.csv", index_col="flywire_id")
    assert matrix.shape == (4, 8) and matrix.name[A] == "'=A1"
    assert matrix["control, 200 Hz"][C] == effects.control_hz[A]
    assert all(f"MN9, motor ({C})" in Path(x).read_text() for x in ("d.svg", "h.svg"))


def test_a_csv_file_has_the_same_rows(command):
    for ending in ("csv", "parquet"):
        command(f"screen --activate-each all --trials 2 --out rates.{ending}")
    as_text, exact = (read_results(f"rates.{x}").table for x in ("csv", "parquet"))
    assert as_text.equals(exact) and set(as_text.to_pandas().perturbed.dropna()) == {A, B, C, D}


@pytest.mark.parametrize("batches", [0, 1, 3])
def test_a_screen_goes_on_after_it_was_stopped(command, monkeypatch, batches):
    text, real = (
        "screen --silence-each all --rate 50,90 --trials 2 --spikes {0}s.pq --out {0}.pq",
        Screen.batches,
    )
    monkeypatch.setattr(screen, "_BATCH_CONDITIONS", 2)
    command(text.format("whole"))

    def stopping(self, *arguments):
        yield from list(real(self, *arguments))[:batches]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Screen, "batches", stopping)
        command(text.format("cut"), status=130)
    Path("cut.pq.partial/unfinished").write_text("half a batch")
    if batches:
        assert "differs in `seed`" in command(text.format("cut") + " --seed 1", status=2)
    assert ("done by an earlier run" in command(text.format("cut"))) == bool(batches)
    assert not Path("cut.pq.partial").exists()
    for ending in (".pq", "s.pq"):
        assert read_results(f"cut{ending}") == read_results(f"whole{ending}")


def test_parts_are_read_together_and_only_all_of_one_screen(command):
    for name, more in {
        "a": "",
        "b1": "--part 1/2",
        "b2": "--part 2/2",
        "c2": "--part 2/2 --seed 1",
    }.items():
        command(f"screen --silence-each active --trials 2 --out {name}.pq {more}")
    assert ScreenResults(["b2.pq", "b1.pq"]).effects(C).equals(ScreenResults("a.pq").effects(C))
    for files, cause in {
        "b2": "missing: `1`",
        "b1 b1": "twice",
        "b1 c2": "differ in `seed`",
    }.items():
        with pytest.raises(InputError, match=cause):
            ScreenResults([f"{x}.pq" for x in files.split()])


def test_a_files_delay_may_need_the_screens_time_step():
    network = dataclasses.replace(wired(2, (0, 1, 900)), delay_ms=0.25)
    table = Screen(network, activate_each=[0], constants={"dt_ms": 0.05}, **SHORT).table()
    assert all(table["spikes"].to_pylist()) and len(table) == 2


def test_repeated_options_add_their_values(command):
    sweep = "--rate 50 --rate 100 --set kick_mv=60 --set kick_mv=70,80"
    printed = command(f"screen --silence-each {A} --trials 1 {sweep}")
    assert "12 condition(s)" in printed and "activates 1 neuron(s)" in printed


def test_a_screen_without_a_stimulus_has_a_silent_control():
    table = Screen(wired(3, (0, 1, 900)), activate_each="all", device="cpu", **SHORT).table()
    results = ScreenResults(table)
    assert results.effects(1).perturbed.tolist()[2] == 2 and not results.effects(1).control_hz.any()
    assert (results.matrix().to_numpy() > 0).tolist() == [[1, 0, 0], [1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--silence-each cell_type=KC", "has `KC` in `cell_type`, whose values are `relay`"),
        ("--silence-each side=left", "no table of neurons has a column `side`"),
        ("--activate-each all --top 2 --rate 0", "at the top"),
        ("--silence-each cells.csv", "write @cells.csv"),
        ("--silence-each 12", "not in the network: 12"),
        ("--silence-each @none.txt", "none.txt: No such file"),
        ("--silence-each active --rate 0", "none is `active`"),
        (f"--silence-each all --silence-each {A}", "cannot be joined"),
        ("--silence-each all --rate 5,5", "none twice"),
        ("--silence-each all --rate 5,20000", "more than one kick"),
        ("--silence-each all --set delay_ms=1,0.25", "whole number of steps"),
        ("--silence-each all --each-rate 5", "is for `activate_each`"),
        ("--silence-each all --out cells.csv --overwrite", "an input"),
        ("--silence-each all --out a.txt", "must end in"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(command, text, cause):
    assert cause in command(f"screen {text}", status=2)
    assert sorted(x.name for x in Path().iterdir()) == ["cells.csv", "net.csv"]


def test_nothing_of_the_users_is_replaced(command):
    Path("rates.parquet.partial").mkdir()
    Path("rates.parquet.partial/notes.txt").write_text("mine")
    assert "holds `notes.txt`" in command("screen --silence-each all --overwrite", status=2)
    Path("a.parquet").write_text("mine")
    assert "exists" in command("screen --silence-each all --out a.parquet", status=2)
    assert Path("a.parquet").read_text() == Path("rates.parquet.partial/notes.txt").read_text()


def test_a_neuron_that_was_not_kept_is_no_readout(command):
    command(f"screen --silence-each all --keep {C} --trials 2")
    assert "were not kept" in command(f"effects rates.parquet --readout {A}", status=2)


def test_the_stored_sample_opens_whole(command):
    command("screen --silence-each cell_type=relay --rate 100,200 --trials 4 --seed 7")
    stored = ROOT / "tests/archives/screen-1/rates.parquet"
    assert read_results(stored).table.equals(read_results("rates.parquet").table)
    assert (
        ScreenResults(stored).effects("name=MN9").equals(ScreenResults("rates.parquet").effects(C))
    )
    assert np.isfinite(ScreenResults(stored).matrix().to_numpy()).all()
