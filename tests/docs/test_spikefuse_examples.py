"""Every example of the spikefuse manual, run as it is printed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from tests.docs.pages import (
    PAGES,
    RUNNABLE,
    assert_shows,
    commands,
    examples,
    run_in_bash,
    sections,
)
from tests.support import sonata
from tests.support.brains import random_case, write_case
from tests.support.dipole import stamps
from tests.support.networks import PUBLIC, needs_public_data
from tests.support.project import ROOT, Project

from spikefuse.cli import main

MANUAL = "docs/spikefuse/"
WALK_THROUGH = f"{MANUAL}README.md"

# By section: what must hold of the names that its Python example leaves.
PYTHON = {
    "library#devices-errors-and-the-runtime": lambda preferred, reference, **_: (
        len(reference) > 0 and np.array_equal(preferred.neuron, reference.neuron)
    ),
    "currents#synaptic-currents": lambda currents, **_: currents.shape == (2, 2),
    "glif#training-a-glif3-network": lambda losses, **_: losses[-1] < 10,  # Hz squared
    "connectome#in-python": lambda spikes, first, second, **_: (
        len(spikes) == len(first) + len(second) > 0
    ),
    "screens#in-python": lambda effects, matrix, **_: (
        effects.perturbed.tolist() == [1, 2, 3] * 2 and matrix.shape == (3, 8)
    ),
    "loop#a-closed-loop": lambda loop, motor, total, **_: (
        loop.t_s == approx(0.5) and total.all() and motor.trace.shape == (10, 2)
    ),
    "brunel-stdp#brunel-hakim-and-stdp-networks": lambda spikes, second, **_: (
        2 < spikes.rate_hz < 8 and second.steps == range(4000, 10_000)
    ),
    "microcircuit#the-cortical-microcircuit": lambda spikes, **_: (
        spikes.steps == range(1000, 3000) and 4 < spikes.rates_hz[3] < 6
    ),
    "engine#simulating-your-own-model": lambda counts, result, trace, **_: (
        0 < counts[0] < counts[1] < counts[2] and result[trace]["w"].shape == (3, 200, 2)
    ),
    "engine#whole-number-inputs": lambda simulation, result, spikes, **_: (
        simulation.is_circuit and 3 < len(result[spikes]) / 4000 / 0.2 < 9
    ),
    "engine#random-synapses": lambda simulation, inhibition, **_: (
        simulation.is_circuit and 9.9 < simulation.get(inhibition, "w").std() < 10.1
    ),
    "brian#running-brian2-scripts": lambda spikes, **_: spikes.count[:].tolist() == [0, 4, 9],
    "dipole#fitting-dipoles": lambda fits, truth, **_: (
        fits.converged.all() and fits.parameters[:, 4:].mean(0) == approx(truth[0, 4:], abs=0.01)
    ),
    "layer#a-lif-layer-for-training": lambda loss, network, **_: (
        loss < 0.05 and network[1].decay.std() > 0 and network[1].threshold != 1
    ),
    "layer#recurrent-networks": lambda layer, feedback, **_: (
        layer.decay_logit.grad > 0 and feedback.weight.grad.any()
    ),
    "catalogue#spiking": lambda probability, weights, **_: (
        probability.grad.any() and (weights != 1).any()
    ),
    "catalogue#similarity": lambda indices, **_: indices[:, 0].tolist() == [7, 42],
    "catalogue#sat": lambda solution, **_: solution.assignment[[0, 1, 3]].all(),
    "catalogue#ternary": lambda x, y, weights, **_: torch.allclose(
        y, x @ weights.unpacked().T, atol=1e-4
    ),
    "sonata#making-a-glif3-network": lambda circuit, rates_hz, **_: (
        rates_hz.shape == (1, 2) and circuit.notes
    ),
}
# By section: what its commands must print.
SHELL = {
    "connectome#the-command": "Wrote sugar.parquet, sugar.rates.csv, sugar.png",
    "screens#the-command": "Wrote effects.csv, matrix.csv, dose.png, heat.png",
    "connectome#exact-mode": "in 30 steps",
    "dipole#the-command": "Wrote fits.parquet, residuals.npy",
    "catalogue#sat": "s SATISFIABLE",
    "networks#inspecting-a-file": '{"neurons": 3, "connections": 2, "synapses": 340}',
    "sonata#using-the-wiring": "Wrote spikes.parquet",
}
EXPERIMENTS = "connectome#several-experiments"
SPREAD = "screens#several-gpus-or-a-cluster"


def example(section, language):
    page, anchor = section.split("#")
    (text,) = (text for kind, text in sections(f"{MANUAL}{page}.md")[anchor] if kind == language)
    return text


@pytest.fixture
def small_files(tmp_path, monkeypatch):
    """The files that the examples name, in the current folder."""
    monkeypatch.chdir(tmp_path)
    edges = pd.DataFrame({"pre": [1, 2], "post": [2, 3], "weight": [150, 190], "nt_type": "ACH"})
    for name in ("connections.csv", "connections.csv.gz"):
        edges.to_csv(name, index=False)
    Path("types.csv").write_text("root_id,cell_type\n1,sugar\n3,MN9\n")
    ids = [720575940611875570, 720575940612670570, 720575940660219265]
    shiu = {"Presynaptic_ID": ids[:2], "Postsynaptic_ID": ids[1:], "Connectivity": 50}
    pd.DataFrame(shiu | {"Excitatory": 1}).to_parquet("Connectivity_783.parquet")
    pd.DataFrame({"Completed": True}, ids).to_csv("Completeness_783.csv")
    np.savez("stamps.npz", images=stamps(2)["images"])
    Path("formula.cnf").write_text("p cnf 2 2\n1 2 0\n-1 0\n")
    write_case(Path("CASE"), *random_case(0, steps=30))

    circuit = sonata.Files(tmp_path).nodes("v1", [0, 1, 2], [1, 2, 3]).nodes("lgn", [0, 1], [9, 9])
    circuit.edges("lgn", "v1", [0, 1], [0, 1], [1, 1]).circuit.rename("config.circuit.json")
    circuit.spikes("lgn.h5", "spikes/lgn", [0], [1.0])
    inputs = {"lgn": {"input_type": "spikes", "input_file": "lgn.h5", "node_set": "lgn"}}
    circuit.write("config.simulation.json", {"network": "config.circuit.json", "inputs": inputs})


@pytest.mark.parametrize("section", PYTHON)
def test_the_python_example_runs(small_files, section):
    names = {}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        exec(example(section, "python"), names)
    if section.startswith("brian#"):
        names["set_device"]("runtime")
    assert PYTHON[section](**names)


@pytest.mark.parametrize("section", SHELL)
def test_the_commands_run(small_files, capsys, section):
    for program, *arguments in commands(example(section, "sh")):
        assert (program, main(arguments)) == ("spikefuse", 0), capsys.readouterr().err
    assert SHELL[section] in capsys.readouterr().out


def test_the_experiments_example_runs(small_files):
    Path("many.toml").write_text(example(EXPERIMENTS, "toml"))
    assert main(["simulate", "Connectivity_783.parquet", "--experiments", "many.toml"]) == 0
    assert set(pd.read_parquet("spikes.parquet").exp_name) == {"sugar", "sugar-without-mn9"}


def test_no_example_is_left_out():
    found = [
        (f"{Path(page).stem}#{anchor}", language)
        for page in PAGES
        if page.startswith(MANUAL) and page != WALK_THROUGH
        for anchor, blocks in sections(page).items()
        for language, _ in blocks
        if language in RUNNABLE
    ]
    tested = [*((x, "python") for x in PYTHON), *((x, "sh") for x in SHELL), (EXPERIMENTS, "toml")]
    assert sorted(found) == sorted([*tested, (SPREAD, "yaml"), (SPREAD, "sh")])


@needs_public_data
def test_the_walk_through_prints_what_it_quotes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("left_synaptic_matrix.npz", "left_root_id_to_index.csv", "neurons.csv.gz"):
        shutil.copy(PUBLIC / "networks/flywire" / name, name)

    done = run_in_bash(Project(tmp_path), "".join(examples(WALK_THROUGH, "sh")))
    assert done.returncode == 0, done.stdout
    assert_shows(done.stdout, "".join(examples(WALK_THROUGH, "text")))
    assert Path("dose-response.png").read_bytes().startswith(b"\x89PNG")
    rates = pd.read_csv("sugar.rates.csv", index_col="flywire_id").rate_hz
    assert (len(rates), round(rates[720575940636053678])) == (273, 92)


@pytest.mark.slow
def test_the_snakefile_spreads_a_screen(small_files, tmp_path):
    Path("screen.yaml").write_text(example(SPREAD, "yaml"))
    shutil.copy(ROOT / MANUAL / "screen.smk", ".")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    local, _ = commands(example(SPREAD, "sh"))
    done = subprocess.run(local, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(Path("screen").glob("part-*.parquet"))) == 4
    assert pd.read_csv("screen/effects.csv").perturbed.nunique() == 3
