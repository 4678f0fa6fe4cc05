from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.support.stepping import DELAYS, assert_same, brian_in_numpy, outcome, recorded

from spikefuse import brunel
from spikefuse.errors import InputError
from spikefuse.stdp import Model, Network, Simulation, input_spikes
from spikefuse.stdp.model import decayed

SYNAPSE = """
w : 1
dApre/dt = -Apre / (20 * ms) : 1 (event-driven)
dApost/dt = -Apost / (20 * ms) : 1 (event-driven)
"""


def plain(network, model, steps, **options):
    return outcome(Simulation(network, model, fused=False, **options), steps)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("delays", DELAYS)
def test_kernels_give_the_plain_steppers_bits_however_time_is_cut(kernel_device, delays, precision):
    connectivity = "block" if delays == "narrow" else "random"
    network = Network.random(5000, connectivity=connectivity, delays=delays)
    options = {"precision": precision, "seed": 2**64 - 3}
    simulation = Simulation(network, device=kernel_device, threads=3, **options)
    assert_same(outcome(simulation, 1, 1, 598, 900), plain(network, None, 1500, **options))


@pytest.mark.gpu
def test_more_neurons_than_a_gpu_holds_at_once():
    network = Network.random(3_000_000, connectivity="random", delays="heterogeneous")
    assert_same(*(outcome(Simulation(network, device=x), 500) for x in ("cuda", "cpu")))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    neurons=st.integers(1, 5),
    edges=st.sampled_from([0, 3, 150]),
    rate_hz=st.sampled_from([0, 1e-9, 5, 800, 10_000]),
    max_weight=st.sampled_from([1e-3, 0.25, 40]),
    steps=st.sampled_from([(0.1, -0.1), (-0.02, 0.3)]),
    cut=st.integers(1, 399),
)
def test_any_edges_and_constants(kernel_device, neurons, edges, rate_hz, max_weight, steps, cut):
    generator = np.random.default_rng(cut)
    ends = generator.integers(20, size=edges), generator.integers(neurons, size=edges)
    delays_ms, shares = generator.uniform(0, 25.5, edges), generator.random(edges)
    network = Network.from_edges(20, neurons, *ends, delays_ms, shares)
    learning = {"pre_step": steps[0] * max_weight, "post_step": steps[1] * max_weight}
    model = Model(rate_hz=rate_hz, max_weight=max_weight, tau_post_ms=7, **learning)
    simulation = Simulation(network, model, device=kernel_device)
    assert_same(outcome(simulation, cut, 400 - cut), plain(network, model, 400))


def test_no_spike_is_lost_when_every_neuron_fires_on_every_step(kernel_device, monkeypatch):
    monkeypatch.setattr("spikefuse.stdp.log._SPARE_EVENTS", 1)
    network, model = Network.random(200, in_degree=50), Model(leak_mv=5000, rate_hz=300)
    found = outcome(Simulation(network, model, device=kernel_device), 100)
    assert len(found["step"]) == 4 * 100
    assert_same(found, plain(network, model, 100))


def test_weights_can_be_read_before_the_first_run(way):
    network = Network.from_edges(3, 2, [2, 0, 1], [1, 0, 1], 0, [0.5, 1, 0.25])
    assert [list(x) for x in network.edges()] == [[0, 2, 1], [0, 1, 1], [0, 0, 0]]
    assert list(Simulation(network, Model(max_weight=4), **way).weights) == [4, 2, 1]


@pytest.fixture(
    scope="module",
    params=[("block", "homogeneous", 0), ("block", "narrow", 2), ("random", "heterogeneous", 2)],
    ids=lambda x: x[1],
)
def brian(request):
    """Brian2 gets our inputs' spikes, and keeps both traces in each synapse."""
    b2, (connectivity, delays, delay_ms) = brian_in_numpy(), request.param
    network = Network.random(3000, connectivity=connectivity, delays=delays, delay_ms=delay_ms)
    sent = input_spikes(network, 0.2, seed=7)
    inputs = b2.SpikeGeneratorGroup(3000, sent.neuron, sent.t * b2.second)
    group = b2.NeuronGroup(
        3,
        "dv/dt = (g * 60 * mV - 74 * mV - v) / (10 * ms) : volt\ndg/dt = -g / (5 * ms) : 1",
        threshold="v > -54 * mV",
        reset="v = -60 * mV",
        method="exact",
    )
    synapses = b2.Synapses(
        inputs,
        group,
        SYNAPSE,
        on_pre="g += w; Apre += 1e-4; w = clip(w + Apost, 0, 0.01)",
        on_post="Apost += -1.05e-4; w = clip(w + Apre, 0, 0.01)",
    )
    sources, targets, steps = network.edges()
    synapses.connect(i=sources, j=targets)
    synapses.w, synapses.pre.delay = network.shares.astype(float) * 0.01, steps * 0.1 * b2.ms
    monitor = b2.SpikeMonitor(group)
    b2.Network(inputs, group, synapses, monitor).run(0.2 * b2.second, namespace={})
    return network, recorded(monitor), {"v": group.v_[:], "g": group.g[:], "weights": synapses.w[:]}


def test_float64_gives_the_spikes_and_weights_of_live_brian2(brian, way):
    network, spikes, states = brian
    found = outcome(Simulation(network, seed=7, precision="float64", **way), 2000)
    assert len(spikes["step"]) > 30
    assert_same(found, spikes)
    for name, expected in states.items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-11, atol=1e-16, err_msg=name)


@pytest.mark.parametrize("rate_hz", [15, 6000])
def test_inputs_fire_independently_with_the_same_chance_on_each_step(rate_hz):
    inputs, chance = 1000 * round(6000 / rate_hz), rate_hz * 1e-4
    sent = input_spikes(Network.random(inputs), 0.05, Model(rate_hz=rate_hz))
    assert sent.rate_hz == pytest.approx(rate_hz, rel=0.01)
    for where, places, trials in ((sent.step, 500, inputs), (sent.neuron, inputs, 500)):
        spread = np.bincount(where, minlength=places).var()
        assert spread == pytest.approx(trials * chance * (1 - chance), rel=0.2)


def test_traces_decay_exponentially_over_any_gap():
    steps = np.array([0, 1, 1023, 1024, 5000, 300_000, 2**20, 2 * 10**9])
    table = Model(tau_pre_ms=1638.4).decays(0.1, "float64")[0]
    expected = np.exp(-steps / 16384)
    np.testing.assert_allclose(decayed(np.ones(8), steps, table), expected, rtol=1e-14, atol=1e-27)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Network.random(1500), "`inputs` must be a multiple of 1,000"),
        (lambda: Network.random(2**31), "from 1 to 2,147,483,647"),
        (lambda: Network.random(1000, connectivity="all"), "`block` or `random`"),
        (lambda: Network.from_edges(2, 1, [0], [0], 0, 1.5), "`shares` is a number from 0 to 1"),
        (lambda: Network.from_edges(1, 1, *np.zeros((2, 2**20 + 1), int), 0, 1), "may have"),
        (lambda: replace(Network.random(1000), shares=np.ones(1000)), "a Network is made by"),
        (lambda: Simulation(Network.random(1000), Model), "`model` must be an instance of"),
        (lambda: input_spikes(brunel.Network.random(5), 1), "not of spikefuse.brunel"),
        (lambda: Model(max_weight=0), "`max_weight` must be at least"),
        (lambda: Model(tau_synapse_ms=10), "time constants must differ"),
        (lambda: Simulation(Network.random(1000), Model(rate_hz=-1)), "`rate_hz` is from 0 to"),
        (lambda: Simulation(Network.random(1000), Model(tau_pre_ms=2e3)), "may be 16,384 steps"),
        (lambda: Simulation(Network.random(1000), fused=False, device="cuda"), "only on the CPU"),
        (lambda: input_spikes(Network.random(10**6), 10**5), r"needs [\d,.]+ GiB"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
