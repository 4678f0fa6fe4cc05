import multiprocessing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.support import emulator
from tests.support.emulator import GPUS, device_for
from tests.support.stepping import DELAYS, assert_same, brian_in_numpy, outcome, recorded

from spikefuse.brunel import Model, Network, Simulation
from spikefuse.engine.circuits import broadcast
from spikefuse.errors import InputError
from spikefuse.stepping.normal import normals

LIVELY = Model(mean_mv=60, noise_mv=5)


@pytest.fixture(params=["cpu", *GPUS])
def kernels(request, monkeypatch):
    """The options that select each kernel of a device."""
    device = device_for(request.param, monkeypatch)
    # Even tiny networks then take several blocks.
    monkeypatch.setitem(broadcast._WANTED_CELLS, False, 24)
    deliveries = ["auto"] if device == "cpu" else ["scatter", "broadcast"]
    return [{"device": device, "delivery": delivery} for delivery in deliveries]


def plain(network, model, steps, **options):
    return outcome(Simulation(network, model, fused=False, **options), steps)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("delays", DELAYS)
def test_kernels_give_the_plain_steppers_bits_however_time_is_cut(kernels, delays, precision):
    network = Network.random(701, delays=delays, in_degree=200)
    options = {"precision": precision, "seed": 2**64 - 3}
    expected = plain(network, LIVELY, 150, **options)
    for kernel in kernels:
        assert_same(outcome(Simulation(network, LIVELY, **kernel, **options), 47, 1, 102), expected)


@pytest.mark.parametrize("delays", ["narrow", "heterogeneous"])
def test_threads_change_nothing(delays):
    network = Network.random(36_203, delays=delays, in_degree=50)
    assert_same(
        outcome(Simulation(network, LIVELY, device="cpu", threads=3), 70),
        plain(network, LIVELY, 70),
    )


@pytest.mark.gpu
@pytest.mark.parametrize("delays", ["narrow", "heterogeneous"])
@pytest.mark.parametrize("neurons", [20_000, 157_696, 700_001])  # an H100 just holds the second
def test_networks_that_fill_or_exceed_the_grid(neurons, delays):
    network = Network.random(neurons, delays=delays, in_degree=20)
    found, expected = (outcome(Simulation(network, LIVELY, device=x), 200) for x in ("cuda", "cpu"))
    assert_same(found, expected)


def test_a_network_too_large_to_broadcast_is_scattered_or_refused(monkeypatch):
    device = device_for("emulated", monkeypatch)
    network = Network.random(3901, delays="heterogeneous", in_degree=200)
    found = outcome(Simulation(network, LIVELY, device=device), 100)
    assert_same(found, plain(network, LIVELY, 100))
    with pytest.raises(InputError, match="`broadcast` holds at most 3,888 neurons on this GPU"):
        Simulation(network, device=device, delivery="broadcast")
    with pytest.raises(InputError, match="`broadcast` or `scatter`, not 'push'"):
        Simulation(network, delivery="push")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    neurons=st.integers(1, 70),
    edges=st.sampled_from([0, 30, 2000]),
    span=st.sampled_from([(0, 0), (0, 255), (1, 3), (31, 31), (40, 90), (255, 255)]),
    refractory_ms=st.sampled_from([0, 0.1, 0.2, 3]),
    synapse_mv=st.sampled_from([-0.5, 0.3]),
    cut=st.integers(1, 299),
)
def test_any_edges_and_constants(kernels, neurons, edges, span, refractory_ms, synapse_mv, cut):
    generator = np.random.default_rng(cut)
    delays_ms = generator.integers(*span, edges, endpoint=True) * 0.1
    network = Network.from_edges(neurons, *generator.integers(neurons, size=(2, edges)), delays_ms)
    model = Model(mean_mv=150, noise_mv=9, refractory_ms=refractory_ms, synapse_mv=synapse_mv)
    expected = plain(network, model, 300)
    for kernel in kernels:
        assert_same(outcome(Simulation(network, model, **kernel), cut, 300 - cut), expected)


def test_no_spike_is_lost_when_every_neuron_fires_on_every_step(kernels, monkeypatch):
    monkeypatch.setattr("spikefuse.engine.circuits.trials._SPARE_EVENTS", 1)
    network, model = Network.random(700, in_degree=9), Model(mean_mv=9000, refractory_ms=0)
    expected = plain(network, model, 45)
    assert len(expected["step"]) == 700 * 45
    for kernel in kernels:
        assert_same(outcome(Simulation(network, model, **kernel), 45), expected)


@pytest.fixture(scope="module", params=DELAYS)
def brian(request):
    """Brian2 gets our draws as a table, and adds each arrival on its own."""
    b2, steps = brian_in_numpy(), 1500
    network, model = Network.random(200, delays=request.param), Model.for_delays(request.param)
    z = np.stack([normals(200, step, 7) for step in range(steps)]).astype(float)
    names = {"mu": model.mean_mv * b2.mV, "sigma": model.noise_mv * b2.mV, "tau": 20 * b2.ms}
    group = b2.NeuronGroup(
        200,
        "dv/dt = (-v + mu + sigma * sqrt(tau) * z(t, i) / sqrt(dt)) / tau : volt",
        threshold="v > 20 * mV",
        reset="v = 10 * mV",
        refractory=2 * b2.ms,
        method="euler",
    )
    group.v = 10 * b2.mV
    sources, targets, delays = network.edges()
    synapses, monitor = b2.Synapses(group, group, on_pre="v += -0.1 * mV"), b2.SpikeMonitor(group)
    synapses.connect(i=sources, j=targets)
    synapses.delay = delays * 0.1 * b2.ms
    names["z"] = b2.TimedArray(z, 0.1 * b2.ms)
    b2.Network(group, synapses, monitor).run(steps * 0.1 * b2.ms, namespace=names)
    return network, model, recorded(monitor), group.v_[:]


def test_float64_gives_the_spikes_of_live_brian2(brian, way):
    network, model, spikes, v = brian
    found = outcome(Simulation(network, model, seed=7, precision="float64", **way), 1500)
    assert len(spikes["step"]) > 200
    assert_same(found, spikes)
    np.testing.assert_allclose(found["v"], v, rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tau_ms": 0.05}, "`tau_ms` must be at least one step"),
        ({"noise_mv": -1}, "`noise_mv` must not be negative"),
        ({"mean_mv": float("nan")}, "`mean_mv` must be a finite number"),
        ({"mean_mv": 1e60}, "overflow float32"),
        ({"refractory_ms": 0.25}, "`refractory_ms` must be a whole number of steps"),
    ],
)
def test_bad_constants_are_named(change, message):
    with pytest.raises(InputError, match=message):
        Simulation(Network.random(5), Model(**change))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (([0], [3]), "`targets` must be whole numbers from 0 to 2"),
        (([-1], [0]), "`sources` must be whole"),
        (([0.5], [0]), "`sources` must be whole"),
        (([0, 1], [0]), "2 sources for 1 targets"),
        (([[0]], [0]), "`sources` is a flat list"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(InputError, match=message):
        Network.from_edges(3, *edges, 1)


def test_sizes_that_cannot_fit_are_refused_with_their_memory(monkeypatch):
    with pytest.raises(InputError, match="from 1 to 16,777,216"):
        Network.random(2**24 + 1)
    with pytest.raises(InputError, match=r"synapses needs 37,25\d\.\d GiB; this host has"):
        Network.random(10**7, in_degree=10**6)
    emulator.install(monkeypatch)
    monkeypatch.setattr(emulator.CUPY, "zeros", None)
    network = Network.from_edges(10**6, [0, 0], [0, 1], [0, 25.5])
    with pytest.raises(InputError, match=r"neurons needs 1\.1 GiB; this GPU has 1\.0"):
        Simulation(network, device="cuda")


def test_a_network_cannot_be_changed_behind_the_checks():
    network = Network.random(5)
    with pytest.raises(InputError, match=r"made by `Network\.random` or"):
        replace(network, delay_range=(0, 1))
    with pytest.raises(ValueError, match="read-only"):
        network.synapses[0] = 2**32 - 1


def test_a_misspelt_kind_of_delay_gets_no_model():
    with pytest.raises(InputError, match="not 'heterogenous'"):
        Model.for_delays("heterogenous")


def threaded_run():
    return outcome(
        Simulation(Network.random(5000, in_degree=9), LIVELY, device="cpu", threads=2), 60
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_use_threads_after_its_parent_did():
    expected = threaded_run()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(threaded_run).get(timeout=60), expected)
    assert_same(threaded_run(), expected)


def test_an_interrupted_simulation_does_not_go_on(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    simulation = Simulation(Network.random(5))
    monkeypatch.setattr("spikefuse.engine.circuits.Trials.advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulation.run(0.01)
    with pytest.raises(InputError, match="a run was interrupted"):
        simulation.run(0.01)
