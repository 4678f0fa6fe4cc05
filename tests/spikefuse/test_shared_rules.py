"""The rules of docs/spikefuse/library.md, in every module that they apply to."""

import importlib
import inspect

import numpy as np
import pytest
import torch
from tests.support import emulator
from tests.support.brains import random_case, wired, write_case
from tests.support.emulator.tensors import emulated

from spikefuse import (
    brunel,
    connectome,
    currents,
    dipole,
    glif,
    runtime,
    sat,
    similarity,
    spiking,
    stdp,
    ternary,
)
from spikefuse.connectome.exact import diagnose
from spikefuse.errors import InputError
from spikefuse.runtime import CompileError, NoDriverError, fallback, modules

M, CELLS, PAIR = torch.eye(4), glif.Cells(2), wired(2, (0, 1, 9))
STAMP = dipole.predict([[8, 1, 2, 0, 2, 0, -2, 0]], (7, 9))
FORMULA = sat.Formula([[1, 2], [-1], [-2]])  # with a model, `solve` would never look for a GPU


def run_currents(spikes=M, **options):
    edges = currents.Connectivity([0], [1], [0], neuron_count=1, column_count=4, type_count=1)
    return currents.recurrent_currents(spikes, torch.ones(1), M[:1], edges, **options)


def run_glif(cells=CELLS, **options):
    network = glif.Network(cells, glif.Synapses([0], [1], 1), basis=[[1]], tau_ms=[3])
    return glif.Model(network, **options)(steps=2).rates_hz.detach()


def run_connectome(network=PAIR, **options):
    drive = connectome.Experiment(activate=[0], rate_hz=5000)
    return connectome.simulate(network, drive, 0.002, **options).step


def stepped(module):
    small = module.Network.random(8, in_degree=4)

    def run(network=small, **options):
        simulation = module.Simulation(network, **options)
        simulation.run(0.001)
        return simulation.v

    return run


def run_dipole(images=STAMP, **options):
    return dipole.fit(images, **options).converged


def run_sat(formula=FORMULA, **options):
    return sat.solve(formula, flips=50, **options).assignment


# Each runs a small call. Its first argument replaces the main input.
WITH_DEVICE = {
    "connectome": run_connectome,
    "brunel": stepped(brunel),
    "stdp": stepped(stdp),
    "dipole": run_dipole,
    "sat": run_sat,
}
ON_TENSORS = {
    "currents": run_currents,
    "glif": run_glif,
    "spiking": lambda x=M, **options: spiking.poisson_encode(x, 0, **options),
    "similarity": lambda x=M, **options: similarity.cosine_scores(x, M, **options),
    "ternary": lambda x=M, **options: ternary.linear(x, ternary.pack(M), **options),
}
CALLS = WITH_DEVICE | ON_TENSORS


@pytest.fixture(autouse=True)
def no_history(monkeypatch):
    monkeypatch.setattr(fallback, "_fallbacks", {})
    monkeypatch.setattr(fallback, "_failed", set())


def spoil(patch, name, error):
    def fail(*arguments):
        raise error

    for module in (runtime, modules, currents.cuda):
        if hasattr(module, name):
            patch.setattr(module, name, fail)


def fallbacks():
    return [(x.reason, x.backend) for x in runtime.fallbacks()]


@pytest.mark.parametrize("name", CALLS)
def test_the_defaults_are_auto_but_for_the_trained_layers(name):
    module, found = importlib.import_module(f"spikefuse.{name}"), set()
    for public in filter(callable, (getattr(module, x) for x in module.__all__)):
        if public is not currents.Connectivity:  # its device is that of the tensors
            takes = inspect.signature(public).parameters
            found |= {
                (x, takes[x].default)
                for x in ("device", "fused")
                if x in takes and takes[x].kind is takes[x].KEYWORD_ONLY
            }
    fused = ("fused", False if name in ("currents", "glif") else "auto")
    assert found == {fused, *[("device", "auto")] * (name in WITH_DEVICE)}


@pytest.mark.parametrize("name", CALLS)
def test_bad_input_is_an_input_error_that_names_the_argument(name):
    with pytest.raises(InputError, match=r"^`\w+` "):
        CALLS[name]("a file's name")
    for fused in (1, "yes", None):
        with pytest.raises(InputError, match=r"^`fused` is True, False"):
            CALLS[name](fused=fused)
    for device in ("gpu", "cuda:0", None) * (name in WITH_DEVICE):
        with pytest.raises(InputError, match=r"^`device` is `auto`, `cpu` or `cuda`"):
            CALLS[name](device=device)


@pytest.mark.parametrize("name", WITH_DEVICE)
@pytest.mark.parametrize(
    ("broken", "error"), [("find_gpu", NoDriverError("why")), ("load_cuda", CompileError("why"))]
)
def test_auto_leaves_an_unusable_gpu_and_cuda_insists(monkeypatch, name, broken, error):
    run = WITH_DEVICE[name]
    expected = run(device="cpu", fused=True)
    emulator.install(monkeypatch)
    spoil(monkeypatch, "load_cuda", error)
    spoil(monkeypatch, broken, error)
    for fused in (True, "auto"):
        assert np.array_equal(run(fused=fused), expected)
        with pytest.raises(type(error), match="why"):
            run(device="cuda", fused=fused)
    assert fallbacks() == [(error.reason, "cpu")]


@pytest.mark.parametrize("name", CALLS)
def test_auto_leaves_a_broken_kernel_and_true_insists(name, caplog):
    run, error = CALLS[name], CompileError("why")
    options = {"device": "cpu"} if name in WITH_DEVICE else {}
    expected = run(fused=False, **options)
    with emulated(), pytest.MonkeyPatch.context() as patch:
        spoil(patch, "load_cuda", error)
        spoil(patch, "load_cpu", error)
        for auto in ("auto", b"auto"):
            assert np.array_equal(run(fused=auto, **options), expected)
        with pytest.raises(CompileError, match="why"):
            run(fused=True, **options)
    assert fallbacks() == [(error.reason, "plain")]
    module = {"brunel": "circuits", "connectome": "subsets"}.get(name, name)
    assert [module in x and x.endswith("why") for x in caplog.messages] == [True]


@pytest.mark.parametrize("name", ["connectome", "brunel", "stdp", "dipole"])
def test_auto_takes_a_usable_gpu(monkeypatch, name):
    emulator.device_for("emulated", monkeypatch)
    expected = WITH_DEVICE[name](device="cpu")
    spoil(monkeypatch, "load_cpu", CompileError("the CPU was asked"))
    assert np.array_equal(WITH_DEVICE[name](), expected) and not fallbacks()


def test_exact_mode_leaves_a_broken_kernel(monkeypatch, tmp_path):
    emulator.install(monkeypatch)
    spoil(monkeypatch, "load_cuda", CompileError("why"))
    case = write_case(tmp_path / "case", *random_case(0, steps=5))
    assert diagnose(case, tmp_path / "out", "float32")["device"] == "cpu"
    assert fallbacks() == [(CompileError.reason, "cpu")]


@pytest.mark.parametrize("module", [connectome, brunel, stdp, dipole, currents, glif])
def test_kernel_sources_lists_the_modules_of_a_device(module):
    for device in ("cpu", "cuda"):
        assert {x.is_cuda for x in module.kernel_sources(device)} == {device == "cuda"}
