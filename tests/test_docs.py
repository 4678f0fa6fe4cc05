import pkgutil
import re

import torch
import yaml
from pytest import approx
from tests.support.project import QUICK, ROOT, Project, default_config

from fusebench.archive.schema import TABLES
from fusebench.plan import Plan


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def example(page, language):
    (code,) = examples(page, language)
    return code


def test_the_currents_example_runs():
    names = {}
    exec(example("docs/currents.md", "python"), names)
    assert names["currents"].shape == (2, 2)


def test_the_training_example_reaches_its_target_rate():
    names = {}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        exec(example("docs/glif.md", "python"), names)
    assert names["losses"][-1] < 10  # Hz squared


def test_the_connectome_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "connections.csv").write_text("pre,post,weight\n1,2,50\n2,3,90\n")
    names = {}
    exec(example("docs/connectome.md", "python"), names)
    assert len(names["spikes"]) == len(names["first"]) + len(names["second"]) > 0


def test_the_brunel_and_stdp_example_runs():
    names = {}
    exec(example("docs/brunel-stdp.md", "python").replace('"auto"', '"cpu"'), names)
    assert 2 < names["spikes"].rate_hz < 8 and names["second"].steps == range(4000, 10_000)


def test_the_dipole_example_runs():
    names = {}
    exec(example("docs/dipole.md", "python"), names)
    fits, truth = names["fits"], names["truth"]
    assert fits.converged.all() and fits.parameters[:, 4:].mean(0) == approx(truth[0, 4:], abs=0.01)


def test_the_spiking_example_runs():
    names = {}
    exec(example("docs/spiking.md", "python"), names)
    assert names["probability"].grad.any() and (names["weights"] != 1).any()


def test_the_similarity_example_runs():
    names = {}
    exec(example("docs/similarity.md", "python"), names)
    assert names["indices"][:, 0].tolist() == [7, 42]


def test_the_sat_example_runs():
    names = {}
    exec(example("docs/sat.md", "python"), names)
    assert names["solution"].assignment[[0, 1, 3]].all()


def test_the_ternary_example_runs():
    names = {}
    exec(example("docs/ternary.md", "python"), names)
    assert torch.allclose(names["y"], names["x"] @ names["weights"].unpacked().T, atol=1e-4)


def test_the_catalogue_maps_22_kernels_to_functions_that_exist():
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", (ROOT / "docs/catalogue.md").read_text(), re.M)
    assert len(dict(rows)) == 22
    for _, functions in rows:
        assert all(pkgutil.resolve_name(f"spikefuse.{x.strip('`')}") for x in functions.split(", "))


def test_the_config_example_is_valid():
    config = default_config(device="cpu", **yaml.safe_load(example("config/README.md", "yaml")))
    assert len(Plan(config).cases("currents")) == 7


def test_the_workload_example_runs(tmp_path):
    project = Project(tmp_path)
    project.write("softplus.py", example("docs/workloads.md", "python"))
    config = yaml.safe_load(examples("docs/workloads.md", "yaml")[0].replace("[1e4, 1e7]", "1e4"))
    done = project.fusebench(config | QUICK | {"device": "cpu"})
    assert done.returncode == 0 and "blocked block=65536" in done.stdout, done.stdout


def test_every_column_of_an_archive_is_described():
    described = re.findall(r"`(\w+)`", (ROOT / "docs/archive.md").read_text())
    assert {column for columns in TABLES.values() for column in columns} <= set(described)
