"""A circuit gives the bits of the engine's general kernel, which steps and delivers otherwise."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from tests.support.emulator import GPUS, device_for

from spikefuse import brunel, connectome, engine, runtime
from spikefuse.engine.circuits import broadcast, scatter, trials
from spikefuse.errors import InputError

TRIALS = 3
MODELS = {
    "quiet": {
        "update": "if (!refractory) v += dt * (drive - v); u *= 0.9;",
        "receive": "if (!refractory) v += gain * up; u -= 0.01 * down; seen += up - down + 1;",
        "reset": "v = u; seen += refractory + int(step) * i;",
    },
    "noisy": {
        "update": "v += dt * (drive - v) + 0.05 * normal(); if (i & 1) u = uniform() + t;",
        "receive": "v += gain * (up - down) * uniform(); seen += up;",
        "reset": "v = 0.1 * normal();",
    },
    "counting": {
        "update": "v += dt * (0.5 - v) + 0.02 * poisson(drive);",
        "receive": "v += gain * (up - down); seen += poisson(0.5);",
        "reset": "v = u;",
    },
}


@pytest.fixture(params=["cpu", *GPUS])
def ways(request, monkeypatch):
    """Functions that make a Simulation, one for each of a device's kernels."""
    device = device_for(request.param, monkeypatch)
    # Ubuntu's compiler has these checks by default, and they end the process.
    monkeypatch.setenv(
        "CXX", f"{os.environ.get('CXX', 'c++')} -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3"
    )

    def usual(parts, **options):
        return engine.Simulation(parts, device=device, workers=3, **options)

    def scattered(**limits):
        def make(parts, **options):
            with monkeypatch.context() as patch:
                patch.setattr(broadcast.Broadcast, "fitting", lambda *arguments: None)
                for name, value in limits.items():
                    patch.setattr(scatter, name, value)
                return usual(parts, **options)

        return make

    with_hubs = scattered(_LEAST_HUB=8, _LEAST_LARGEST_HUB=0)
    in_stages = scattered(_CACHED_BYTES=0, _LEAST_STAGES=1, _LEAST_STAGE=0)
    return [usual] if device == "cpu" else [usual, with_hubs, in_stages]


def described(model, size, degree, delays, refractory_ms, seed):
    random = np.random.default_rng(seed)
    cells = engine.Population(
        size,
        state={"v": random.uniform(0, 1, size), "u": 0, "seen": 0},
        parameters={
            "drive": np.where(random.random(size) < 0.05, random.choice([3, 9, 40], size), 0.8),
            "gain": engine.PerTrial([0.02, 0.1, 0.3]),
        },
        integers=["seen"],
        inputs=["up", "down"],
        threshold="v > 1",
        refractory_ms=refractory_ms,
        **MODELS[model],
    )

    def synapses(code, **given):
        ends = random.integers(size, size=(2, degree * size))
        steps = random.integers(*delays, degree * size, endpoint=True)
        steps[:2] = delays[: len(steps)]
        return engine.Synapses(cells, cells, *ends, delay_ms=0.1 * steps, on_pre=code, **given)

    weights = {"parameters": {"w": random.integers(-3, 9, degree * size)}, "integers": ["w"]}
    recorders = engine.SpikeRecorder(cells), engine.RateRecorder(cells)
    return cells, synapses("up_post += w", **weights), synapses("down_post += 2;"), *recorders


def history(simulation, parts, cuts):
    cells, *_, spikes, rates = parts
    for steps in cuts:
        found = simulation.run(steps * 1e-4)
        yield from (found[spikes].trial, found[spikes].step, found[spikes].neuron)
        yield from (found[rates].t_ms, found[rates].rate_hz)
        yield from (simulation.get(cells, name) for name in cells.state)
        simulation.set(cells, "gain", engine.PerTrial([0.3, 0.02, 0.1]))
        simulation.set(cells, "u", -0.25)


@pytest.mark.parametrize(
    ("model", "delays", "precision"),
    [
        *(("quiet", (6, 6), "float32"), ("quiet", (0, 2), "float32")),
        *(("noisy", (2, 9), "float64"), ("counting", (1, 16), "float32")),
    ],
)
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    size=st.sampled_from([2, 65, 203, 1100]),
    degree=st.sampled_from([1, 6]),
    refractory_ms=st.sampled_from([0.1, 0.2, 1.5]),
    cuts=st.lists(st.integers(1, 60), min_size=2, max_size=3),
)
@example(size=1100, degree=1, refractory_ms=1.5, cuts=[50, 31])
@example(size=65, degree=400, refractory_ms=1.5, cuts=[40, 21])  # more urgent synapses than copies
@example(size=203, degree=60, refractory_ms=1.5, cuts=[40, 21])
def test_a_circuit_gives_the_general_kernels_bits(
    ways, monkeypatch, model, delays, precision, size, degree, refractory_ms, cuts
):
    monkeypatch.setattr(broadcast, "_LONG_ROW", 0)
    parts = described(model, size, degree, delays, refractory_ms, seed=sum(cuts))
    options = {"trials": TRIALS, "seed": 2**63 + size, "precision": precision}
    with monkeypatch.context() as patch:
        patch.setattr("spikefuse.engine.simulation.circuit_of", lambda *arguments: None)
        expected = list(history(engine.Simulation(parts, device="cpu", **options), parts, cuts))
    for way in ways:
        simulation = way(parts, **options)
        assert simulation.is_circuit
        for found, wanted in zip(history(simulation, parts, cuts), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def counter(**given):
    """Fires in step 0, and then counts what arrives."""
    code = {"threshold": "step == 0", "inputs": ["n"], "receive": "sum += n * step;"}
    return engine.Population(2, state={"sum": 0}, **code | given)


@pytest.mark.parametrize("recorded", [False, True])
def test_receive_sees_the_sum_of_its_own_step_on_either_path(recorded):
    cells = counter()
    weights = {"parameters": {"w": [3, 4, -1]}, "integers": ["w"], "delay_ms": [0.2, 0.2, 0.5]}
    wiring = engine.Synapses(cells, cells, [0, 1, 1], [1, 1, 0], on_pre="n_post += w", **weights)
    parts = [cells, wiring, *[engine.StateRecorder(cells, "sum")] * recorded]
    simulation = engine.Simulation(parts, device="cpu")
    assert simulation.is_circuit != recorded
    simulation.run(0.001)
    assert simulation.get(cells, "sum").tolist() == [[-1 * 5, 7 * 2]]


def test_code_that_only_works_below_its_threshold_is_not_stepped_past_it():
    cells = engine.Population(
        64,
        state={"left": 3, "sum": 0},
        integers=["left", "sum"],
        update="sum += 6 / left; --left;",
        threshold="left == 0",
        reset="left = 3;",
        inputs=["n"],
        receive="sum += n;",
    )
    wiring = engine.Synapses(cells, cells, [0], [0], delay_ms=2, on_pre="n_post += 0")
    simulation = engine.Simulation([cells, wiring], device="cpu")
    simulation.run(0.003)
    assert (simulation.get(cells, "sum") == 10 * (2 + 3 + 6)).all()
    simulation.set(cells, "left", 0)
    with pytest.raises(ZeroDivisionError):
        simulation.run(0.003)


@pytest.mark.parametrize(
    ("cells", "code", "message"),
    [
        ({"receive": ""}, "", "needs both `inputs` and `receive`"),
        ({"inputs": {"n": 5}}, "", "is a list of names"),
        ({"inputs": ["sum"]}, "", "the input `sum` of `population` needs a name of its own"),
        ({"inputs": ["t"]}, "", "'t' cannot name a variable"),
        ({"update": "sum += n;"}, "", "uses `n`, but only `receive` can read an input"),
        ({}, "n += 1", "its target's input is `n_post`"),
        ({}, "n_post += w", "adds `w` to an input, which takes whole numbers"),
        ({}, "real x = w; n_post -= x * uniform();", "an input takes whole numbers"),
        ({}, "n_post = n_post + w;", "on_pre of synapses:1"),
    ],
)
def test_mistakes_about_inputs_are_named(cells, code, message):
    with pytest.raises((InputError, runtime.CompileError), match=message):
        cells = counter(**cells)
        wiring = engine.Synapses(cells, cells, [0], [1], parameters={"w": [1.5]}, on_pre=code)
        engine.Simulation([cells, wiring], device="cpu")


def test_launches_that_take_too_long_get_shorter(monkeypatch):
    lengths, attempt = [], trials.Trials._attempt

    def noted(self, batch, steps):
        lengths.append(len(steps))
        return attempt(self, batch, steps)

    network = brunel.Network.random(100, delays="heterogeneous")
    expected = brunel.Simulation(network, device="cpu").run(0.04)
    monkeypatch.setattr(trials.Trials, "_attempt", noted)
    monkeypatch.setattr(trials, "_MOST_STEPS", 256)
    monkeypatch.setattr(trials, "LAUNCH_SECONDS", -1)
    found = brunel.Simulation(network, device="cpu").run(0.04)
    assert lengths == [256, 128, 16] and len(found) > 0
    assert np.array_equal(found.step, expected.step)


def test_a_limit_on_openmps_threads_changes_no_spike():
    program = """
from spikefuse import brunel
network = brunel.Network.random(9000, in_degree=50)
print(brunel.Simulation(network, device="cpu", threads=3).run(0.03).neuron.sum())
"""
    limited = os.environ | {"OMP_THREAD_LIMIT": "2"}
    done = subprocess.run([sys.executable, "-c", program], env=limited, capture_output=True)
    network = brunel.Network.random(9000, in_degree=50)
    expected = brunel.Simulation(network, device="cpu", threads=1).run(0.03).neuron.sum()
    assert int(done.stdout) == expected > 0


@pytest.mark.parametrize("capability", [80, 90, 120])
def test_the_shipped_circuits_compile_without_a_gpu_and_name_no_path(capability):
    for source in (
        *brunel.kernel_sources("cuda", delay_range=(0, 40)),
        *connectome.kernel_sources("cuda"),
    ):
        built = runtime.build_cuda(source, capability)
        assert b"advance" in built.path.read_bytes()
        assert "/" not in "".join(built.flags)
