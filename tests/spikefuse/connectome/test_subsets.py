"""`simulate` steps only some neurons, and must give the spikes of the whole network."""

import dataclasses

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from tests.support.brains import events, random_network, wired, with_own_delays

from spikefuse import runtime
from spikefuse.connectome import Connectome, Experiment, Model, Simulation, runner, simulate
from spikefuse.connectome.silence import linear
from spikefuse.engine.subsets import launches, search
from spikefuse.engine.subsets.linear import by_window
from spikefuse.io import Network

EVERY_STEP = 10_000
MODELS = [
    {},
    {"synapse_mv": -0.3},
    {"tau_membrane_ms": 3, "tau_synapse_ms": 8, "synapse_mv": 0.1},
    {"tau_synapse_ms": 0.2, "synapse_mv": 5, "refractory_ms": 0},
    {"reset_mv": -40, "threshold_mv": -47, "kick_mv": 3},
    {"rest_mv": 0, "reset_mv": -5, "threshold_mv": 9, "delay_ms": 7},
]
quick = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def always_searches(monkeypatch):
    monkeypatch.setattr(runner, "_LEAST_GPU_CELLS", 0)


def with_hubs(neurons, seed):
    """Sparse and mostly silent, but for a few strong senders of either sign."""
    random, usual = np.random.default_rng(seed), random_network(neurons, 4, seed)
    hubs = random.integers(12, size=neurons, dtype=np.int32)
    weights = np.where(hubs % 3, 1, -3) * random.pareto(1.5, neurons).clip(max=50) * 4 // 1
    edges = (usual.sources, hubs), (usual.targets, usual.targets[::4]), (usual.weights, weights)
    return Network(neurons, *map(np.concatenate, edges))


def assert_as_the_whole(device, network, experiments, duration_s, fused=True, **options):
    ours = simulate(network, experiments, duration_s, device=device, fused=True, **options)
    whole = Simulation(network, experiments, device="cpu", fused=fused, **options)
    assert events(ours) == events(whole.run(duration_s))
    return ours


@quick
@given(
    neurons=st.sampled_from([33, 400, 9001]),
    model=st.sampled_from(MODELS),
    trials=st.sampled_from([1, 3]),
    steps=st.integers(1, 1300),
    seed=st.sampled_from([0, 1, 2**64 - 1]),
    wiring=st.integers(0, 100),
)
def test_any_network_and_model_has_the_spikes_of_the_whole(
    device, neurons, model, trials, steps, seed, wiring
):
    experiments = [
        Experiment(name="a", activate=range(0, 12, 2), rate_hz=300, activate2=[5], rate2_hz=0),
        Experiment(name="b", activate=[1, 2, 3, 20], silence=[2, *range(21, neurons, 3)]),
    ]
    options = {"model": Model(**model), "trials": trials, "seed": seed}
    assert_as_the_whole(device, with_hubs(neurons, wiring), experiments, steps * 1e-4, **options)


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_real_weights_and_own_delays_have_the_plain_steppers_spikes(device, precision):
    network = with_hubs(900, 3)
    network = dataclasses.replace(network, weights=network.weights * np.pi / 3)
    network, drive = with_own_delays(network, 4), Experiment(activate=range(1, 12, 3), rate_hz=400)
    spikes = assert_as_the_whole(device, network, drive, 0.04, False, precision=precision, trials=2)
    whole = Simulation(network, drive, device=device, precision=precision, trials=2)
    assert events(whole.run(0.04)) == events(spikes)
    assert spikes.whole_trials == 0 and len(set(spikes.neuron)) > 12


def test_halves_of_synapses_lose_nothing():
    network = with_hubs(900, 3)
    halved, drive = (
        dataclasses.replace(network, weights=network.weights / 8),
        Experiment(activate=[1]),
    )
    ours = simulate(halved, drive, 0.1, model=Model(synapse_mv=8 * Model.synapse_mv), device="cpu")
    assert events(ours) == events(simulate(network, drive, 0.1, device="cpu"))
    assert (
        Connectome(halved).unit == 1 / 8 and Connectome(halved).sha256 != Connectome(network).sha256
    )


@pytest.mark.parametrize("model", MODELS[:4])
def test_a_neuron_just_over_its_threshold_fires_and_one_just_under_does_not(device, model):
    """Weights in steps of 0.001% straddle the least that makes a listener fire."""
    model = Model(**model)
    model = dataclasses.replace(model, synapse_mv=model.synapse_mv / 10_000)
    drive, sign = Experiment(activate=[0], rate_hz=300), np.sign(model.synapse_mv)

    def listening(weights):
        return wired(1 + len(weights), *((0, 1 + at, sign * x) for at, x in enumerate(weights)))

    weights = np.geomspace(1e4, 1e8, 200).round()
    for _ in range(3):
        whole = Simulation(listening(weights), drive, model=model, device="cpu").run(0.03)
        least = whole.neuron[whole.neuron > 0].min() - 1
        weights = np.linspace(weights[least - 1], weights[least], 200).round()
    spikes = assert_as_the_whole(device, listening(weights), drive, 0.03, model=model)
    assert 1 < len(set(spikes.neuron)) < 201 and weights[-1] - weights[0] <= 1e-5 * weights[0]


@given(
    taus=st.sampled_from([(20, 5), (3, 8), (20, 0.2), (0.08, 900), (0.08, 0.02), (1000, 900)]),
    window=st.sampled_from([1, 2, 19, 31]),
    spikes=st.sets(st.integers(0, 619), min_size=1),
)
@example(taus=(20, 5), window=19, spikes={0})
def test_the_bound_at_the_windows_ends_covers_every_step(taus, window, spikes):
    model = Model(tau_membrane_ms=taus[0], tau_synapse_ms=taus[1])
    bound, k = linear(model, "float64"), model.coefficients("float64")
    responses, factors = by_window(bound, window)
    g = v = peak = 0
    seen, state = 0, np.zeros(2, np.float32)
    step = np.array([[factors["fast"], 0], [factors["carried"], factors["slow"]]], np.float32)
    for first in range(0, 620, window):
        state = step @ state
        for turn in range(window):
            g = g * k.gd + k.synapse * (first + turn in spikes)
            peak = max(peak, v := k.cv * v + k.cg * g)
            state += responses[turn] * (first + turn in spikes)
        seen = max(seen, state[1] * factors["gain"])
    share = peak / (k.threshold - k.rest)
    assert share <= seen and (seen < 1.06 * share or taus != (20, 5))


@pytest.mark.parametrize("model", [{"rest_mv": -44}, {"rest_mv": -45.0001}])
def test_a_model_that_does_not_rest_takes_the_whole_network(device, model):
    drive = Experiment(activate=[0])
    spikes = assert_as_the_whole(device, wired(40, (0, 1, 9)), drive, 0.01, model=Model(**model))
    assert spikes.whole_trials == 1 and len(spikes) > 0


@pytest.mark.parametrize("tau_ms", [0.3, 0.73])
def test_a_voltage_that_is_gone_by_the_windows_end_still_fires(tau_ms):
    times = {"dt_ms": 1, "delay_ms": 30, "refractory_ms": 2, "tau_synapse_ms": 0.15}
    model = Model(**times, tau_membrane_ms=tau_ms, synapse_mv=2, kick_mv=1e3)
    drive = Experiment(activate=[0], rate_hz=5)
    for seed in range(8):
        assert_as_the_whole("cpu", wired(2, (0, 1, 400)), drive, 0.4, model=model, seed=seed)


def test_too_many_spikes_for_a_launch_take_the_whole_network(monkeypatch):
    monkeypatch.setattr(launches, "_MOST_LOG", 100)
    drive = Experiment(activate=range(9), rate_hz=EVERY_STEP)
    assert assert_as_the_whole("cpu", wired(9), drive, 0.1, trials=2).whole_trials == 2


def test_only_the_trials_that_ignite_take_the_whole_network(device):
    """Neuron 0 fires in some trials, and then wakes all the others."""
    network = wired(2000, *((0, x, 500) for x in range(3, 2000)), (1, 2, 500))
    drive = Experiment(activate=[0], rate_hz=25, activate2=[1], rate2_hz=500)
    spikes = assert_as_the_whole(device, network, drive, 0.03, trials=8)
    ignited = len(set(spikes.trial[spikes.neuron == 0]))
    assert 0 < ignited == spikes.whole_trials < 8


def test_a_long_chain_is_not_searched_link_by_link(monkeypatch):
    rounds, run = [], launches.Launcher.run
    monkeypatch.setattr(launches.Launcher, "run", lambda *x: rounds.append(1) or run(*x))
    chain = wired(2000, *((x, x + 1, 5000) for x in range(250)))
    spikes = assert_as_the_whole("cpu", chain, Experiment(activate=[0]), 0.6)
    assert len(set(spikes.neuron)) > 200 and len(rounds) < 60 and spikes.whole_trials == 1


def test_small_limits_change_no_spike(device, monkeypatch):
    """Of launches, logs, lists of findings, shared memory and the trials of a set."""
    limits = {"_MOST_CELLS": 70, "_MOST_FOUND": 7, "_STEPS_PER_SPIKE": 10**6, "_SPARE_EVENTS": 1}
    for name, value in limits.items():
        monkeypatch.setattr(launches, name, value)
    for name, value in {"_MOST_TRIALS": 2, "_MOST_ROUNDS": 999, "_MOST_REPEATS": 999}.items():
        monkeypatch.setitem(search.__globals__, name, value)
    if device == "cuda":
        small = dataclasses.replace(runtime.find_gpu(0), shared_bytes_per_block=4096)
        monkeypatch.setattr(runtime, "find_gpu", lambda index: small)
    drive = Experiment(activate=range(1, 12, 3), rate_hz=400)
    spikes = assert_as_the_whole(device, with_hubs(900, 3), drive, 0.03, trials=5)
    assert spikes.whole_trials == 0 and len(set(spikes.neuron)) > 32


@pytest.mark.gpu
@pytest.mark.parametrize("driven", [40, 700, 1500, 5000])
def test_sets_of_every_size_on_a_gpu(driven):
    drive = Experiment(activate=range(20, 20 + driven), rate_hz=40)
    spikes = assert_as_the_whole("cuda", random_network(90_000, 3), drive, 0.2, trials=40)
    assert spikes.whole_trials == 0
